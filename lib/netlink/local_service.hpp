// The messages of RDMA netlink's local service (RDMA_NL_LS), by which the kernel offers its path queries to a daemon
// before it asks the SA. No I/O. The kernel's side is drivers/infiniband/core/sa_query.c.
#pragma once

#include "base/clock.hpp"
#include "mad/path_record.hpp"

#include <optional>
#include <vector>

namespace sacache {

// What a reply must repeat.
struct LsRequestId {
    std::uint16_t type = 0;
    std::uint32_t sequence = 0;
};

struct LsRequest {
    LsRequestId id;
    // The query that the kernel would send to the SA. Empty for any other request, and for one not fully understood.
    std::optional<PathQuery> path;
};

// The requests in a datagram, which must be aligned as an nlmsghdr is. Whatever is not a request is left out.
std::vector<LsRequest> parse_ls_requests(Bytes datagram);

using LsMessage = std::vector<std::uint8_t>;

LsMessage ls_path_reply(LsRequestId id, const ibv_path_record& path);
// The kernel then sends the query to the SA at once.
LsMessage ls_decline(LsRequestId id);
// Sets how long the kernel waits for a reply, for every listener. It is acknowledged.
LsMessage ls_set_timeout(Millis timeout);

} // namespace sacache
