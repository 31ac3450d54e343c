#include "agent/activity/recorder.hpp"

namespace sacache {
namespace {

void copy_without_key(Bytes mad, SaPacket& copy)
{
    std::copy_n(mad.data(), std::min(mad.size(), mad_size), reinterpret_cast<std::uint8_t*>(&copy));
    std::memset(copy.sm_key, 0, sizeof copy.sm_key);
}

} // namespace

void Recorder::answered(const RequestEvent& event)
{
    counts_.add(event.caller, RequestCounts::Counts::of(event.verdict));
    trace(event);
}

void Recorder::passed(const RequestEvent& event, unsigned times_sent)
{
    counts_.add(event.caller, RequestCounts::Counts::of(event.verdict));
    if (times_sent > 0)
        count_at_sa(event.request, {event.cause.reason, event.cause.rule, event.caller.user}, times_sent);
    trace(event);
}

void Recorder::trace_hit(const RequestEvent& event)
{
    tracers_.offer(event, [&] {
        TracedRequest line = line_for(event);
        Store& store = port_.store();
        Answer answer;
        if (QueryKey key; KeyMaker().make(event.request, event.route, key)) {
            const auto response = store.render(store.equivalence().shared_key(key), event.request, -forever, answer);
            copy_without_key(response, line.response);
            line.response_length = static_cast<std::uint32_t>(response.size());
        }
        return line;
    });
}

void Recorder::sent(const SaRequest& request, const Cause& cause)
{
    count_at_sa(MadView(request.mad), cause);
}

// A request that is made for a program has that program's line.
void Recorder::ended(const SaRequest& request, const Cause& cause, const SaReply& reply, Nanos latency)
{
    if (cause.user || tracers_.empty() || reply.times_sent == 0)
        return;
    trace({.caller = {.program = "sacache", .user = geteuid()},
           .pid = getpid(),
           .request = MadView(request.mad),
           .route = request.route == Route{} ? port_.state().default_route() : request.route,
           .verdict = Verdict::own,
           .cause = cause,
           .sent_at = time_of_day() - latency,
           .latency = latency,
           .response = reply.mad.bytes(),
           .error = -reply.error});
}

void Recorder::count_at_sa(MadView request, const Cause& cause, std::uint64_t count)
{
    counts_.add_at_sa(cause.user, attribute_name(request.attribute()), cause.reason, rule_name(cause), count);
}

void Recorder::trace(const RequestEvent& event)
{
    tracers_.offer(event, [&] { return line_for(event); });
}

TracedRequest Recorder::line_for(const RequestEvent& event) const
{
    TracedRequest line{
        .time = event.sent_at,
        .latency = event.latency,
        .pid = event.pid,
        .user = event.caller.user,
        .route = event.route,
        .lid = port_.state().lid,
        .sm_lid = port_.state().sm_lid,
        .response_length = static_cast<std::uint32_t>(std::max(event.response_length, event.response.size())),
        .error = static_cast<std::uint16_t>(event.error),
        .origin = event.caller.origin,
        .verdict = event.verdict,
        .reason = event.cause.reason,
    };
    copy_text(line.program, event.caller.program);
    copy_text(line.rule, rule_name(event.cause));
    copy_without_key(event.request.bytes(), line.request);
    copy_without_key(event.response, line.response);
    return line;
}

const char* Recorder::rule_name(const Cause& cause) const
{
    const Policy& policy = port_.store().policy();
    return cause.rule >= 0 && std::cmp_less(cause.rule, policy.rule_count) ? policy.rules[cause.rule].name : "";
}

} // namespace sacache
