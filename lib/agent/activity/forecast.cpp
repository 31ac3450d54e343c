#include "agent/activity/forecast.hpp"

#include "agent/paths/replicator.hpp"

namespace sacache {
namespace {

// Past these, a class is never confirmed and gets no table, and a join is not remembered.
constexpr std::size_t max_forecast_classes = 4'096;
constexpr std::size_t max_forecast_holds = 65'536;
constexpr unsigned traps_of_a_topic = 2;

// Null if there is no room, even without the entries that are stale.
template <class Map, class IsStale>
typename Map::mapped_type* entry_for(Map& map, const typename Map::key_type& key, IsStale is_stale)
{
    if (map.size() >= max_forecast_classes && !map.contains(key) &&
        !std::erase_if(map, [&](const auto& entry) { return is_stale(entry.second); }))
        return nullptr;
    return &map[key];
}

} // namespace

Reason QueryForecast::ask(const Query& query, const ForecastConditions& conditions, Millis now)
{
    const Millis oldest = now - query.max_age;
    const Millis asked_at = answer_time(query, conditions);
    // No cache has what the SA refuses.
    const bool is_cached = query.max_age > 0 && query.has_record && asked_at > oldest;
    if (is_cached && !is_audit_due(query.key, asked_at, conditions, now)) {
        count_upkeep_of_hit(query, conditions, now);
        return Reason::none;
    }

    const Reason reason = is_cached ? Reason::audit : history_.why_missing(query.key, oldest);
    history_.note(query.key, {now, query.has_record}, conditions.capacity);
    if (is_unicast(query.lid))
        highest_lid_ = std::max(highest_lid_, query.lid);
    if (query.max_age > 0)
        need_notices(query.key.type().topic, conditions, now);
    if (query.max_age > 0 && !is_cached && query.has_record && asks_for_one_path(query.key, conditions.lmc))
        count_towards_table(query.key, conditions, now);
    return reason;
}

std::size_t QueryForecast::slot_of(const Gid& mgid)
{
    return hash_bytes(mgid.bytes, 0) % group_slots;
}

// When the SA gave the newest answer that would serve the query.
Millis QueryForecast::answer_time(const Query& query, const ForecastConditions& conditions) const
{
    const auto time_of = [&](const QueryKey& key) {
        const AnswerHistory::Entry* entry = history_.find(key);
        return entry && entry->has_record ? entry->asked_at : -forever;
    };
    Millis newest = time_of(query.key);
    if (asks_for_one_path(query.key, conditions.lmc)) {
        const auto table = tables_.find(PathClass::of(query.key));
        newest = std::max({newest, time_of(shared_path_key(query.key)),
                           table == tables_.end() ? -forever : table->second.fetched_at});
    }
    const Millis dropped_at = query.key.is_path() ? -forever : groups_changed_at_[slot_of(query.key.gid())];
    return newest >= std::max(flushed_at_, dropped_at) ? newest : -forever;
}

// If it is due, this lookup is the audit, and is taken to confirm its class.
bool QueryForecast::is_audit_due(const QueryKey& key, Millis asked_at, const ForecastConditions& conditions, Millis now)
{
    const auto is_old = [&](Millis then) { return now - then >= conditions.audit_age; };
    if (!is_old(asked_at))
        return false;
    const QueryKey audit_class = audit_class_of(key);
    if (const auto found = confirmed_at_.find(audit_class); found != confirmed_at_.end() && !is_old(found->second))
        return false;
    if (Millis* confirmed_at = key.names_destination() ? entry_for(confirmed_at_, audit_class, is_old) : nullptr)
        *confirmed_at = now;
    return true;
}

void QueryForecast::count_upkeep_of_hit(const Query& query, const ForecastConditions& conditions, Millis now)
{
    ++unspent_hits_;
    const auto count_if_due = [&](Millis& last) {
        if (now - last < conditions.audit_age)
            return;
        last = now;
        ++own_queries_;
    };
    if (query.is_borrowed && conditions.asks_about_qos)
        count_if_due(qos_asked_at_);
    if (conditions.subscribes && !conditions.has_port_events)
        count_if_due(subscriptions_checked_at_);
}

void QueryForecast::count_towards_table(const QueryKey& key, const ForecastConditions& conditions, Millis now)
{
    const auto is_old = [&](Millis then) { return now - then >= conditions.max_age; };
    const auto is_unused = [&](const Table& table) {
        return is_old(table.fetched_at) && (table.misses < 2 || is_old(table.counted_since));
    };
    const std::uint32_t cost = queries_worth_a_table(highest_lid_, conditions.lmc);
    const std::uint32_t threshold = conditions.warm_after.value_or(cost);
    Table* table =
        threshold > 0 && conditions.replicas > 0 ? entry_for(tables_, PathClass::of(key), is_unused) : nullptr;
    if (!table)
        return;
    if (table->misses == 0 || is_old(table->counted_since))
        *table = {0, now, table->fetched_at};
    if (table->misses++ < threshold || table_credit_at_ == forever)
        return;

    const auto others = std::ranges::count_if(
        tables_, [&](const auto& entry) { return &entry.second != table && !is_old(entry.second.fetched_at); });
    if (std::cmp_greater_equal(others, conditions.replicas) || (now < table_credit_at_ && unspent_hits_ < cost))
        return;
    if (now < table_credit_at_)
        unspent_hits_ -= cost;
    else
        table_credit_at_ = now + conditions.max_age;
    ++own_queries_;
    table->misses = 0;
    // Without RMPP the table comes back cut, and the agent does not ask again.
    if (conditions.has_rmpp)
        table->fetched_at = now;
    else
        table_credit_at_ = forever;
}

void QueryForecast::need_notices(Topic topic, const ForecastConditions& conditions, Millis now)
{
    Millis& until = subscribed_until_.at(raw(topic));
    if (conditions.subscribes && now >= until) {
        // Any subscription but the first follows the end of another.
        own_queries_ += until == -forever ? traps_of_a_topic : 2 * traps_of_a_topic;
        subscriptions_checked_at_ = now;
    }
    until = now + conditions.max_age;
}

void QueryForecast::flush(Millis now)
{
    flushed_at_ = now;
    confirmed_at_.clear();
    tables_.clear();
    subscribed_until_.fill(-forever);
}

JoinState MembershipForecast::Group::joined() const
{
    JoinState all;
    for (const auto& [holder, state] : holds)
        all |= state;
    return all;
}

Reason MembershipForecast::change(std::uint64_t holder, const MemberRequest& request, bool succeeded, bool refreshes)
{
    const Gid mgid = request.member.mgid();
    const JoinState state = request.member.state();
    const auto found = groups_.find(mgid);
    const JoinState joined = found == groups_.end() ? JoinState() : found->second.joined();

    if (request.is_join()) {
        // The agent asks whether the port was a member before it first joins.
        own_queries_ += found == groups_.end() && mgid.is_multicast();
        if (succeeded && mgid.is_multicast() && hold_count_ < max_forecast_holds) {
            const auto [hold, is_new] = groups_[mgid].holds.try_emplace(holder);
            hold->second |= state;
            hold_count_ += is_new;
        }
        return joined.includes(state) && !refreshes ? Reason::none : Reason::join;
    }

    // Whether it succeeded says nothing here: on the wire, the first leave ends the membership for all.
    if (found == groups_.end())
        return Reason::leave;
    auto& holds = found->second.holds;
    if (const auto hold = holds.find(holder); hold != holds.end() && !(hold->second -= state)) {
        holds.erase(hold);
        --hold_count_;
    }
    const bool ends_membership = found->second.joined() != joined;
    if (holds.empty())
        groups_.erase(found);
    return ends_membership ? Reason::leave : Reason::none;
}

void MembershipForecast::holder_ended(std::uint64_t holder, const ForecastConditions& conditions)
{
    for (auto next = groups_.begin(); next != groups_.end();) {
        hold_count_ -= next->second.holds.erase(holder);
        const bool is_unheld = next->second.holds.empty();
        own_queries_ += is_unheld && conditions.leaves_on_exit;
        next = is_unheld ? groups_.erase(next) : std::next(next);
    }
}

} // namespace sacache
