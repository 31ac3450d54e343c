#pragma once

#include "base/sorted_by.hpp"

#include <cstdint>
#include <rdma/rdma_cma.h>

namespace sacache {

class Miss;

// What librdmacm and the kernel know of an id and do not show. The interposer's lock covers it.
struct IdState {
    explicit IdState(rdma_cm_id* of) : id(of) {}

    rdma_cm_id* const id;
    // Null unless the id is known to be asynchronous.
    const rdma_event_channel* channel = nullptr;
    std::uint8_t type_of_service = 0;
    // False while the kernel may refuse rdma_resolve_route: before the address is resolved, and once a route is set or
    // asked for. A synchronous id shows most of this in its last event.
    bool may_resolve = true;
    // Its channel is about to change, so no event may be posted.
    bool is_migrating = false;

    // The miss that an asynchronous id waits for, and the caller's timeout for it.
    Miss* miss = nullptr;
    int timeout_ms = 0;
    // The helper threads that are using the id outside the lock.
    unsigned deliveries = 0;

    SetHook id_link;
    SetHook channel_link;
};

} // namespace sacache
