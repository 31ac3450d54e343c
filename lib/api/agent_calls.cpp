// The calls that only the agent can serve: warming, invalidating and the host's counters.
#include "api/agent_rpc.hpp"
#include "api/arguments.hpp"
#include "base/memory.hpp"
#include "proto/warm_messages.hpp"

#include <climits>

namespace sacache {
namespace {

constexpr Millis agent_timeout = 5'000;

// Whether this session could get a hit now.
bool has_live_cache(Session& session)
{
    const LockGuard held(session.lock());
    Client& client = session.client();
    if (!held || bypasses_cache(client.mode()))
        return false;
    client.retry_now();
    client.sync(coarse_now());
    return client.cache();
}

// Zero, with the size of their text, or a negative errno.
int measure_destinations(const sacache_warm_request& request, std::size_t& size)
{
    size = 0;
    if (request.destination_count > 0 && !request.destinations)
        return -EINVAL;
    for (const char* destination : std::span(request.destinations, request.destination_count)) {
        // No text at all would ask for the whole fabric.
        if (!destination || destination[std::strspn(destination, " \t\r\n")] == 0)
            return -EINVAL;
        size += std::strlen(destination) + 1;
    }
    return 0;
}

int send_warm_request(AgentRpc& rpc, const sacache_warm_request& request)
{
    const WarmRequest head{.flags = request.flags,
                           .pkey = request.pkey,
                           .service_id = request.service_id,
                           .timeout = request.timeout_ms ? request.timeout_ms : WarmRequest::usual_timeout,
                           .stagger = request.stagger_ms};
    static_assert(WarmRequest::with_pkey == SACACHE_WARM_PKEY &&
                  WarmRequest::with_service_id == SACACHE_WARM_SERVICE_ID);
    std::size_t text_size = 0;
    if (measure_destinations(request, text_size) || request.flags & ~(SACACHE_WARM_PKEY | SACACHE_WARM_SERVICE_ID) ||
        std::max(head.timeout, head.stagger) > WarmRequest::max_wait)
        return -EINVAL;

    const auto body = allocate_zeroed<char>(sizeof head + text_size);
    if (!body)
        return -ENOMEM;
    store(body.get(), head);
    char* next = body.get() + sizeof head;
    for (const char* destination : std::span(request.destinations, request.destination_count)) {
        next = stpcpy(next, destination);
        *next++ = '\n';
    }
    return rpc.send(MessageType::warm, {reinterpret_cast<const std::uint8_t*>(body.get()), sizeof head + text_size},
                    true);
}

void tell_problems(const sacache_warm_request& request, Bytes text)
{
    const auto lines = request.problem ? allocate_zeroed<char>(text.size() + 1) : nullptr;
    if (!lines)
        return;
    std::ranges::copy(text, lines.get());
    for (char* rest = lines.get(); const char* line = strsep(&rest, "\n");)
        if (*line)
            request.problem(request.context, line);
}

} // namespace
} // namespace sacache

using namespace sacache;

int sacache_warm(sacache_port* port, const sacache_warm_request* request)
{
    if (const int error = port ? check_input(request) : -EINVAL)
        return error;
    Session& session = Session::of(port);
    if (bypasses_cache(session.client().mode()))
        return -EOPNOTSUPP;

    // The agent speaks every second, however slow the SA is.
    AgentRpc rpc(session, 3 * agent_timeout);
    Message reply;
    int error = send_warm_request(rpc, *request);
    for (WarmProgress progress; !error && !(error = rpc.receive(reply)) && reply.type == MessageType::warm_progress;)
        if (decode(reply.body, progress) && request->progress &&
            request->progress(request->context, progress.done, progress.total) != 0)
            return -ECANCELED;
    if (error)
        return error;
    if (reply.type != MessageType::warm_result || reply.body.size() < sizeof(WarmResult))
        return -EPROTO;

    // So that the next lookup finds the table, if the agent is new.
    has_live_cache(session);
    tell_problems(*request, reply.body.subspan(sizeof(WarmResult)));
    const auto result = load<WarmResult>(reply.body.data());
    return result.error ? -result.error : static_cast<int>(std::min<std::uint32_t>(result.paths, INT_MAX));
}

int sacache_invalidate(sacache_port* port, const ibv_path_record* path)
{
    if (!port || !path)
        return -EINVAL;
    const Gid destination = PathView(*path).dgid();
    if (destination.guid() == Guid{} || destination.is_multicast())
        return -EINVAL;

    AgentRpc rpc(Session::of(port), agent_timeout);
    // A table is trusted for some seconds after its agent's death; the next agent retires it at once.
    const bool is_cached = has_live_cache(Session::of(port));
    if (const int error = rpc.send(MessageType::invalidate, bytes_of(destination), is_cached))
        return is_cached ? error : 0;
    InvalidateResult result;
    const int error = rpc.receive_as(result);
    return error ? error : -result.error;
}

int sacache_get_counters(sacache_port* port, sacache_counters* counters)
{
    if (!port || check_output(counters))
        return -EINVAL;
    Session& session = Session::of(port);
    AgentRpc rpc(session, agent_timeout);
    PortCounters host;
    const bool has_agent = rpc.send(MessageType::counters, {}, false) == 0 && rpc.receive_as(host) == 0;

    const LockGuard held(session.lock());
    const Session::Counts& own = session.counts();
    *counters = {counters->size, session.hits(), own.forwarded, own.passed,   host.hits,
                 host.misses,    host.merged,    host.passed,   host.entries, has_agent};
    return 0;
}
