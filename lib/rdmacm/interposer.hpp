#pragma once

#include "rdmacm/route_errors.hpp"
#include "rdmacm/route_port.hpp"

namespace sacache {

// Stands in for rdma_resolve_route, and watches the calls that decide what that would ask and whether it may.
// Each method stands for the librdmacm function of its name. An id whose state is in doubt is left to the kernel.
class Interposer final : ForkSafe {
public:
    // Made by the first call, and never destroyed. Null if SACACHE_MODE is `off`.
    static Interposer* get();

    int resolve_route(rdma_cm_id* id, int timeout_ms);

    int create_id(rdma_event_channel* channel, rdma_cm_id** id, void* context, rdma_port_space space);
    int set_option(rdma_cm_id* id, int level, int name, void* value, std::size_t size);
    int migrate_id(rdma_cm_id* id, rdma_event_channel* channel);
    int destroy_id(rdma_cm_id* id);
    void destroy_ep(rdma_cm_id* id);
    void destroy_event_channel(rdma_event_channel* channel);
    int get_cm_event(rdma_event_channel* channel, rdma_cm_event** event);
    int ack_cm_event(rdma_cm_event* event) { return errors_.acknowledge(event); }

private:
    explicit Interposer(Mode mode);

    // What resolve_route() does once it has released the lock.
    enum class Next { deliver, wait, leave_to_helper, refuse };
    Next begin_route(rdma_cm_id& id, int timeout_ms, RouteResult& result, std::optional<MissQueue>& queue);
    RoutePort* port_of(const rdma_cm_id& id);
    static void help(void* queue);
    void post(rdma_cm_id& id, int timeout_ms, const RouteResult& result);
    void forget(const rdma_cm_id* id);
    template <class Find, class Act>
    bool when_undisturbed(Find find_state, Act act);
    void after_fork_in_child() override;

    // These need the lock.
    IdState* find(const rdma_cm_id* id);
    IdState* find_or_add(rdma_cm_id* id);
    void set_channel(IdState& state, const rdma_event_channel* channel);

    const Mode mode_;
    SortedBy<IdState, &IdState::id_link, &IdState::id> by_id_;
    SortedBy<IdState, &IdState::channel_link, &IdState::channel> by_channel_;
    ListOf<RoutePort> ports_;
    RouteErrors errors_;
    // An option could not be recorded, so no id's query is known any longer.
    std::atomic<bool> has_lost_track_{false};
};

} // namespace sacache
