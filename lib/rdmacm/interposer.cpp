#include "rdmacm/interposer.hpp"

#include "base/thread_guards.hpp"
#include "rdmacm/kernel_query.hpp"
#include "rdmacm/real_rdmacm.hpp"

#include <new>

namespace sacache {
namespace {

int fail_with(int error)
{
    errno = error;
    return -1;
}

// After these the kernel takes rdma_resolve_route.
bool invites_route(const rdma_cm_event* event)
{
    return event && (event->event == RDMA_CM_EVENT_ADDR_RESOLVED || event->event == RDMA_CM_EVENT_ROUTE_ERROR);
}

// Only a synchronous id keeps its last event.
bool may_resolve(const rdma_cm_id& id, const IdState* state)
{
    return (id.event ? invites_route(id.event) : state && state->channel) && (!state || state->may_resolve);
}

// As the ids of non-blocking rsockets. Only librdmacm can leave such an id waiting for its event.
bool has_nonblocking_channel(const rdma_cm_id& id)
{
    return fcntl(id.channel->fd, F_GETFL) & O_NONBLOCK;
}

// The kernel then posts RDMA_CM_EVENT_ROUTE_RESOLVED.
bool set_path(rdma_cm_id& id, const ibv_path_record& path)
{
    ibv_path_data data{.flags = IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL, .path = path};
    return real_rdmacm().set_option(&id, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, &data, sizeof data) == 0;
}

// Ends rdma_resolve_route in the caller's thread. Only a synchronous id is given an error.
int deliver(rdma_cm_id& id, int timeout_ms, const RouteResult& result)
{
    if (result.error) {
        id.event->event = RDMA_CM_EVENT_ROUTE_ERROR;
        id.event->status = -result.error;
        return fail_with(result.error);
    }
    // Once the path is set, another thread may take the event and destroy an asynchronous id.
    const bool is_synchronous = id.event;
    if (!result.path || !set_path(id, *result.path))
        return real_rdmacm().resolve_route(&id, timeout_ms);
    if (!is_synchronous)
        return 0;

    real_rdmacm().ack_cm_event(std::exchange(id.event, nullptr));
    if (const int failed = real_rdmacm().get_cm_event(id.channel, &id.event))
        return failed;
    return id.event->status ? fail_with(std::abs(id.event->status)) : 0;
}

} // namespace

Interposer::Interposer(Mode mode) : mode_(mode)
{
    register_for_fork();
    errors_.register_for_fork();
}

Interposer* Interposer::get()
{
    static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
    static constinit Interposer* interposer = nullptr;
    pthread_once(&once, [] {
        const ErrnoCancelGuard errno_guard;
        if (const Mode mode = mode_from_environment(); mode != Mode::off)
            interposer = new (std::nothrow) Interposer(mode);
    });
    return interposer;
}

int Interposer::resolve_route(rdma_cm_id* id, int timeout_ms)
{
    RouteResult result;
    std::optional<MissQueue> queue;
    const Next next = begin_route(*id, timeout_ms, result, queue);
    if (next == Next::refuse)
        return fail_with(EINVAL);
    if (next == Next::leave_to_helper)
        return 0;
    if (next == Next::wait) {
        const ErrnoCancelGuard errno_guard;
        result = queue->next().value_or(MissQueue::Ended{}).result;
        const LockGuard held(lock_);
        queue.reset();
    }
    return deliver(*id, timeout_ms, result);
}

Interposer::Next Interposer::begin_route(rdma_cm_id& id, int timeout_ms, RouteResult& result,
                                         std::optional<MissQueue>& queue)
{
    const ErrnoCancelGuard errno_guard;
    RoutePort* port = port_of(id);
    const LockGuard held(lock_);
    if (!held)
        return Next::deliver;
    IdState* state = find(&id);
    if (state && !state->may_resolve && (state->miss || state->deliveries))
        return Next::refuse;
    const bool is_served = port && timeout_ms > 0 && !has_lost_track_ && may_resolve(id, state);
    if (state && state->channel) {
        state->may_resolve = false;
        state->timeout_ms = timeout_ms;
    }
    const auto query = is_served ? kernel_query(id, state ? state->type_of_service : 0) : std::nullopt;
    if (!query)
        return Next::deliver;

    const auto [hit, miss] = port->look_up(*query);
    if (miss && !id.event && port->submit(*miss, *state, help))
        return Next::leave_to_helper;
    if (miss && id.event && !has_nonblocking_channel(id) && port->submit(*miss, timeout_ms, queue))
        return Next::wait;
    if (!hit)
        port->count_passed(*query, miss.has_value());
    result.path = hit;
    return Next::deliver;
}

// Null for an id that is unbound or on iWARP.
RoutePort* Interposer::port_of(const rdma_cm_id& id)
{
    const Guid guid = source_gid(id).guid();
    if (!id.verbs || id.verbs->device->transport_type != IBV_TRANSPORT_IB || guid == Guid{})
        return nullptr;
    // It is opened without the lock, since that may load libibumad.
    for (std::unique_ptr<RoutePort> opened;;) {
        {
            const LockGuard held(lock_);
            if (!held)
                return nullptr;
            for (RoutePort& port : ports_)
                if (port.guid() == guid)
                    return &port;
            if (opened) {
                ports_.push_back(*opened);
                return opened.release();
            }
        }
        if (!(opened = RoutePort::open(lock_, id, mode_)))
            return nullptr;
    }
}

void Interposer::help(void* queue)
{
    const auto ended = static_cast<MissQueue*>(queue)->next();
    if (!ended)
        return;
    Interposer& self = *get();
    self.post(*ended->state->id, ended->timeout_ms, ended->result);
    const LockGuard held(self.lock_);
    --ended->state->deliveries;
}

// Gives an asynchronous id its event, after rdma_resolve_route has returned 0.
void Interposer::post(rdma_cm_id& id, int timeout_ms, const RouteResult& result)
{
    if (result.error && errors_.post(id, result.error))
        return;
    if (deliver(id, timeout_ms, {.path = result.path}) != 0)
        errors_.post(id, errno);
}

int Interposer::create_id(rdma_event_channel* channel, rdma_cm_id** id, void* context, rdma_port_space space)
{
    if (const int failed = real_rdmacm().create_id(channel, id, context, space))
        return failed;
    // An earlier id at this address may have been destroyed by a call that bypassed us.
    forget(*id);
    if (const LockGuard held(lock_); held && channel)
        if (IdState* state = find_or_add(*id)) {
            state->may_resolve = false;
            set_channel(*state, channel);
        }
    return 0;
}

int Interposer::set_option(rdma_cm_id* id, int level, int name, void* value, std::size_t size)
{
    const bool sets_path = level == RDMA_OPTION_IB && name == RDMA_OPTION_IB_PATH;
    const bool sets_type_of_service = level == RDMA_OPTION_ID && name == RDMA_OPTION_ID_TOS;
    // Noted first, since the path's event lets another thread destroy the id.
    if (sets_path) {
        const LockGuard held(lock_);
        IdState* state = held ? find_or_add(id) : nullptr;
        if (state && state->miss)
            return fail_with(EINVAL);
        if (state)
            state->may_resolve = false;
        else
            has_lost_track_ = true;
    }
    const int result = real_rdmacm().set_option(id, level, name, value, size);
    if (result == 0 && sets_type_of_service) {
        const LockGuard held(lock_);
        if (IdState* state = held ? find_or_add(id) : nullptr)
            state->type_of_service = *static_cast<const std::uint8_t*>(value);
        else
            has_lost_track_ = true;
    }
    return result;
}

int Interposer::migrate_id(rdma_cm_id* id, rdma_event_channel* channel)
{
    IdState* state = nullptr;
    bool is_unanswered = false;
    const auto begin = [&](IdState& found) {
        state = &found;
        state->is_migrating = true;
        if (!state->channel)
            state->may_resolve = may_resolve(*id, state);
        is_unanswered = !channel && state->miss;
        if (is_unanswered)
            MissQueue::cancel(*state->miss);
    };
    if (!when_undisturbed([&] { return channel ? find_or_add(id) : find(id); }, begin))
        return real_rdmacm().migrate_id(id, channel);

    // librdmacm takes a synchronous id's events itself, so only the kernel can post one for it.
    const int untaken_error = errors_.withdraw(id);
    if (!channel && (is_unanswered || untaken_error))
        post(*id, state->timeout_ms, {});
    const int result = real_rdmacm().migrate_id(id, channel);

    const ErrnoCancelGuard errno_guard;
    if (channel && untaken_error)
        post(*id, state->timeout_ms, {.error = untaken_error});
    const LockGuard held(lock_);
    state->is_migrating = false;
    if (result == 0)
        set_channel(*state, channel);
    if (state->miss)
        state->miss->queue().wake();
    return result;
}

int Interposer::destroy_id(rdma_cm_id* id)
{
    forget(id);
    return real_rdmacm().destroy_id(id);
}

// A librdmacm that was linked with -Bsymbolic does not call our rdma_destroy_id.
void Interposer::destroy_ep(rdma_cm_id* id)
{
    forget(id);
    real_rdmacm().destroy_ep(id);
}

// A program that leaves ids behind must not have a helper write to the closed channel.
void Interposer::destroy_event_channel(rdma_event_channel* channel)
{
    const auto first_id = [&] {
        const auto found = by_channel_.find(channel);
        return found == by_channel_.end() ? nullptr : &*found;
    };
    const auto abandon = [&](IdState& state) {
        if (state.miss)
            MissQueue::cancel(*state.miss);
        set_channel(state, nullptr);
    };
    while (when_undisturbed(first_id, abandon)) {
    }
    real_rdmacm().destroy_event_channel(channel);
}

int Interposer::get_cm_event(rdma_event_channel* channel, rdma_cm_event** event)
{
    for (;; real_rdmacm().ack_cm_event(*event)) {
        if (const int failed = real_rdmacm().get_cm_event(channel, event))
            return failed;
        if (errors_.rewrite(**event))
            break;
    }
    const bool is_removal = (*event)->event == RDMA_CM_EVENT_DEVICE_REMOVAL;
    if (const LockGuard held(lock_); held && (is_removal || invites_route(*event)))
        if (IdState* state = find((*event)->id)) {
            state->may_resolve = !is_removal;
            if (state->miss)
                MissQueue::cancel(*state->miss);
        }
    return 0;
}

void Interposer::forget(const rdma_cm_id* id)
{
    const auto erase = [](IdState& state) {
        if (state.miss)
            MissQueue::cancel(*state.miss);
        delete &state;
    };
    if (when_undisturbed([&] { return find(id); }, erase))
        errors_.withdraw(id);
}

// Waits until no helper is using the id that `find_state` gives, and calls `act` with the lock held.
// False if there is no such id.
template <class Find, class Act>
bool Interposer::when_undisturbed(Find find_state, Act act)
{
    const ErrnoCancelGuard errno_guard;
    for (const timespec pause{0, 50'000};; nanosleep(&pause, nullptr)) {
        const LockGuard held(lock_);
        IdState* state = held ? find_state() : nullptr;
        if (!state)
            return false;
        if (state->deliveries == 0) {
            act(*state);
            return true;
        }
    }
}

// The kernel lets no child use its parent's ids, so their misses are simply dropped.
void Interposer::after_fork_in_child()
{
    for (RoutePort& port : ports_)
        port.after_fork_in_child();
    for (IdState& state : by_id_) {
        state.may_resolve = false;
        state.deliveries = 0;
    }
}

IdState* Interposer::find(const rdma_cm_id* id)
{
    const auto found = by_id_.find(const_cast<rdma_cm_id*>(id));
    return found == by_id_.end() ? nullptr : &*found;
}

IdState* Interposer::find_or_add(rdma_cm_id* id)
{
    IdState* state = find(id);
    if (!state && (state = new (std::nothrow) IdState(id)))
        by_id_.insert(*state);
    return state;
}

void Interposer::set_channel(IdState& state, const rdma_event_channel* channel)
{
    state.channel_link.unlink();
    state.channel = channel;
    if (channel)
        by_channel_.insert(state);
}

} // namespace sacache
