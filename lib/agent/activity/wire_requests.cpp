#include "agent/activity/wire_requests.hpp"

#include "agent/activity/cacheability.hpp"

namespace sacache {
namespace {

// A log is read within a second, and a request waits ten more for its response.
constexpr Millis max_log_lag = 12'000;

// Empty for a decision that leaves the request to the cache.
std::optional<Cause> cause_in(const Decision& decision)
{
    if (decision.mode == Mode::off)
        return Cause{Reason::off_rule, decision.rule};
    if (!decision.shared)
        return Cause{Reason::unshared_rule, decision.rule};
    return decision.mode == Mode::refresh ? std::optional(Cause{Reason::refresh_rule, decision.rule}) : std::nullopt;
}

// A client's clock may be anywhere.
Nanos time_between(Nanos earlier, Nanos later, Millis limit)
{
    const std::uint64_t span = static_cast<std::uint64_t>(later) - static_cast<std::uint64_t>(earlier);
    return std::clamp<Nanos>(static_cast<Nanos>(span), 0, limit * 1'000'000);
}

Bytes response_in(const LogEntry* ended)
{
    const bool has_response = ended && ended->error == 0 && ended->length >= sa_header_size;
    return has_response ? bytes_of(ended->mad).first(std::min<std::size_t>(ended->length, mad_size)) : Bytes{};
}

} // namespace

void WireRequests::record(const Sender& sender, const LogEntry& sent, const LogEntry* ended)
{
    const auto [verdict, cause] = judge(sender, sent, ended);
    const Bytes response = response_in(ended);
    recorder_.passed(
        {.caller = sender.caller,
         .pid = sender.pid,
         .request = MadView(sent.mad),
         .route = sent.route,
         .verdict = verdict,
         .cause = cause,
         .sent_at = sent.time,
         .latency = ended ? time_between(sent.time, ended->time, max_duration) : TracedRequest::unknown_latency,
         .response = response,
         .response_length = response.empty() ? 0 : ended->length,
         .error = ended ? ended->error : 0},
        ended ? ended->times_sent : 1);
}

bool WireRequests::is_observed(const Caller& caller, const LogEntry& sent) const
{
    QueryKey key;
    return why_not_cacheable(sent, port_.state(), key) == Reason::none &&
           ((sent.flags & LogEntry::observing) || port_.decide(caller, key).mode == Mode::observe);
}

WireRequests::Outcome WireRequests::judge(const Sender& sender, const LogEntry& sent, const LogEntry* ended)
{
    QueryKey key;
    if (const Reason obstacle = why_not_cacheable(sent, port_.state(), key); obstacle != Reason::none)
        return {Verdict::passed, {obstacle}};
    if (sent.flags & LogEntry::off)
        return {Verdict::passed, {Reason::off_caller}};
    const Decision decision = port_.decide(sender.caller, key);
    if (!(sent.flags & LogEntry::observing) && decision.mode != Mode::observe)
        return {Verdict::passed, cause_in(decision).value_or(Cause{Reason::no_agent})};

    const Cause cause = forecast(sender, sent, ended, key);
    return cause.reason == Reason::none ? Outcome{Verdict::would_hit, {Reason::observed}}
                                        : Outcome{Verdict::would_miss, cause};
}

Cause WireRequests::forecast(const Sender& sender, const LogEntry& sent, const LogEntry* ended, const QueryKey& key)
{
    const Decision decision = CallerPolicy(port_.store().policy(), sender.caller).without_observing().decide(key);
    std::optional<Cause> forced = cause_in(decision);
    if (!forced && (sent.flags & LogEntry::refresh))
        forced = Cause{Reason::refresh_caller};

    const Millis now = coarse_now() - time_between(sent.time, time_of_day(), max_log_lag) / 1'000'000;
    const MadView response(response_in(ended));
    const bool has_record = !ended || response.record_count() > 0;
    const MemberRequest change = MemberRequest::in(MadView(sent.mad));
    if (!change.is_join() && !change.is_leave()) {
        const Millis max_age = forced ? 0 : std::clamp<Millis>(sent.max_age, 0, decision.max_age);
        const auto record = response.record<RecordWords>();
        if (decision.uses_wire())
            return *forced;
        const Reason reason =
            forecast_query(sender.caller, {key, false, max_age, has_record, key.type().lid_in(record)}, now);
        return forced.value_or(Cause{reason});
    }

    // A join is counted whether or not answers are shared.
    if (decision.mode == Mode::off)
        return *forced;
    const bool refreshes = decision.mode == Mode::refresh || (sent.flags & LogEntry::refresh);
    const Reason reason = memberships_.change(sender.holder, change, has_record, refreshes);
    queries_.need_notices(Topic::groups, conditions(), now);
    if (reason == Reason::none)
        recorder_.counts().add(sender.caller, {.would_hit_unshared = 1});
    else
        for (QueryForecast* each : {&queries_, &unshared_queries_})
            each->group_changed(change.member.mgid(), now);
    return {reason};
}

Reason WireRequests::forecast_query(const Caller& caller, QueryForecast::Query query, Millis now)
{
    const QueryKey asked = query.key;
    const auto ask = [&](QueryForecast& forecast, const Equivalence& equivalence) {
        query.key = equivalence.shared_key(asked);
        query.is_borrowed = query.key != asked;
        // Other programs, a warm-up or a publisher may have filled the real cache.
        Answer answer;
        const Cache* cache = query.max_age > 0 ? port_.store().cache() : nullptr;
        const bool is_stored = cache && cache->find(query.key, now - query.max_age, answer);
        return is_stored ? Reason::none : forecast.ask(query, conditions(), now);
    };
    const Equivalence& expected = sharing_.expected_equivalence();
    if (ask(unshared_queries_, sharing_.is_guessing() ? sharing_.equivalence() : expected) == Reason::none)
        recorder_.counts().add(caller, {.would_hit_unshared = 1});
    return ask(queries_, expected);
}

ForecastConditions WireRequests::conditions() const
{
    const Config& config = port_.config();
    const Policy& policy = port_.store().policy();
    return {.max_age = std::min(policy.max_age, policy.age_limit),
            .audit_age = policy.audit_age,
            .capacity = config.capacity,
            .replicas = config.replicas,
            .warm_after = config.warm_after,
            .lmc = port_.state().lmc,
            .has_rmpp = port_.transport().traits().has_rmpp,
            .has_port_events = port_.has_port_events(),
            .subscribes = config.notices && config.relays.empty(),
            .leaves_on_exit = config.on_exit == Config::OnExit::leave,
            .asks_about_qos = config.qos_policy.empty()};
}

void WireRequests::port_was_reset()
{
    queries_.flush(coarse_now());
    unshared_queries_.flush(coarse_now());
}

} // namespace sacache
