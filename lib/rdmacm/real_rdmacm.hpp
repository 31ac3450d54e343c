#pragma once

#include <rdma/rdma_cma.h>

namespace sacache {

// librdmacm's own functions. They call each other through our exports, so never call one with a lock held.
struct RealRdmacm {
    decltype(&rdma_ack_cm_event) ack_cm_event;
    decltype(&rdma_create_id) create_id;
    decltype(&rdma_destroy_ep) destroy_ep;
    decltype(&rdma_destroy_event_channel) destroy_event_channel;
    decltype(&rdma_destroy_id) destroy_id;
    decltype(&rdma_get_cm_event) get_cm_event;
    decltype(&rdma_migrate_id) migrate_id;
    decltype(&rdma_resolve_addr) resolve_addr;
    decltype(&rdma_resolve_route) resolve_route;
    decltype(&rdma_set_option) set_option;
};

// The first call finds them all, so that no helper thread needs the loader's lock.
const RealRdmacm& real_rdmacm();

} // namespace sacache
