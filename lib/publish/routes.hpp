// Walks the forwarding tables as OpenSM does for a path. No I/O.
#pragma once

#include "publish/subnet.hpp"

#include <set>

namespace sacache::publish {

// Hashes, so two are equal where the routes give equal paths, whichever links they take.
struct RouteSignature {
    // Whether each port is reached from this one, and with what least rate and MTU.
    std::uint64_t outward = 0;
    // The switches that do not reach this port. A path from it is reversible only if the far end does.
    std::uint64_t inward = 0;

    auto operator<=>(const RouteSignature&) const = default;
};

// One for each of Subnet::ports, which holds only if it is a placed adapter. Routes to and from `ignored` do not count.
// It takes time in proportion to the size of the forwarding tables.
std::vector<RouteSignature> route_signatures(const Subnet& subnet, const std::set<Guid>& ignored = {});

} // namespace sacache::publish
