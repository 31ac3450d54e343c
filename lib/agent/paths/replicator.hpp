#pragma once

#include "agent/freshness/auditor.hpp"
#include "agent/paths/replica_contents.hpp"

namespace sacache {

// How many single queries cost the SA as much as a table of a fabric whose LIDs go that high.
std::uint32_t queries_worth_a_table(Lid highest, unsigned lmc);

// Fetches replicas: when asked to, and when a class's misses have cost the SA about as much as its table would.
class Replicator final : public Service {
public:
    struct Result {
        enum class Outcome {
            installed,
            // The transport has no RMPP, and the table came back cut.
            cut,
            // `error` says why.
            failed,
        };

        Outcome outcome = Outcome::failed;
        std::size_t paths = 0;
        std::string error;
    };
    using Done = std::function<void(const Result&)>;

    Replicator(ServedPort& port, Subscriptions& subscriptions, Auditor& auditor);

    // Joins a fetch of that class if one is under way. `done` is never called from within this call.
    void fetch(const PathClass& path_class, Millis budget, Done done);

    // For a replica put together from single queries. Call begin() before the first of them, and pass on its epoch.
    Store::Epoch begin();
    Result install(ReplicaContents contents, Store::Epoch begun_in, bool merge);

    // A replica of that class would take no other's place.
    bool has_room_for(const PathClass& path_class) const;

    // A miss is about to go to the SA. True if a replica that may answer it is on its way: `then` is called after that.
    bool is_coming_for(const QueryKey& key, std::function<void()> then);

    void port_was_reset() override { demand_.clear(); }
    void tick() override;

private:
    struct Fetch {
        Fetch(Replicator& replicator, const PathClass& of, Millis time);

        PathClass path_class;
        Millis budget;
        std::vector<Done> waiting;
        SaCall call;
        Timer delay;
    };
    struct Demand {
        std::uint32_t misses = 0;
        Millis since = 0;
        Millis next_fetch = 0;
    };

    bool is_worth_fetching(const PathClass& path_class);
    std::uint32_t threshold() const;
    void ask(const PathClass& path_class);
    Result take_table(const QueryKey& query, const SaReply& reply, Store::Epoch asked_in);

    ServedPort& port_;
    Subscriptions& subscriptions_;
    Auditor& auditor_;
    std::map<PathClass, Fetch> fetches_;
    std::map<PathClass, Demand> demand_;
    bool tables_are_cut_ = false;
};

} // namespace sacache
