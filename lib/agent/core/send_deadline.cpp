#include "agent/core/send_deadline.hpp"

#include <atomic>
#include <csignal>
#include <sys/syscall.h>
#include <unistd.h>

namespace sacache {
namespace {

std::atomic<MadPort*> guarded_port = nullptr;

void void_sends(int /*signal*/)
{
    if (MadPort* port = guarded_port)
        port->set_sends_voided(true);
}

} // namespace

SendDeadline::SendDeadline(MadPort& port, Millis deadline)
{
    struct sigaction action {};
    action.sa_handler = void_sends;
    action.sa_flags = SA_RESTART;
    sigaction(SIGRTMIN, &action, nullptr);
    guarded_port = &port;

    sigevent event{.sigev_signo = SIGRTMIN, .sigev_notify = SIGEV_THREAD_ID};
    event._sigev_un._tid = static_cast<pid_t>(syscall(SYS_gettid));
    const itimerspec expiry{.it_value = to_timespec(deadline)};
    has_timer_ = timer_create(CLOCK_MONOTONIC, &event, &timer_) == 0;
    if (has_timer_)
        timer_settime(timer_, TIMER_ABSTIME, &expiry, nullptr);
    // A timer that is set in the past may take a moment to fire.
    if (precise_now() >= deadline)
        void_sends(0);
}

SendDeadline::~SendDeadline()
{
    guarded_port.exchange(nullptr)->set_sends_voided(false);
    if (has_timer_)
        timer_delete(timer_);
}

} // namespace sacache
