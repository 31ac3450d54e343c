// What the SA knows of ports and switches, which rdma-core's headers lack. It allocates, so it is for the agent.
#pragma once

#include "mad/sa_mad.hpp"

#include <optional>
#include <string>
#include <vector>

namespace sacache {

// One end port.
struct NodeRecord {
    Lid lid{};
    Guid port{};
    Guid node{};
    // The same for the adapters of one chassis, where the vendor has set it.
    Guid system{};
    // Whatever the node says, unchecked.
    std::string description;

    // The whole records of a response.
    static std::vector<NodeRecord> in(MadView response);
};

SaPacket make_nodes_query();
SaPacket make_node_query(Lid lid);

SaPacket make_switches_query();
// The highest LID that the first switch of a response forwards. The rest of the table may have been cut off.
std::optional<Lid> top_lid_in(MadView response);

} // namespace sacache
