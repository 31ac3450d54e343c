#include "rdmacm/route_errors.hpp"

#include "base/bytes.hpp"
#include "base/poll.hpp"
#include "base/thread_guards.hpp"
#include "rdmacm/real_rdmacm.hpp"

#include <infiniband/ib.h>
#include <memory>
#include <new>

namespace sacache {

bool RouteErrors::post(rdma_cm_id& id, int error)
{
    std::unique_ptr<Proxy> made(new (std::nothrow) Proxy{.owner = &id, .error = error});
    if (!made || real_rdmacm().create_id(id.channel, &made->id, made.get(), RDMA_PS_IB) != 0)
        return false;
    Proxy& proxy = *made.release();
    {
        const LockGuard held(lock_);
        by_context_.insert(proxy);
        by_owner_.insert(proxy);
    }

    const rdma_ib_addr& route = id.route.addr.addr.ibaddr;
    sockaddr_ib own{.sib_family = AF_IB, .sib_pkey = route.pkey, .sib_addr = load<ib_addr>(&route.sgid)};
    auto* address = reinterpret_cast<sockaddr*>(&own);
    if (real_rdmacm().resolve_addr(proxy.id, address, address, 0) == 0)
        return true;
    destroy(proxy);
    return false;
}

bool RouteErrors::rewrite(rdma_cm_event& event)
{
    const LockGuard held(lock_);
    const auto proxy = held && !by_context_.empty() ? by_context_.find(event.id->context) : by_context_.end();
    if (proxy == by_context_.end() || proxy->id != event.id)
        return true;
    // A second event tells of the device's removal, which the owner hears of too.
    if (proxy->event)
        return false;
    proxy->event = &event;
    event.id = const_cast<rdma_cm_id*>(proxy->owner);
    event.event = RDMA_CM_EVENT_ROUTE_ERROR;
    event.status = -proxy->error;
    return true;
}

int RouteErrors::acknowledge(rdma_cm_event* event)
{
    Proxy* spent = nullptr;
    if (const LockGuard held(lock_); held && event)
        for (auto [proxy, end] = by_owner_.equal_range(event->id); proxy != end; ++proxy)
            if (proxy->event == event && !std::exchange(proxy->is_being_destroyed, true))
                spent = &*proxy;
    const int result = real_rdmacm().ack_cm_event(event);
    if (spent)
        destroy(*spent);
    return result;
}

int RouteErrors::withdraw(const rdma_cm_id* id)
{
    for (int untaken = 0;;) {
        Proxy* claimed = nullptr;
        {
            const LockGuard held(lock_);
            const auto proxy = held ? by_owner_.find(id) : by_owner_.end();
            if (proxy == by_owner_.end())
                return untaken;
            if (!std::exchange(proxy->is_being_destroyed, true))
                claimed = &*proxy;
        }
        if (claimed)
            untaken = std::max(untaken, destroy(*claimed));
        else
            poll_until(Wait{.until = precise_now() + 1});
    }
}

// Returns its errno if the program never took the event.
int RouteErrors::destroy(Proxy& proxy)
{
    const ErrnoCancelGuard errno_guard;
    // It stays listed meanwhile, since another thread may be taking its event.
    real_rdmacm().destroy_id(proxy.id);
    const LockGuard held(lock_);
    const std::unique_ptr<Proxy> doomed(&proxy);
    return proxy.event ? 0 : proxy.error;
}

// The kernel lets no child use its parent's ids.
void RouteErrors::after_fork_in_child()
{
    by_owner_.clear_and_dispose(std::default_delete<Proxy>());
}

} // namespace sacache
