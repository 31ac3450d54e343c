// The part of Port that merges the receive queue with the wire. A thread that waits does the work itself: it polls the
// wire, the agent's socket and a wakeup descriptor together. The pump thread starts only where that cannot be.
#include "switch/port.hpp"

#include "base/single_threaded.hpp"
#include "base/thread_guards.hpp"
#include "umad/real_umad.hpp"

namespace sacache {
namespace {

constexpr Millis max_pump_sleep = 10;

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
};

[[gnu::always_inline]] inline int Port::take(void* umad, int& length)
{
    const int result = queue_.take(umad, length);
    if (ready_.is_raised() && queue_.empty()) [[unlikely]]
        ready_.lower();
    return result;
}

[[gnu::hot]] int Port::receive(void* umad, int* length, int timeout_ms)
{
    if (umad && length) [[likely]]
        if (const LockGuard held(lock_, LockGuard::WithoutWaiting{});
            held && queue_.has_hit_for(*length) && !ready_.is_raised()) [[likely]] {
            errno_.clear();
            return queue_.take_hit(umad, *length);
        }
    return receive_queued(umad, length, timeout_ms);
}

[[gnu::noinline]] int Port::receive_queued(void* umad, int* length, int timeout_ms)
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
        return transport().poll(id(), timeout_until(deadline));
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
    if (!held || !resolver_ || (bypassed_ && !ready_.is_watched()))
        return real().get_fd(id());

    stop_repeating();
    const int wire = transport().pollable_fd(id());
    const int fd = wire < 0 ? -1 : ready_.watch(wire);
    if (fd < 0 || (!forwarder().is_idle() && !start_pump())) {
        // We could not wake the program, so from here on we keep out of its way.
        bypass();
        return real().get_fd(id());
    }
    if (!queue_.empty())
        ready_.raise();
    return fd;
}

[[gnu::noinline]] void Port::announce()
{
    const ErrnoCancelGuard errno_guard;
    ready_.raise();
}

int Port::read_wire(void* umad, int* length, int timeout_ms)
{
    const int result = transport().receive(id(), umad, length, timeout_ms);
    // The device is gone. From here on its sends must fail too, not be answered.
    if (result == -EIO && errno == EIO)
        if (const LockGuard held(lock_); held)
            bypass();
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
    // Another thread may have closed the port since the MAD was read.
    if (bypassed_ || !resolver_)
        return;
    if (header.agent_id < agents_.size() && (mad.is_response() || header.status != 0)) {
        if (std::exchange(agents_[header.agent_id].kernel_tid, mad.kernel_tid()) != mad.kernel_tid())
            stop_repeating();
        SaReply reply =
            header.status == 0 && mad.bytes().size() >= sa_header_size ? SaReply{0, mad} : SaReply{-ETIMEDOUT};
        reply.times_sent = 1;
        if (mad.management_class() == UMAD_CLASS_SUBN_ADM)
            client().log_ended(logged_transaction_of({header, mad}), reply);
        if (const auto found = followed_.find(transaction_of({header, mad})); found != followed_.end())
            found->finish(reply);
    }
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

            if (!forwarder().is_idle() && !pump_.is_running())
                forwarder().pump();
            if (!queue_.empty())
                return Ready::queue;
            const bool is_alone = (bypassed_ || is_single_threaded()) && forwarder().is_idle();
            if (deadline == 0 || is_alone)
                return Ready::ask_the_wire;
            if (has_slept && precise_now() >= deadline)
                return Ready::nothing;
            plan = plan_sleep(deadline);
            ++sleepers_;
            stop_repeating();
        }
        woken_by = sleep(plan);
    }
    // Closing a descriptor does not wake those who wait on it.
    return poll_until({.until = deadline}) == 0 ? Ready::nothing : Ready::interrupted;
}

Port::Sleep Port::plan_sleep(Millis deadline)
{
    const ErrnoCancelGuard errno_guard;
    Sleep plan{.wake_at = deadline};
    if (!forwarder().is_idle() && !pump_.is_running()) {
        const Wait wait = forwarder().wait();
        plan.fds[Sleep::agent] = wait.descriptor;
        plan.wake_at = std::min(deadline, wait.until);
    }
    plan.fds[Sleep::wire].fd = transport().pollable_fd(id());
    if (plan.fds[Sleep::wire].fd < 0 ||
        (!is_single_threaded() && (plan.fds[Sleep::wakeup].fd = ready_.wakeup_fd()) < 0))
        plan.wake_at = std::min(plan.wake_at, precise_now() + 1);
    return plan;
}

// No lock is held here, and the thread may be cancelled.
Port::Ready Port::sleep(Sleep& plan) const
{
    if (poll_until(plan.fds, plan.wake_at) < 0 && transport().traits().signals_interrupt_waits)
        return Ready::interrupted;
    const pollfd& wire = plan.fds[Sleep::wire];
    return wire.revents != 0 || (wire.fd < 0 && transport().poll(id(), 0) == 0) ? Ready::wire : Ready::nothing;
}

bool Port::start_pump()
{
    return id() >= 0 && pump_.start([](void* port) { static_cast<Port*>(port)->pump_step(); }, this);
}

void Port::pump_step()
{
    std::optional<Wait> wait;
    if (const LockGuard held(lock_); held && id() >= 0) {
        forwarder().pump();
        if (!forwarder().is_idle()) {
            wait = forwarder().wait();
            // New requests may bring earlier deadlines, and do not wake us here.
            wait->until = std::min(wait->until, precise_now() + max_pump_sleep);
        }
    }
    if (wait)
        poll_until(*wait);
    else
        pump_.rest();
}

} // namespace sacache
