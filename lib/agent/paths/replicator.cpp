#include "agent/paths/replicator.hpp"

#include "agent/core/log.hpp"

namespace sacache {
namespace {

// A table costs the SA as much as single queries for one destination in forty.
constexpr std::uint32_t destinations_for_one_miss = 40;
// The fabric's size is guessed from the LIDs seen, which says little at first.
constexpr std::uint32_t min_misses = 64;
constexpr std::size_t max_classes_counted = 1'024;

constexpr Millis max_fetch_delay = 20;
constexpr Millis table_timeout = 4'000;
constexpr Millis unasked_fetch_budget = 8'000;
constexpr Millis pause_between_fetches = 10'000;

} // namespace

std::uint32_t queries_worth_a_table(Lid highest, unsigned lmc)
{
    return std::max(min_misses, (std::uint32_t{raw(highest)} >> lmc) / destinations_for_one_miss);
}

Replicator::Fetch::Fetch(Replicator& replicator, const PathClass& of, Millis time)
    : path_class(of), budget(time), call(replicator.port_.sa()),
      delay(replicator.port_.loop(), [this, &replicator] { replicator.ask(path_class); })
{
}

Replicator::Replicator(ServedPort& port, Subscriptions& subscriptions, Auditor& auditor)
    : port_(port), subscriptions_(subscriptions), auditor_(auditor)
{
}

void Replicator::fetch(const PathClass& path_class, Millis budget, Done done)
{
    const auto [found, is_new] = fetches_.try_emplace(path_class, *this, path_class, budget);
    found->second.waiting.push_back(std::move(done));
    if (is_new)
        found->second.delay.start_in(0);
}

Store::Epoch Replicator::begin()
{
    // The audit would otherwise stay overdue, and hold up the first lookups after a warm-up.
    auditor_.must_audit_first([] {});
    subscriptions_.need(Topic::ports);
    return port_.store().epoch();
}

Replicator::Result Replicator::install(ReplicaContents contents, Store::Epoch begun_in, bool merge)
{
    if (port_.config().replicas == 0)
        return {.error = "the configuration allows no replicas"};
    if (port_.store().invalidations().all_invalidated_since(begun_in))
        return {.error = "the cache was flushed meanwhile"};
    try {
        return {Result::Outcome::installed,
                port_.store().install(std::move(contents), begun_in, merge, port_.config().replicas)};
    } catch (const std::exception& error) {
        return {.error = error.what()};
    }
}

bool Replicator::has_room_for(const PathClass& path_class) const
{
    const Store& store = port_.store();
    return store.replica_of(path_class) || fetches_.contains(path_class) ||
           store.replicas().size() + fetches_.size() < port_.config().replicas;
}

bool Replicator::is_coming_for(const QueryKey& key, std::function<void()> then)
{
    if (!asks_for_one_path(key, port_.state().lmc))
        return false;
    const PathClass path_class = PathClass::of(key);
    auto found = fetches_.find(path_class);
    if (found == fetches_.end()) {
        if (!is_worth_fetching(path_class))
            return false;
        found = fetches_.try_emplace(path_class, *this, path_class, unasked_fetch_budget).first;
        found->second.delay.start_in(port_.loop().jitter(0, max_fetch_delay));
    }
    found->second.waiting.emplace_back([then = std::move(then)](const Result&) { then(); });
    return true;
}

void Replicator::tick()
{
    // Misses further apart than an answer's life would not have shared a replica.
    const Millis oldest = port_.loop().now() - port_.store().policy().max_served_age();
    std::erase_if(demand_, [&](const auto& entry) {
        return entry.second.since < oldest && entry.second.next_fetch < port_.loop().now();
    });
}

bool Replicator::is_worth_fetching(const PathClass& path_class)
{
    if (tables_are_cut_ || threshold() == 0 || (demand_.size() >= max_classes_counted && !demand_.contains(path_class)))
        return false;
    const Millis now = port_.loop().now();
    Demand& demand = demand_.try_emplace(path_class, Demand{.since = now}).first->second;
    // Unasked, it takes no other replica's place.
    if (demand.misses++ < threshold() || now < demand.next_fetch || !has_room_for(path_class))
        return false;
    demand = {.since = now, .next_fetch = now + pause_between_fetches};
    return true;
}

std::uint32_t Replicator::threshold() const
{
    return port_.config().warm_after.value_or(queries_worth_a_table(port_.store().highest_lid(), port_.state().lmc));
}

void Replicator::ask(const PathClass& path_class)
{
    const QueryKey query = replica_query(path_class, port_.state());
    const SaRequest request{query.request(), query.route(), table_timeout, fetches_.at(path_class).budget};
    fetches_.at(path_class).call.start(request, [this, path_class, query, asked_in = begin()](const SaReply& reply) {
        const Result result = take_table(query, reply, asked_in);
        const auto fetch = fetches_.extract(path_class);
        for (const Done& done : fetch.mapped().waiting)
            done(result);
    });
}

Replicator::Result Replicator::take_table(const QueryKey& query, const SaReply& reply, Store::Epoch asked_in)
{
    if (!reply.succeeded())
        return {.error = failure_of(reply)};
    if (port_.transport().is_cut(reply.mad) || reply.mad.data().size() % sizeof(RecordWords) != 0) {
        tables_are_cut_ = !port_.transport().traits().has_rmpp;
        return {Result::Outcome::cut};
    }

    ReplicaCollector collector(PathClass::of(query), port_.state(), port_.transport().traits().pads_responses);
    if (!collector.add(query, reply.mad, reply.from, reply.asked_at))
        return {.error = "the SA has no such paths"};
    return install(std::move(collector).take(), asked_in, false);
}

} // namespace sacache
