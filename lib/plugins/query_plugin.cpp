#include "plugins/query_plugin.hpp"

namespace sacache {
namespace {

// An agent without the kernel's RMPP would get a table as raw segments.
[[gnu::always_inline]] inline bool can_be_answered(const Port& port, const Outgoing& query)
{
    const std::uint32_t agent = query.header.agent_id;
    return port.is_sa_agent(agent) && port.expects_response(query) &&
           (query.mad.method() == UMAD_METHOD_GET || port.gets_whole_tables(agent));
}

[[gnu::always_inline]] inline bool respond_from_cache(Port& port, const Outgoing& query, const Answer& answer)
{
    const Framing& framing = answer.framing;
    Parcel* response = port.inbox().reserve(framing.length);
    if (!response) [[unlikely]]
        return false;
    if (!port.client().cache()->copy_records(answer, response->mad() + sa_header_size)) [[unlikely]] {
        port.inbox().recycle(*response);
        return false;
    }
    response->filled = sa_header_size + framing.records_size;
    framing.write_header(query.mad, response->mad());
    port.respond(query, {framing.sl, framing.path_bits}, *response);
    return true;
}

} // namespace

Plugin::Verdict QueryPlugin::offer(Port& port, const Outgoing& outgoing)
{
    if (!can_be_answered(port, outgoing))
        return Verdict::pass;
    Client& client = port.client();
    const Millis now = coarse_now();
    client.sync(now);

    const auto route = client.port().route_to_sa(outgoing.header.addr);
    QueryKey key;
    if (!route || !keys_.make(outgoing.mad, *route, key) || !key.is_cacheable(client.port()))
        return Verdict::pass;

    Answer answer;
    const Client::Lookup lookup = client.look_up(key, now, forever, answer);
    if (lookup == Client::Lookup::hit && respond_from_cache(port, outgoing, answer)) [[likely]] {
        client.count_hit();
        return Verdict::taken;
    }
    const std::uint32_t flags = client.mode() == Mode::refresh ? std::uint32_t{Submission::refresh} : 0;
    return lookup != Client::Lookup::wire && port.forward(*this, outgoing, MessageType::query, flags) ? Verdict::taken
                                                                                                      : Verdict::pass;
}

} // namespace sacache
