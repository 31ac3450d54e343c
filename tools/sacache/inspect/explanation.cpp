#include "inspect/explanation.hpp"

#include "base/text/text.hpp"
#include "output.hpp"
#include "qos/basis_text.hpp"
#include "tables.hpp"

#include <fmt/core.h>

namespace sacache {
namespace {

// Needs a key that is not cacheable.
const char* why_not_cacheable(const QueryKey& key, const PortState& port)
{
    const PathView path = key.path();
    if ((key.mask & path_mask::dgid) && !port.on_subnet(path.dgid()))
        return path.dgid().is_multicast() ? "the destination is a multicast group"
                                          : "the destination is on another subnet";
    if ((key.mask & path_mask::dlid) && !is_unicast(path.dlid()))
        return "the destination is not a unicast LID";
    return "only paths from the local port are cached";
}

// As the agent does before it asks the SA, in Store::learn_from_shared().
bool find_shared_path(const Cache& cache, const QueryKey& key, Millis oldest, Answer& answer)
{
    return asks_for_one_path(key, cache.settings().port.lmc) && cache.find(shared_path_key(key), oldest, answer) &&
           !answer.is_spilled() && is_answer_to(key, PathView(answer.record));
}

} // namespace

Explanation explain(const Cache& cache, const QueryKey& asked, const Caller& caller, Mode mode, Millis now)
{
    using enum Explanation::Outcome;
    const Settings& settings = cache.settings();
    const Decision decision = CallerPolicy(settings.policy, caller).decide(asked);
    const QueryKey key = settings.equivalence.shared_key(asked);
    std::optional<RecordWords> record;
    Answer answer{};
    const auto verdict = [&](Explanation::Outcome outcome, std::string reason) {
        return Explanation{outcome, std::move(reason),     decision,
                           record,  now - answer.asked_at, record ? generation_of(cache, key, answer) : 0};
    };

    if (mode == Mode::off)
        return verdict(passed, "SACACHE_MODE is off");
    if (mode == Mode::observe)
        return verdict(passed, "SACACHE_MODE is observe, so it is only counted");
    if (!settings.port.active)
        return verdict(passed, "the port is not active");
    if (!key.is_cacheable(settings.port))
        return verdict(passed, why_not_cacheable(key, settings.port));

    const Millis oldest = now - decision.max_age;
    const bool fresh = cache.find(key, oldest, answer) || find_shared_path(cache, key, oldest, answer);
    if (fresh || cache.find(key, -forever, answer))
        if (const auto records = records_of(cache, answer); !records.empty())
            record = records[0];

    if (!cache.is_live(now))
        return verdict(miss, "no agent keeps the cache alive, so the query starts one, or else goes to the wire");
    if (decision.mode == Mode::off)
        return verdict(passed, "the rule turns the cache off");
    if (decision.mode == Mode::observe)
        return verdict(passed, "the rule has it only counted");
    if (!decision.shared)
        return verdict(passed, "the rule gives each asker an answer of its own");
    if (decision.mode == Mode::refresh || mode == Mode::refresh)
        return verdict(miss, fmt::format("{} has the SA asked every time",
                                         decision.mode == Mode::refresh ? "the rule" : "SACACHE_MODE=refresh"));
    if (!record)
        return verdict(miss, "no answer to this query is cached, so the agent asks the SA");
    const std::string age = age_text(now - answer.asked_at);
    if (!fresh)
        return verdict(miss, fmt::format("the cached answer is {} old, and the limit is {}{}", age,
                                         duration_text(decision.max_age),
                                         decision.max_age == settings.policy.age_limit ? " without notices" : ""));
    if (cache.is_audit_due(cache.prepare(key), answer, now))
        return verdict(miss, "an audit of its class is due, so this query goes to the SA and its answer is compared");
    return verdict(hit, fmt::format("the SA gave this answer {}{} ago",
                                    generation_of(cache, key, answer) ? "to the publisher " : "", age));
}

SharingVerdict explain_sharing(const Settings& settings, const Caller& caller, const QueryKey& one,
                               const QueryKey& other)
{
    if (!one.is_cacheable(settings.port))
        return {false, why_not_cacheable(one, settings.port)};
    for (const QueryKey& key : {one, other})
        if (const Decision decision = CallerPolicy(settings.policy, caller).decide(key);
            decision.mode != Mode::cached || !decision.shared)
            return {false, fmt::format("the rule \"{}\" has the SA asked every time for {}",
                                       rule_name(settings.policy, decision), key == one ? "the first" : "the second")};
    if (one == other)
        return {true, "they are the same query"};

    const Equivalence& equivalence = settings.equivalence;
    const QosFields first = QosFields::of(equivalence.shared_key(one));
    const QosFields second = QosFields::of(equivalence.shared_key(other));
    const bool ids_differ =
        first.service_id != second.service_id || ((first.mask ^ second.mask) & path_mask::service_id);
    if (equivalence.is_exact() || equivalence.shared_key(one) == equivalence.shared_key(other))
        return {!equivalence.is_exact(), qos::text_of(equivalence.basis).reason};
    return {false,
            fmt::format("a rule of the QoS policy tells their {} apart", ids_differ ? "ServiceIDs" : "QoS classes")};
}

std::string rule_name(const Policy& policy, const Decision& decision)
{
    if (decision.rule == Decision::no_rule)
        return "";
    const auto& name = policy.rules.at(decision.rule).name;
    return {name, strnlen(name, sizeof name)};
}

} // namespace sacache
