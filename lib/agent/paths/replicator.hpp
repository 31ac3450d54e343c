#pragma once

#include "agent/freshness/subscriptions.hpp"
#include "agent/paths/replica_contents.hpp"

#include <unordered_set>

namespace sacache {

// How many single queries cost the SA as much as a table of a fabric whose LIDs go that high.
std::uint32_t queries_worth_a_table(Lid highest, unsigned lmc);

// Fetches replicas: when asked to, and when a class's misses have cost the SA about as much as its table would.
// A table is asked for once and then waited for, since an SA that is slow to build it would build it again.
class Replicator final : public Service {
public:
    struct Result {
        enum class Outcome {
            installed,
            // The transport has no RMPP, and the table came back cut.
            cut,
            // `error` says why, for both.
            unanswered,
            failed,
        };

        Outcome outcome = Outcome::failed;
        std::size_t paths = 0;
        std::string error;
    };
    using Done = std::function<void(const Result&)>;

    Replicator(ServedPort& port, Subscriptions& subscriptions) : port_(port), subscriptions_(subscriptions) {}

    // Joins a fetch of that class if one is under way. `done` is never called from within this call.
    void fetch(const PathClass& path_class, Millis budget, Done done, Reason reason = Reason::warm);
    // The SA dropped or refused the last table that it was asked for.
    bool tables_fail() const { return failures_ > 0; }

    // For a replica put together from single queries. Call begin() before the first of them, and pass on its epoch.
    Store::Epoch begin();
    Result install(ReplicaContents contents, Store::Epoch begun_in, bool merge);

    // A replica of that class would take no other's place.
    bool has_room_for(const PathClass& path_class) const;

    // A miss is about to go to the SA. Starts a fetch if earlier ones have earned it. True if this one is part of a
    // burst, and a table that may answer it is about to come.
    bool should_hold(const QueryKey& key, bool others_are_held);
    // If this returns true, miss_ended() must follow. Its reply is null if the query was never sent.
    bool miss_sent(const QueryKey& key);
    void miss_ended(const QueryKey& key, const SaReply* reply);

    void port_was_reset() override;
    void tick() override;

private:
    struct Fetch {
        explicit Fetch(ServedPort& port) : call(port.sa()), started_at(port.loop().now()) {}

        SaCall call;
        Millis started_at;
        std::vector<Done> waiting;
    };
    // The misses of one class.
    struct Demand {
        // The destinations whose path a table would have given.
        std::unordered_set<Guid> answered;
        std::size_t in_flight = 0;
        Millis since = 0;
    };

    std::uint32_t table_cost() const;
    std::uint32_t threshold() const { return port_.config().warm_after.value_or(table_cost()); }
    bool may_fetch_unasked(const PathClass& path_class) const;
    Result take_table(const QueryKey& query, const SaReply& reply, Store::Epoch asked_in);

    ServedPort& port_;
    Subscriptions& subscriptions_;
    std::map<PathClass, Fetch> fetches_;
    std::map<PathClass, Demand> demand_;
    Millis credit_at_ = 0;
    // In a row.
    unsigned failures_ = 0;
    Millis paused_until_ = 0;
};

} // namespace sacache
