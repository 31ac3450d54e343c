#pragma once

#include "agent/qos/sharing.hpp"
#include "agent/warm/node_directory.hpp"
#include "agent/warm/path_fetch.hpp"
#include "netlink/ipoib_interfaces.hpp"

namespace sacache {

// What all warm-ups of a port share.
struct WarmServices {
    ServedPort& port;
    Replicator& replicator;
    Sharing& sharing;
    SaTrust& trust;
    PublishedTables& published;
    // Without the SA's key, and with it.
    std::array<NodeDirectory*, 2> directories;
    // For each class whose replica was filled with the whole fabric, its paths. Emptied when a port comes or goes.
    std::map<PathClass, std::uint32_t> whole_fabric_paths;
    std::uint64_t port_notices = 0;
};

// One warm-up: it waits for its stagger, finds the ports that its destinations stand for, and fetches the paths to
// them.
class WarmJob : public std::enable_shared_from_this<WarmJob> {
public:
    using Done = std::function<void(const WarmOutcome&)>;

    // An empty list means the whole fabric. `done` is called once from the event loop, and may destroy the job.
    WarmJob(WarmServices& services, const WarmRequest& request, Hostlist destinations, const Connection& waiter,
            Done done);

    bool is_fetching() const { return fetch_ != nullptr; }
    WarmProgress progress() const { return fetch_ ? fetch_->progress() : WarmProgress{}; }

private:
    void begin();
    void begin_finding();
    void find_targets();
    void look_up_names();
    void begin_fetching();
    std::vector<IpoibInterface> interfaces_to_cover();
    void choose_classes(const std::vector<IpoibInterface>& interfaces);
    void fetch_next_class();
    void spare_the_sa(PathFetch::Plan& plan, Millis max_age) const;
    bool is_forced() const { return request_.flags & WarmRequest::force; }
    void fetched(const PathFetch::Result& paths);
    void end(int error, const std::string& cause);

    WarmServices& services_;
    NodeDirectory& directory_;
    WarmRequest request_;
    Hostlist destinations_;
    std::uint64_t lane_;
    bool is_privileged_;
    Done done_;

    Millis begun_at_ = 0;
    unsigned name_lookups_ = 0;
    std::shared_ptr<const NodeIndex> nodes_;
    std::optional<TargetFinder> finder_;
    std::string names_error_;
    std::vector<Target> targets_;
    // The class that the request names, and then RDMA CM's. A destination need not be in every partition, so it counts
    // as cold only in the first.
    std::vector<PathClass> classes_;
    std::size_t class_index_ = 0;
    std::uint64_t port_notices_at_fetch_ = 0;
    std::shared_ptr<PathFetch> fetch_;
    WarmOutcome outcome_;
    Timer stagger_;
    Timer next_step_;
    // Until the names are known.
    Timer deadline_;
};

} // namespace sacache
