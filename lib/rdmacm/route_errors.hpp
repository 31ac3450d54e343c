#pragma once

#include "base/fork_safe.hpp"
#include "base/sorted_by.hpp"

#include <rdma/rdma_cma.h>

namespace sacache {

// Reports a failed lookup to an asynchronous id, without a second query to the SA.
//
// The kernel has no call that posts RDMA_CM_EVENT_ROUTE_ERROR. So a proxy id on the same channel resolves the port's
// own GID, which sends nothing, and its event is rewritten as the program takes it. The channel is then readable
// exactly while the event waits, and the program's id stays as a failed query leaves it. Any thread may call.
class RouteErrors final : public ForkSafe {
public:
    // False if the kernel will not take a proxy.
    bool post(rdma_cm_id& id, int error);
    // For each event that librdmacm returns. False if it is not for the program.
    bool rewrite(rdma_cm_event& event);
    // Stands for rdma_ack_cm_event.
    int acknowledge(rdma_cm_event* event);
    // Waits, as librdmacm would, until the program has acknowledged the errors that it has taken for `id`.
    // Drops one that it has not taken, and returns its errno, or else zero.
    int withdraw(const rdma_cm_id* id);

private:
    struct Proxy {
        // The proxy id's context.
        const void* self = this;
        rdma_cm_id* id = nullptr;
        const rdma_cm_id* owner = nullptr;
        int error = 0;
        // Once the program has taken it.
        const rdma_cm_event* event = nullptr;
        bool is_being_destroyed = false;
        SetHook self_link;
        SetHook owner_link;
    };

    int destroy(Proxy& proxy);
    void after_fork_in_child() override;

    SortedBy<Proxy, &Proxy::self_link, &Proxy::self> by_context_;
    SortedBy<Proxy, &Proxy::owner_link, &Proxy::owner> by_owner_;
};

} // namespace sacache
