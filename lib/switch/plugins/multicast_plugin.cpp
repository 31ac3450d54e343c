#include "switch/plugins/multicast_plugin.hpp"

#include <new>

namespace sacache {
namespace {

// For a program that never reads its responses.
constexpr std::size_t max_followed_on_wire = 4'096;

} // namespace

Plugin::Verdict MulticastPlugin::offer(Port& port, const Outgoing& outgoing)
{
    if (!port.is_sa_agent(outgoing.header.agent_id))
        return Verdict::pass;
    auto change = MembershipChange::begin(port.client(), outgoing.mad);
    if (!change)
        return Verdict::pass;
    // Whether the address is the SA's is for the agent to say, whose view of the port is never stale.
    return forward(port, outgoing, *change) ? Verdict::taken : bypass(port, outgoing, *change, false);
}

void MulticastPlugin::answered(Port& port, const Pending& request, const Message& reply)
{
    MembershipChange change(request.submission);
    if (reply.type == MessageType::answer && reply.body.size() >= sizeof(Arrival) + sa_header_size) {
        const Bytes response = reply.body.subspan(sizeof(Arrival));
        change.answered(MadView(response));
        if (!port.respond(request.outgoing(), load<Arrival>(reply.body.data()), response))
            port.time_out(request.outgoing());
    } else if (reply.type == MessageType::uncounted) {
        change.withdraw();
        port.resend(request.outgoing());
    } else if (reply.type != MessageType::holder_unknown) {
        abandoned(port, request, true);
    } else if (!change.retry() || !forward(port, request.outgoing(), change)) {
        abandoned(port, request, false);
    }
}

void MulticastPlugin::abandoned(Port& port, const Pending& request, bool agent_may_act)
{
    MembershipChange change(request.submission);
    if (bypass(port, request.outgoing(), change, agent_may_act) == Verdict::pass)
        port.resend(request.outgoing());
}

void MulticastPlugin::timed_out(Port& port, const Pending& request)
{
    MembershipChange(request.submission).timed_out();
    port.time_out(request.outgoing());
}

void MulticastPlugin::received(Port& /*port*/, const ib_user_mad_t& header, MadView mad)
{
    const auto found = std::ranges::find_if(
        on_wire_, [&](const OnWire& sent) { return sent.agent == header.agent_id && sent.tid == mad.tid(); });
    if (found == on_wire_.end())
        return;
    if (header.status == 0 && mad.bytes().size() >= sa_header_size)
        found->change.answered(mad);
    else
        found->change.timed_out();
    on_wire_.erase_and_dispose(found, [](OnWire* sent) { delete sent; });
}

bool MulticastPlugin::forward(Port& port, const Outgoing& outgoing, const MembershipChange& change)
{
    const MembershipTicket& ticket = change.ticket();
    return port.forward(*this, outgoing, MessageType::membership, ticket.flags, ticket.token, ticket.serial);
}

Plugin::Verdict MulticastPlugin::bypass(Port& port, const Outgoing& outgoing, MembershipChange& change,
                                        bool agent_may_act)
{
    Fd turn;
    const MembershipChange::Detour detour = change.bypass(port.client(), agent_may_act, turn);
    if (detour == MembershipChange::Detour::wire) {
        if (port.expects_response(outgoing))
            follow(outgoing, change);
        if (change.is_join())
            return Verdict::pass;
        port.resend(outgoing);
        return Verdict::taken;
    }
    const MemberResponse response = change.local_response(outgoing.mad, port.client().port(), !port.is_simulated());
    const Arrival arrival{outgoing.header.addr.sl, outgoing.header.addr.path_bits};
    if (detour == MembershipChange::Detour::timed_out || !port.respond(outgoing, arrival, response.bytes()))
        port.time_out(outgoing);
    return Verdict::taken;
}

void MulticastPlugin::follow(const Outgoing& outgoing, const MembershipChange& change)
{
    if (on_wire_.size() >= max_followed_on_wire)
        on_wire_.pop_front_and_dispose([](OnWire* sent) { delete sent; });
    if (auto* sent = new (std::nothrow) OnWire{{}, outgoing.header.agent_id, outgoing.mad.tid(), change})
        on_wire_.push_back(*sent);
}

void MulticastPlugin::forget_wire()
{
    on_wire_.clear_and_dispose([](OnWire* sent) { delete sent; });
}

} // namespace sacache
