#pragma once

#include "mad/path_record.hpp"

#include <infiniband/ib.h>
#include <optional>
#include <rdma/rdma_cma.h>

namespace sacache {

inline Gid source_gid(const rdma_cm_id& id)
{
    return load<Gid>(&id.route.addr.addr.ibaddr.sgid);
}

// What the kernel's cma_query_ib_route() would ask the SA for an id whose address is resolved.
inline std::optional<PathQuery> kernel_query(const rdma_cm_id& id, std::uint8_t type_of_service)
{
    const rdma_addr& address = id.route.addr;
    const auto service_id_of = [&](__be16 port) { return std::uint64_t{id.ps} << 16 | be16toh(port); };
    const auto traffic_class_of = [](__be32 flow_info) { return static_cast<std::uint8_t>(be32toh(flow_info) >> 20); };

    PathQuery query;
    query.from(source_gid(id)).to(load<Gid>(&address.addr.ibaddr.dgid)).pkey(PKey{be16toh(address.addr.ibaddr.pkey)});
    query.reversible().path_count(1);
    switch (address.src_addr.sa_family) {
    case AF_INET:
        return query.service_id(service_id_of(address.dst_sin.sin_port)).qos_class(type_of_service);
    case AF_INET6:
        return query.service_id(service_id_of(address.dst_sin6.sin6_port))
            .traffic_class(traffic_class_of(address.src_sin6.sin6_flowinfo));
    case AF_IB:
        return query.service_id(be64toh(load<sockaddr_ib>(&address.dst_storage).sib_sid))
            .traffic_class(traffic_class_of(load<sockaddr_ib>(&address.src_storage).sib_flowinfo));
    default:
        return {};
    }
}

} // namespace sacache
