#pragma once

#include "agent/warm/node_directory.hpp"
#include "agent/warm/path_fetch.hpp"

namespace sacache {

// The services that a warm-up works with.
struct WarmServices {
    ServedPort& port;
    Replicator& replicator;
    NodeDirectory& directory;
};

// One warm-up: it waits for its stagger, finds the ports that its destinations stand for, and fetches the paths to
// them.
class WarmJob : public std::enable_shared_from_this<WarmJob> {
public:
    using Done = std::function<void(const WarmOutcome&)>;

    // An empty list means the whole fabric. `done` is called once from the event loop, and may destroy the job.
    WarmJob(const WarmServices& services, const WarmRequest& request, Hostlist destinations, const Connection& waiter,
            Done done);

    bool is_fetching() const { return fetch_ != nullptr; }
    WarmProgress progress() const { return fetch_ ? fetch_->progress() : WarmProgress{}; }

private:
    void begin();
    void find_targets();
    void look_up_names();
    void fetch();
    void fetched(const PathFetch::Result& paths);
    void end(int error, const std::string& cause);

    WarmServices services_;
    WarmRequest request_;
    Hostlist destinations_;
    std::uint64_t lane_;
    bool is_privileged_;
    Done done_;

    Millis begun_at_ = 0;
    unsigned name_lookups_ = 0;
    std::shared_ptr<const NodeIndex> nodes_;
    std::optional<TargetFinder> finder_;
    std::shared_ptr<PathFetch> fetch_;
    WarmOutcome outcome_;
    Timer stagger_;
    Timer next_step_;
    // Until the fetch, which has its own.
    Timer deadline_;
};

} // namespace sacache
