#include "switch/plugins/query_plugin.hpp"

namespace sacache {
namespace {

// An agent without the kernel's RMPP would get a table as raw segments.
[[gnu::always_inline]] inline bool can_be_answered(const Port& port, const Outgoing& query)
{
    const std::uint32_t agent = query.header.agent_id;
    return query.mad.bytes().size() == mad_size && port.is_sa_agent(agent) && port.expects_response(query) &&
           (query.mad.method() == UMAD_METHOD_GET || port.gets_whole_tables(agent));
}

[[gnu::always_inline]] inline bool respond_from_cache(Port& port, const Outgoing& query, const Answer& answer)
{
    const Framing& framing = answer.framing;
    MadBuffer* response = port.queue().reserve(framing.length);
    if (!response) [[unlikely]]
        return false;
    if (!port.client().cache()->copy_records(answer, response->mad() + sa_header_size)) [[unlikely]] {
        port.queue().recycle(*response);
        return false;
    }
    response->filled = sa_header_size + framing.records_size;
    framing.write_header(query.mad, response->mad());
    port.respond(query, *response);
    return true;
}

} // namespace

[[gnu::hot]] Plugin::Verdict QueryPlugin::offer(Port& port, const Outgoing& offered)
{
    // A copy stays in registers, where the original would be read again after every store.
    const Outgoing outgoing = offered;
    if (!can_be_answered(port, outgoing)) [[unlikely]]
        return Verdict::pass;
    Client& client = port.client();
    // First, so that the table's memory arrives while the rest is checked.
    shape_.take_destination(outgoing.mad);
    client.prefetch(plan_, shape_.key());

    const Millis now = coarse_now();
    client.sync(now);
    if (!client.still_holds(plan_) || !shape_.matches(outgoing.header.addr, outgoing.mad)) [[unlikely]]
        if (!learn_shape(client, offered))
            return Verdict::pass;

    Answer answer;
    if (client.look_up(plan_, shape_.key(), now, forever, answer) != Client::Lookup::hit ||
        !respond_from_cache(port, outgoing, answer)) [[unlikely]]
        return miss(port, offered);
    client.count_hit();
    port.repeat_hit(*this, offered, plan_);
    return Verdict::taken;
}

// False if the request is not ours to answer.
[[gnu::noinline]] bool QueryPlugin::learn_shape(Client& client, const Outgoing& outgoing)
{
    const auto route = client.port().route_to_sa(outgoing.header.addr);
    QueryKey key;
    if (!route || !keys_.make(outgoing.mad, *route, key) || !key.is_cacheable(client.port()))
        return false;
    plan_ = client.plan(key);
    shape_.learn(outgoing.header.addr, outgoing.mad, key, keys_.selected(), plan_.key, plan_.service_ids);
    return true;
}

[[gnu::noinline]] Plugin::Verdict QueryPlugin::miss(Port& port, const Outgoing& outgoing)
{
    const bool is_ours = plan_.at_best != Client::Lookup::wire && shape_.key().is_cacheable(port.client().port());
    return is_ours ? port.submit(outgoing) : Verdict::pass;
}

} // namespace sacache
