// Turns a generation into a port's replicas. It runs on a Worker, so that the agent has only to swap them in.
#pragma once

#include "agent/published/remote_directory.hpp"
#include "publish/host_tables.hpp"

#include <list>
#include <unordered_set>

namespace sacache::published {

// The part of a generation that concerns one port.
struct PortTables {
    std::vector<publish::Port> ports;
    publish::HostClass host_class;
};

// The destinations to which any path differs. Empty if the two have different kinds of query.
std::optional<std::unordered_set<Guid>> changed_destinations(const PortTables& before, const PortTables& after);

struct LoadRequest {
    publish::Manifest manifest;
    // Pass::generation on the host's clock.
    Millis asked_at = 0;
    PortState port;
    bool pads_plain_responses = false;
    FileAccess file_access;
    std::size_t max_replicas = 0;
    // Ports that have come or gone since the publisher looked. No path to their LIDs is taken.
    std::unordered_set<Guid> noticed;
    // Null if the port has had no generation.
    std::shared_ptr<const PortTables> previous;
};

struct LoadResult {
    std::shared_ptr<const PortTables> tables;
    std::list<ReplicaWriter> replicas;
    // Since LoadRequest::previous, the port itself and the donor included. Empty if any may have changed.
    std::optional<std::unordered_set<Guid>> changed;
    Lid donor_lid{};
    Lid highest_lid{};
};

// Throws NotForHost, or std::runtime_error for a fault that may pass.
LoadResult load_generation(RemoteDirectory& directory, const LoadRequest& request, int cancel_fd);

} // namespace sacache::published
