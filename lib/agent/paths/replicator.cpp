#include "agent/paths/replicator.hpp"

namespace sacache {
namespace {

// A table costs the SA as much as single queries for one destination in forty.
constexpr std::uint32_t destinations_for_one_miss = 40;
// The fabric's size is guessed from the LIDs seen, which says little at first.
constexpr std::uint32_t min_misses = 64;
constexpr std::size_t max_classes_counted = 1'024;

constexpr Millis unasked_fetch_budget = 30'000;
constexpr Millis pause_after_failure = 10'000;
constexpr Millis max_pause_after_failure = 85 * Millis{60'000};

} // namespace

std::uint32_t queries_worth_a_table(Lid highest, unsigned lmc)
{
    return std::max(min_misses, (std::uint32_t{raw(highest)} >> lmc) / destinations_for_one_miss);
}

void Replicator::fetch(const PathClass& path_class, Millis budget, Done done, Reason reason)
{
    const auto [found, is_new] = fetches_.try_emplace(path_class, port_);
    found->second.waiting.push_back(std::move(done));
    if (!is_new)
        return;
    found->second.call.set_cause({reason});
    const QueryKey query = replica_query(path_class, port_.state());
    const SaRequest request{.mad = port_.with_sa_key(query.request()),
                            .route = query.route(),
                            .timeout = budget,
                            .budget = budget,
                            .send_only_once = true};
    found->second.call.start(request, [this, path_class, query, asked_in = begin()](const SaReply& reply) {
        const Result result = take_table(query, reply, asked_in);
        const auto fetch = fetches_.extract(path_class);
        for (const Done& each : fetch.mapped().waiting)
            each(result);
        port_.tell_services(&Service::store_updated);
    });
}

Store::Epoch Replicator::begin()
{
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

bool Replicator::should_hold(const QueryKey& key, bool others_are_held)
{
    if (!asks_for_one_path(key, port_.state().lmc))
        return false;
    const PathClass path_class = PathClass::of(key);
    const auto counted = demand_.find(path_class);
    const std::size_t answered = counted == demand_.end() ? 0 : counted->second.answered.size();
    const std::size_t in_flight = counted == demand_.end() ? 0 : counted->second.in_flight;
    // A lone lookup gains little by waiting, and none waits for an SA that has failed to give a table.
    const bool may_hold = (others_are_held || in_flight > 0) && !tables_fail();

    if (const auto found = fetches_.find(path_class); found != fetches_.end())
        return may_hold && port_.loop().now() - found->second.started_at < max_delay;
    if (answered + in_flight < threshold() || !may_fetch_unasked(path_class))
        return false;
    // Otherwise the misses in flight will earn the table if they succeed.
    if (answered >= threshold() && port_.pay(table_cost(), credit_at_)) {
        counted->second.answered.clear();
        fetch(
            path_class, unasked_fetch_budget, [](const Result&) {}, Reason::table);
    }
    return may_hold;
}

bool Replicator::may_fetch_unasked(const PathClass& path_class) const
{
    const Millis now = port_.loop().now();
    const auto is_slow = [&](const auto& entry) { return now - entry.second.started_at >= max_delay; };
    // Else all hosts would fetch their own tables as soon as the publishers fail.
    return !port_.config().published && threshold() > 0 && now >= paused_until_ && has_room_for(path_class) &&
           std::ranges::none_of(fetches_, is_slow) && port_.can_pay(table_cost(), credit_at_);
}

bool Replicator::miss_sent(const QueryKey& key)
{
    // An answer that is only too old for its caller would soon be so in a replica too.
    Answer answer;
    const Cache* cache = port_.store().cache();
    if (threshold() == 0 || !asks_for_one_path(key, port_.state().lmc) || !cache || cache->find(key, -forever, answer))
        return false;
    const PathClass path_class = PathClass::of(key);
    // Classes that were used once must not keep out a busy one.
    if (demand_.size() >= max_classes_counted && !demand_.contains(path_class) &&
        !std::erase_if(demand_,
                       [](const auto& entry) { return !entry.second.in_flight && entry.second.answered.size() < 2; }))
        return false;
    ++demand_.try_emplace(path_class, Demand{.since = port_.loop().now()}).first->second.in_flight;
    return true;
}

void Replicator::miss_ended(const QueryKey& key, const SaReply* reply)
{
    const PathClass path_class = PathClass::of(key);
    Demand& demand = demand_.at(path_class);
    --demand.in_flight;
    if (!reply || !reply->is_answered() || reply->mad.record_count() != 1 || demand.answered.size() >= threshold())
        return;
    const auto record = reply->mad.record<RecordWords>();
    const Guid destination = PathView(record).dgid().guid();
    // If the replica has that destination and did not answer, the next one would not either.
    const ReplicaWriter* replica = port_.store().replica_of(path_class);
    if (is_answer_to(key, PathView(record)) && !(replica && replica->contains(destination)))
        demand.answered.insert(destination);
}

void Replicator::port_was_reset()
{
    for (auto& [path_class, demand] : demand_)
        demand.answered.clear();
}

void Replicator::tick()
{
    // Misses further apart than an answer's life would not have shared a replica.
    const Millis now = port_.loop().now();
    for (auto& [path_class, demand] : demand_)
        if (now - demand.since > port_.store().policy().max_served_age())
            demand = {.in_flight = demand.in_flight, .since = now};
    std::erase_if(demand_, [](const auto& entry) { return !entry.second.in_flight && entry.second.answered.empty(); });
}

std::uint32_t Replicator::table_cost() const
{
    return queries_worth_a_table(port_.store().highest_lid(), port_.state().lmc);
}

Replicator::Result Replicator::take_table(const QueryKey& query, const SaReply& reply, Store::Epoch asked_in)
{
    // A send that failed here says nothing about the SA.
    if (reply.is_unsendable())
        return {.error = failure_of(reply)};
    const Millis pause = doubled(pause_after_failure, failures_++, max_pause_after_failure);
    paused_until_ = port_.loop().now() + port_.loop().jitter(pause, pause + pause / 2);
    if (!reply.succeeded())
        return {reply.is_answered() ? Result::Outcome::failed : Result::Outcome::unanswered, 0, failure_of(reply)};
    if (port_.transport().is_cut(reply.mad) || reply.mad.data().size() % sizeof(RecordWords) != 0) {
        if (!port_.transport().traits().has_rmpp)
            paused_until_ = forever;
        return {Result::Outcome::cut};
    }

    ReplicaCollector collector(PathClass::of(query), port_.state(), port_.transport().traits().pads_responses);
    failures_ = 0;
    Result result = collector.add(query, reply.mad, reply.from, reply.asked_at)
                        ? install(std::move(collector).take(), asked_in, false)
                        : Result{.error = "the SA has no such paths"};
    if (result.outcome == Result::Outcome::installed)
        paused_until_ = 0;
    return result;
}

} // namespace sacache
