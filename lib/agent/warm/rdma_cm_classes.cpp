#include "agent/warm/rdma_cm_classes.hpp"

#include <algorithm>

namespace sacache {

std::vector<PathClass> rdma_cm_classes(const std::vector<IpoibInterface>& interfaces, const Equivalence& equivalence,
                                       Route route)
{
    constexpr ValueRange ephemeral_tcp_ports{0x0106'8000, 0x0106'ffff};
    std::vector<PathClass> classes;
    const auto add = [&](const PathQuery& query) {
        const PathClass shared = PathClass::of(equivalence.shared_key(key_of(query, UMAD_METHOD_GET, route)));
        if (std::ranges::find(classes, shared) == classes.end())
            classes.push_back(shared);
    };
    if (equivalence.is_exact())
        return {};
    for (const IpoibInterface& interface : interfaces)
        for (std::uint64_t id = ephemeral_tcp_ports.first; ephemeral_tcp_ports.contains(id);
             id = equivalence.service_ids.range_of(id).last + 1) {
            // The kernel sends the type of service as the QoS class over IPv4, and as the traffic class over IPv6.
            if (interface.has_ipv4)
                add(PathQuery().pkey(interface.pkey).service_id(id).qos_class(0));
            if (interface.has_ipv6)
                add(PathQuery().pkey(interface.pkey).service_id(id).traffic_class(0));
        }
    return classes;
}

} // namespace sacache
