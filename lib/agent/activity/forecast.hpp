// What the mode `cached` would have made of the requests that were observed. These classes do no I/O.
#pragma once

#include "agent/activity/answer_history.hpp"
#include "mad/member_record.hpp"
#include "mad/path_class.hpp"

#include <map>
#include <vector>

namespace sacache {

// The port and its settings, as far as they decide what the agent would do.
struct ForecastConditions {
    // For tables and subscriptions. A query brings its own.
    Millis max_age = 0;
    Millis audit_age = forever;
    std::uint32_t capacity = 0;
    // Zero if no table is fetched unasked.
    std::uint32_t replicas = 0;
    std::optional<std::uint32_t> warm_after;
    unsigned lmc = 0;
    bool has_rmpp = true;
    bool has_port_events = true;
    bool subscribes = true;
    bool leaves_on_exit = true;
    // Sharing between ServiceIDs depends on the SA's ClassPortInfo.
    bool asks_about_qos = false;
};

// Follows Queries, the Auditor, the Replicator, Sharing and Subscriptions.
class QueryForecast {
public:
    struct Query {
        // The shared key, and whether it differs from the one that was asked.
        QueryKey key;
        bool is_borrowed = false;
        // Zero if only a new answer will do.
        Millis max_age = 0;
        // What the SA answered. The LID is zero if that is not known.
        bool has_record = true;
        Lid lid{};
    };

    // Why it would have gone to the SA. Reason::none for a hit.
    Reason ask(const Query& query, const ForecastConditions& conditions, Millis now);
    // The agent would want the notices of that topic.
    void need_notices(Topic topic, const ForecastConditions& conditions, Millis now);
    // A join or a leave at the SA ends the answers about its group.
    void group_changed(const Gid& mgid, Millis now) { groups_changed_at_[slot_of(mgid)] = now; }
    void flush(Millis now);

    // The queries that the agent would have added.
    std::uint64_t own_queries() const { return own_queries_; }

private:
    struct Table {
        std::uint32_t misses = 0;
        Millis counted_since = 0;
        Millis fetched_at = -forever;
    };

    static constexpr std::size_t group_slots = 1'024;

    static std::size_t slot_of(const Gid& mgid);
    Millis answer_time(const Query& query, const ForecastConditions& conditions) const;
    bool is_audit_due(const QueryKey& key, Millis asked_at, const ForecastConditions& conditions, Millis now);
    void count_upkeep_of_hit(const Query& query, const ForecastConditions& conditions, Millis now);
    void count_towards_table(const QueryKey& key, const ForecastConditions& conditions, Millis now);

    AnswerHistory history_;
    Millis flushed_at_ = -forever;
    // Groups that share a slot drop each other's answers, which errs towards too small a saving.
    std::vector<Millis> groups_changed_at_ = std::vector<Millis>(group_slots, -forever);
    // By audit_class_of().
    std::map<QueryKey, Millis> confirmed_at_;
    std::map<PathClass, Table> tables_;
    Lid highest_lid_{};
    Millis table_credit_at_ = -forever;
    std::uint64_t unspent_hits_ = 0;
    // By Topic.
    std::array<Millis, 2> subscribed_until_{-forever, -forever};
    Millis subscriptions_checked_at_ = -forever;
    Millis qos_asked_at_ = -forever;
    std::uint64_t own_queries_ = 0;
};

// Follows the Ledger: only the port's first join of a group and its last leave reach the SA.
class MembershipForecast {
public:
    // `holder` names the process. Returns why the request would have gone to the SA, or Reason::none.
    Reason change(std::uint64_t holder, const MemberRequest& request, bool succeeded, bool refreshes);
    void holder_ended(std::uint64_t holder, const ForecastConditions& conditions);

    std::uint64_t own_queries() const { return own_queries_; }

private:
    struct Group {
        std::map<std::uint64_t, JoinState> holds;

        JoinState joined() const;
    };

    std::map<Gid, Group> groups_;
    std::size_t hold_count_ = 0;
    std::uint64_t own_queries_ = 0;
};

} // namespace sacache
