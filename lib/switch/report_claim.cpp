#include "switch/report_claim.hpp"

#include "base/thread_guards.hpp"

namespace sacache {

void ReportClaim::claim(Guid port)
{
    constexpr Millis timeout = 1'000;
    const ErrnoCancelGuard errno_guard;
    const LockGuard held(lock_);
    if (!held || link_.is_connected())
        return;

    const Millis deadline = precise_now() + timeout;
    Message reply;
    if (link_.connect(RunDirectory(), false, deadline) && link_.say_hello(port) &&
        link_.send_until({MessageType::yield_reports, 1}, deadline))
        link_.receive_until(reply, deadline);
}

void ReportClaim::release()
{
    if (const LockGuard held(lock_); held)
        link_.close();
}

void ReportClaim::after_fork_in_child()
{
    // Whichever thread held it is not in the child.
    lock_.release();
    link_.close();
}

} // namespace sacache
