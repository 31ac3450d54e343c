#pragma once

#include "agent/paths/replicator.hpp"
#include "agent/warm/paced_queries.hpp"
#include "agent/warm/sa_trust.hpp"
#include "agent/warm/targets.hpp"

namespace sacache {

// Puts the SA's present paths of one class into its replica, in whichever way costs the SA less: with one table, or
// with a query for each target.
class PathFetch : public std::enable_shared_from_this<PathFetch> {
public:
    struct Plan {
        PathClass path_class;
        // Empty for the whole fabric.
        std::vector<Target> targets;
        Millis deadline = 0;
        std::uint64_t lane = 0;
        // Whether it may take the place of another class's replica.
        bool may_evict = false;
        // Paths that the replica has, and that are younger than this, are not fetched.
        Millis fresh_for = 0;
        // How many paths the whole fabric had, if the replica was filled with them and no port has come or gone since.
        std::uint32_t whole_fabric_paths = 0;
        // If set, the fetch fails with this sentence where it would take a table, or as many single queries.
        std::string refusal_of_table;
    };
    struct Result {
        // Zero, ETIMEDOUT, EBUSY or EIO, and a sentence.
        int error = 0;
        std::string cause;
        std::uint32_t paths = 0;
        std::uint32_t queries = 0;
        // The SA has said that it has no path to these.
        std::vector<Target> unreachable;
        // `paths` is all that the fabric has.
        bool is_whole_fabric = false;
        // No LID after this one was tried, though there may be some.
        std::optional<Lid> guessed_top;
    };
    using Done = std::function<void(const Result&)>;

    // `done` is called once from the event loop, and may destroy the fetch. Destroying it earlier cancels it.
    PathFetch(ServedPort& port, Replicator& replicator, SaTrust& trust, Plan plan, Done done);

    WarmProgress progress() const { return progress_; }

private:
    void attempt();
    bool skip_fresh_paths();
    bool is_table_cheaper() const;
    void on_table(const Replicator::Result& table);
    void ask_singly(bool may_ask_switch);
    void ask_by_gid(const Target& target);
    void ask_by_lid(const Target& target, bool is_lid_confirmed);
    bool is_usable(const SaReply& reply);
    void count_target(const Target& target, bool is_reachable);
    void on_singles_done();
    Replicator::Result install();
    bool retry_if_flushed();
    void time_out();
    void end(int error = 0, std::string cause = "");

    ServedPort& port_;
    Replicator& replicator_;
    SaTrust& trust_;
    Plan plan_;
    Done done_;
    Result result_;
    WarmProgress progress_;
    bool has_ended_ = false;

    unsigned attempts_ = 0;
    Store::Epoch epoch_ = 0;
    // The targets that this attempt fetches.
    std::vector<Target> stale_;
    bool awaits_table_ = false;
    TrustProbe probe_;
    std::optional<ReplicaCollector> collector_;
    PacedQueries queries_;
    // Starts the fetch, and reports its end.
    Timer next_;
    Timer deadline_;
};

} // namespace sacache
