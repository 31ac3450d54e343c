#include "client/forwarder.hpp"

#include "base/thread_guards.hpp"
#include "base/trace.hpp"

namespace sacache {
namespace {

// An agent gets at most half of a caller's timeout to show life: an eighth before the ping, and the rest after it.
constexpr Millis max_quiet = 50;
constexpr Millis ping_timeout = 250;
constexpr Millis busy_agent_timeout = 3'000;
constexpr Millis grace_after_budget = 2'000;
constexpr Millis connect_interval = 2;
constexpr Millis pause_after_refusal = 2'000;

Millis longest_wait_after_ping(Millis timeout)
{
    return std::max<Millis>(std::min(timeout / 8 * 3, busy_agent_timeout), 1);
}

} // namespace

bool Forwarder::submit(Forwarded& request)
{
    const ErrnoCancelGuard errno_guard;
    // The agent stops reading from a client that leaves its answers unread.
    if (count_ % 64 == 63)
        pump();
    if (stalled_ && !agent_is_back())
        return false;
    const AgentLink::Reach reach = client_.reach_agent(true);
    if (reach == AgentLink::Reach::unavailable)
        return false;

    const Millis now = precise_now();
    if (is_idle()) {
        timeout_ = forever;
        quiet_since_ = now;
        pinged_at_ = 0;
    }
    timeout_ = std::min(timeout_, request.submission.timeout);
    // From then on we may have used the wire, and an agent that reads the query only then must not send it too.
    if (request.type == MessageType::query)
        request.submission.token = (pinged_at_ ? pinged_at_ : now) + longest_wait_after_ping(timeout_);
    request.id_ = next_id_++;
    request.deadline_ = now + request.submission.budget + grace_after_budget;
    request.forwarder_ = this;
    ++count_;
    by_id_.push_back(request);
    by_deadline_.insert(request);
    if (reach == AgentLink::Reach::connected)
        send_unsent();
    return true;
}

void Forwarded::cancel()
{
    if (forwarder_)
        --std::exchange(forwarder_, nullptr)->count_;
    id_link_.unlink();
    deadline_link_.unlink();
}

void Forwarder::pump()
{
    const ErrnoCancelGuard errno_guard;
    const Millis now = precise_now();
    if (client_.link().is_connected())
        receive(now, is_idle());
    else
        abandon_from(0, first_unsent_);

    if (has_unsent()) {
        const AgentLink::Reach reach = client_.reach_agent(true);
        if (reach == AgentLink::Reach::connected)
            send_unsent();
        else if (reach == AgentLink::Reach::unavailable)
            abandon_unsent();
    }
    watch_agent(now);
    expire(now);
}

Wait Forwarder::wait() const
{
    Wait wait{{client_.link().fd(), static_cast<short>(has_unsent() ? POLLIN | POLLOUT : POLLIN), 0}};
    if (is_idle())
        return wait;
    wait.until = std::min(by_deadline_.begin()->deadline_, pinged_at_ ? give_up_at_ : ping_due());
    if (wait.descriptor.fd < 0)
        wait.until = std::min(wait.until, precise_now() + connect_interval);
    return wait;
}

void Forwarder::abandon_unsent()
{
    abandon_from(first_unsent_, next_id_);
}

void Forwarder::after_fork_in_child()
{
    has_replied_ = stalled_ = was_refused_ = false;
    first_unsent_ = next_id_;
}

Millis Forwarder::ping_due() const
{
    return quiet_since_ + std::clamp<Millis>(timeout_ / 8, 1, max_quiet);
}

// It has answered our ping at last, or has died and made way for another.
bool Forwarder::agent_is_back()
{
    if (client_.link().is_connected())
        receive(precise_now(), true);
    else
        stalled_ = false;
    return !stalled_;
}

void Forwarder::send_unsent()
{
    for (auto request = by_id_.lower_bound(first_unsent_); request != by_id_.end(); ++request) {
        // A broken link shows at the next pump, which calls the next agent for what is still unsent.
        if (client_.link().send({request->type, request->id_, bytes_of(request->submission)}) != Transfer::done)
            return;
        first_unsent_ = request->id_ + 1;
    }
}

void Forwarder::receive(Millis now, bool until_empty)
{
    Message message;
    while (until_empty || !is_idle()) {
        const Transfer result = client_.link().receive(message);
        if (result == Transfer::broken)
            lose_connection();
        if (result != Transfer::done)
            return;
        quiet_since_ = now;
        has_replied_ = true;
        pinged_at_ = 0;
        stalled_ = false;
        dispatch(message);
    }
}

void Forwarder::dispatch(const Message& message)
{
    if (message.type == MessageType::refused) {
        was_refused_ = true;
        return;
    }
    // The table may have appeared meanwhile.
    client_.retry_now();
    if (message.type == MessageType::ping)
        return;
    if (message.id == 0)
        return listener_.told(message);

    const auto found = by_id_.find(message.id);
    if (found == by_id_.end())
        return;
    Forwarded& request = *found;
    request.cancel();
    if (message.type == MessageType::declined)
        listener_.abandoned(request, false);
    else if (message.type == MessageType::timed_out)
        listener_.timed_out(request);
    else
        listener_.answered(request, message);
}

void Forwarder::lose_connection()
{
    // An agent that took requests and hung up with no reply has failed to start, or speaks another version.
    const bool took_requests = !is_idle() && by_id_.begin()->id_ < first_unsent_;
    const bool never_replied = took_requests && !has_replied_ && !client_.cache();
    client_.hang_up(std::exchange(was_refused_, false) || never_replied ? pause_after_refusal : 0);
    has_replied_ = stalled_ = false;
    abandon_from(0, first_unsent_);
}

void Forwarder::watch_agent(Millis now)
{
    if (is_idle())
        return;
    const Millis most = longest_wait_after_ping(timeout_);
    if (!pinged_at_) {
        if (now < ping_due())
            return;
        client_.link().send({MessageType::ping});
        pinged_at_ = now;
        give_up_at_ = now + std::min(most, ping_timeout);
    }
    if (now < give_up_at_)
        return;

    // One that is starting, or whose table is still live, may only be waiting for a core, and gets longer.
    client_.sync(coarse_now());
    if (now < pinged_at_ + most && (client_.cache() || client_.agent_is_starting())) {
        give_up_at_ = std::min(pinged_at_ + most, now + ping_timeout);
        return;
    }
    trace("the agent has been silent for %d ms; using the wire", int(now - quiet_since_));
    stalled_ = true;
    abandon_from(0, next_id_);
}

// Timeouts are the agent's to report. This is for one that answers pings but has lost a request.
void Forwarder::expire(Millis now)
{
    while (!is_idle() && by_deadline_.begin()->deadline_ <= now) {
        Forwarded& request = *by_deadline_.begin();
        request.cancel();
        listener_.abandoned(request, request.id_ < first_unsent_);
    }
}

void Forwarder::abandon_from(std::uint64_t first, std::uint64_t end)
{
    for (auto found = by_id_.lower_bound(first); found != by_id_.end() && found->id_ < end;
         found = by_id_.lower_bound(first)) {
        Forwarded& request = *found;
        request.cancel();
        listener_.abandoned(request, request.id_ < first_unsent_);
    }
}

} // namespace sacache
