// The part of Port that merges the inbox with the wire. A thread that waits does the work itself: it polls the wire,
// the agent's socket and the bell together. Helper threads start only where that cannot be.
#include "switch/port.hpp"

#include "base/thread_guards.hpp"
#include "switch/ports.hpp"
#include "umad/real_umad.hpp"

#include <sys/single_threaded.h>

namespace sacache {
namespace {

// How long a thread stays where nothing of ours can wake it.
constexpr Millis blind_slice = 10;
// The same inside ibsim's poll. A timer that is due before the scheduler's next tick costs each MAD microseconds.
constexpr Millis simulated_slice = 25;
// The same, while it has two things to wait for and can wait for only one.
constexpr Millis divided_slice = 1;

// Zero stands for a call that must not wait.
Millis deadline_after(int timeout_ms)
{
    // One more, because the clock is read in whole milliseconds and a timeout must not come early.
    return timeout_ms < 0 ? forever : timeout_ms == 0 ? 0 : precise_now() + timeout_ms + 1;
}

int timeout_until(Millis deadline)
{
    return deadline == forever ? -1
           : deadline == 0     ? 0
                               : static_cast<int>(std::max<Millis>(deadline - 1 - precise_now(), 1));
}

// Not poll(), which ibsim takes over.
int poll_until(std::span<pollfd> fds, Millis wake_at)
{
    const timespec timeout = to_timespec(wake_at - precise_now());
    return ppoll(fds.data(), fds.size(), wake_at == forever ? nullptr : &timeout, nullptr);
}

int fail_with(int cause, int result)
{
    errno = cause;
    return result;
}

} // namespace

struct Port::Sleep {
    enum Source { wire, wakeup, agent };

    std::array<pollfd, 3> fds{{{-1, POLLIN, 0}, {-1, POLLIN, 0}, {-1, 0, 0}}};
    Millis wake_at = forever;
    // ibsim's descriptor, which only its own poll understands.
    int simulated_wire = -1;
};

[[gnu::always_inline]] inline int Port::take(void* umad, int& length)
{
    const int result = queue_.take(umad, length);
    if (ready_.is_raised() && queue_.empty()) [[unlikely]]
        ready_.lower();
    return result;
}

int Port::receive(void* umad, int* length, int timeout_ms)
{
    if (!umad || !length) [[unlikely]]
        return real().recv(id(), umad, length, timeout_ms);
    if (const LockGuard held(lock_); held && !queue_.empty()) [[likely]]
        return take(umad, *length);
    return receive_slowly(umad, length, timeout_ms);
}

[[gnu::noinline]] int Port::receive_slowly(void* umad, int* length, int timeout_ms)
{
    const Millis deadline = deadline_after(timeout_ms);
    const int room = *length;
    for (;;) {
        switch (await(deadline)) {
        case Ready::queue:
            if (const LockGuard held(lock_); held && !queue_.empty())
                return take(umad, *length);
            break;
        case Ready::wire:
            if (const int result = read_wire(umad, length, 0); result != -EAGAIN)
                return result;
            // Another thread was quicker.
            *length = room;
            break;
        case Ready::ask_the_wire:
            return read_wire(umad, length, timeout_until(deadline));
        case Ready::nothing:
            return timeout_ms == 0 ? fail_with(EAGAIN, -EAGAIN) : fail_with(ETIMEDOUT, -ETIMEDOUT);
        case Ready::interrupted:
            return -EIO;
        }
    }
}

int Port::poll(int timeout_ms)
{
    const Millis deadline = deadline_after(timeout_ms);
    const int errno_before = errno;
    switch (await(deadline)) {
    case Ready::queue:
    case Ready::wire:
        return fail_with(errno_before, 0);
    case Ready::ask_the_wire:
        return real().poll(id(), timeout_until(deadline));
    case Ready::nothing:
        return fail_with(errno_before, -ETIMEDOUT);
    case Ready::interrupted:
        break;
    }
    return -EIO;
}

int Port::watch_fd()
{
    const ErrnoCancelGuard errno_guard;
    const LockGuard held(lock_);
    if (!held || !client_ || (bypassed_ && !ready_.is_watched() && !relay_.is_running()))
        return real().get_fd(id());

    const int fd = ready_.watch(is_simulated() ? -1 : id());
    if (fd < 0 || (is_simulated() && !start_relay()) || (!forwarder_->is_idle() && !start_pump())) {
        // We could not wake the program, so from here on we keep out of its way.
        bypassed_ = true;
        return real().get_fd(id());
    }
    if (!queue_.empty())
        ready_.raise();
    return fd;
}

[[gnu::noinline]] void Port::announce()
{
    const ErrnoCancelGuard errno_guard;
    // A sleeper inside ibsim's poll hears no bell until its slice ends. With a relay, none has to sleep there again.
    if (is_simulated())
        start_relay();
    ready_.raise();
}

int Port::read_wire(void* umad, int* length, int timeout_ms)
{
    const int result = real().recv(id(), umad, length, timeout_ms);
    // The device is gone. From here on its sends must fail too, not be answered.
    if (result == -EIO && errno == EIO)
        if (const LockGuard held(lock_); held)
            bypassed_ = true;
    if (result < 0 || *length < static_cast<int>(mad_header_size))
        return result;
    const auto& header = *static_cast<const ib_user_mad_t*>(umad);
    const MadView mad({static_cast<const std::uint8_t*>(umad) + sizeof header, static_cast<std::size_t>(*length)});
    if (is_claimed(mad.management_class())) {
        const ErrnoCancelGuard errno_guard;
        if (const LockGuard held(lock_); held)
            observe(header, mad);
    }
    return result;
}

void Port::observe(const ib_user_mad_t& header, MadView mad)
{
    if (bypassed_)
        return;
    if (header.agent_id < agents_.size() && (mad.is_response() || header.status != 0))
        agents_[header.agent_id].kernel_tid = mad.kernel_tid();
    for (Plugin& plugin : plugins_)
        if (plugin.claims(mad))
            plugin.received(*this, header, mad);
}

Port::Ready Port::await(Millis deadline)
{
    std::optional<unsigned> incarnation;
    for (Ready woken_by = Ready::nothing;;) {
        Sleep plan;
        {
            const LockGuard held(lock_);
            const bool has_slept = incarnation.has_value();
            if (!held || (!has_slept && id() < 0))
                return Ready::ask_the_wire;
            if (has_slept && *incarnation != incarnation_)
                break;
            incarnation = incarnation_;
            sleepers_ -= has_slept;
            if (woken_by != Ready::nothing)
                return woken_by;

            if (!forwarder_->is_idle() && !pump_.is_running())
                forwarder_->pump();
            if (!queue_.empty())
                return Ready::queue;
            const bool relayed = relay_.is_running();
            const bool is_alone = (bypassed_ || __libc_single_threaded) && forwarder_->is_idle();
            if (!relayed && (deadline == 0 || is_alone))
                return Ready::ask_the_wire;
            if (deadline == 0 || (has_slept && precise_now() >= deadline))
                return Ready::nothing;
            plan = plan_sleep(deadline);
            ++sleepers_;
        }
        woken_by = sleep(plan);
    }
    // Closing a descriptor does not wake those who wait on it.
    return poll_until({}, deadline) == 0 ? Ready::nothing : Ready::interrupted;
}

Port::Sleep Port::plan_sleep(Millis deadline)
{
    const ErrnoCancelGuard errno_guard;
    Sleep plan{.wake_at = deadline};
    const auto wake_within = [&](Millis slice) { plan.wake_at = std::min(plan.wake_at, precise_now() + slice); };

    const bool pumps = !forwarder_->is_idle() && !pump_.is_running();
    if (pumps) {
        const Forwarder::Plan needs = forwarder_->plan();
        plan.fds[Sleep::agent] = needs.socket;
        plan.wake_at = std::min(plan.wake_at, needs.wake_at);
    }
    if (is_simulated() && !relay_.is_running()) {
        plan.simulated_wire = id();
        wake_within(pumps ? divided_slice : simulated_slice);
        return plan;
    }
    if (!is_simulated())
        plan.fds[Sleep::wire].fd = id();
    if (!__libc_single_threaded && (plan.fds[Sleep::wakeup].fd = ready_.wakeup_fd()) < 0)
        wake_within(divided_slice);
    return plan;
}

// No lock is held here, and the thread may be cancelled.
Port::Ready Port::sleep(Sleep& plan) const
{
    if (plan.simulated_wire >= 0) {
        pthread_testcancel();
        // ibsim's poll leaves a mutex locked if it is cancelled.
        const ErrnoCancelGuard errno_guard;
        const bool waits_for_agent = plan.fds[Sleep::agent].events != 0;
        const Millis slice = waits_for_agent ? 0 : std::max<Millis>(plan.wake_at - precise_now(), 0);
        if (real().poll(plan.simulated_wire, static_cast<int>(slice)) == 0)
            return Ready::wire;
        if (waits_for_agent)
            poll_until(plan.fds, plan.wake_at);
        return Ready::nothing;
    }
    // Signals interrupt the kernel's wait, but not ibsim's.
    if (poll_until(plan.fds, plan.wake_at) < 0 && !is_simulated())
        return Ready::interrupted;
    return plan.fds[Sleep::wire].revents != 0 ? Ready::wire : Ready::nothing;
}

bool Port::start_helper(HelperThread& helper, HelperThread::Body step)
{
    if (helper.is_running())
        return true;
    if (id() < 0)
        return false;
    if (is_simulated())
        Ports::stop_helpers_at_exit();
    return helper.start(step, this);
}

bool Port::start_pump()
{
    if (is_simulated() && somebody_may_wait())
        start_relay();
    return start_helper(pump_, [](void* port) { static_cast<Port*>(port)->pump_step(); });
}

bool Port::start_relay()
{
    return start_helper(relay_, [](void* port) { static_cast<Port*>(port)->relay_step(); });
}

void Port::pump_step()
{
    std::optional<Forwarder::Plan> plan;
    if (const LockGuard held(lock_); held && id() >= 0) {
        forwarder_->pump();
        if (!forwarder_->is_idle()) {
            plan = forwarder_->plan();
            // New requests may bring earlier deadlines, and do not wake us here.
            plan->wake_at = std::min(plan->wake_at, precise_now() + blind_slice);
        }
    }
    if (plan)
        poll_until({&plan->socket, 1}, plan->wake_at);
    else
        pump_.rest();
}

void Port::relay_step()
{
    const int wire = id();
    if (wire < 0)
        return relay_.rest();
    if (real().poll(wire, blind_slice) != 0)
        return;
    const LockGuard held(lock_);
    MadBuffer* buffer = id() >= 0 ? queue_.reserve(mad_size) : nullptr;
    if (!buffer)
        return;
    int length = mad_size;
    if (real().recv(wire, &buffer->header, &length, 0) < 0)
        return queue_.recycle(*buffer);
    buffer->length = buffer->filled = length;
    deliver(*buffer);
    if (buffer->length >= mad_header_size)
        observe(buffer->header, MadView({buffer->mad(), buffer->length}));
}

} // namespace sacache
