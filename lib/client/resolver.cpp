#include "client/resolver.hpp"

#include "base/thread_guards.hpp"

namespace sacache {
namespace {

constexpr Millis call_interval = 1'000;

} // namespace

void Request::finish(const SaReply& reply)
{
    if (change)
        reply.is_answered() ? change->answered(reply.mad) : change->timed_out();
    turn.reset();
    on_end(reply);
}

Resolver::Way Resolver::submit(Request& request)
{
    Submission& submission = request.submission;
    if (request.change) {
        const MembershipTicket& ticket = request.change->ticket();
        request.type = MessageType::membership;
        submission.flags = ticket.flags;
        submission.token = ticket.token;
        submission.serial = ticket.serial;
    } else if (client_.mode() == Mode::refresh) {
        submission.flags |= Submission::refresh;
    }
    if (!forwarder_.submit(request))
        return bypass_agent(request, false);
    ++counts_.forwarded;
    return Way::agent;
}

Resolver::Way Resolver::bypass_agent(Request& request, bool agent_may_act)
{
    using Detour = MembershipChange::Detour;
    const Detour detour = request.change ? request.change->bypass(client_, agent_may_act, request.turn) : Detour::wire;
    if (detour == Detour::wire)
        return Way::wire;
    const MemberResponse response =
        request.change->local_response(MadView(request.submission.mad), client_.port(), pads_responses_);
    request.change.reset();
    request.finish(detour == Detour::answered ? SaReply{0, MadView(response.bytes())} : SaReply{-ETIMEDOUT});
    return Way::ended;
}

void Resolver::count_passed(const WireRequest& request)
{
    ++counts_.passed;
    if (client_.mode() != Mode::off && !(request.flags & LogEntry::given_back))
        keep_in_touch();
    client_.log_sent(request);
}

// A client that forwards nothing would not notice that its agent has been replaced, nor start one.
void Resolver::keep_in_touch()
{
    const ErrnoCancelGuard errno_guard;
    client_.sync(coarse_now());
    const bool may_start = client_.mode() == Mode::observe && client_.port().active;
    if (!forwarder_.is_idle() || !(client_.cache() || may_start))
        return;
    // A hang-up is reported whatever events are asked for.
    const pollfd link{client_.link().fd(), 0, 0};
    const Millis now = coarse_now();
    if (now < next_call_ || (link.fd >= 0 && poll_until({link, 0}) <= 0))
        return;
    // It reads the hang-up, and forgets what it knew of that agent.
    forwarder_.pump();
    // An agent that refuses us must not be called for every request.
    if (client_.reach_agent(may_start) != AgentLink::Reach::soon)
        next_call_ = now + call_interval;
}

void Resolver::reset_after_fork()
{
    counts_ = {};
    next_call_ = 0;
    forwarder_.after_fork_in_child();
    client_.after_fork_in_child();
}

void Resolver::answered(Forwarded& forwarded, const Message& reply)
{
    auto& request = static_cast<Request&>(forwarded);
    if (reply.type == MessageType::answer && reply.body.size() >= sizeof(Arrival) + sa_header_size)
        return request.finish({0, MadView(reply.body.subspan(sizeof(Arrival)))});
    if (request.change && reply.type == MessageType::uncounted) {
        request.change->withdraw();
        request.change.reset();
    }
    if (bypass_agent(request, reply.type != MessageType::holder_unknown) == Way::wire)
        request.use_wire();
}

void Resolver::abandoned(Forwarded& forwarded, bool sent)
{
    auto& request = static_cast<Request&>(forwarded);
    if (bypass_agent(request, sent) == Way::wire)
        request.use_wire();
}

void Resolver::timed_out(Forwarded& forwarded)
{
    static_cast<Request&>(forwarded).finish({-ETIMEDOUT});
}

} // namespace sacache
