#include "rdmacm/route_port.hpp"

#include "rdmacm/kernel_query.hpp"
#include "umad/port_discovery.hpp"

#include <glob.h>
#include <new>

namespace sacache {
namespace {

// Otherwise an agent that this process started could do nothing.
bool may_open_umad_device()
{
    glob_t devices{};
    const bool found = glob("/dev/infiniband/umad*", GLOB_NOSORT, nullptr, &devices) == 0 &&
                       std::any_of(devices.gl_pathv, devices.gl_pathv + devices.gl_pathc, [](const char* path) {
                           return faccessat(AT_FDCWD, path, R_OK | W_OK, AT_EACCESS) == 0;
                       });
    globfree(&devices);
    return found;
}

} // namespace

RoutePort::RoutePort(Lock& lock, const PortState& state, Mode mode)
    : lock_(lock), guid_(state.guid), resolver_(state, Origin::rdmacm, mode)
{
}

std::unique_ptr<RoutePort> RoutePort::open(Lock& lock, const rdma_cm_id& id, Mode mode)
{
    // The port counts as down until a table says otherwise. RoCE ports and alias GUIDs never get one.
    const Guid guid = source_gid(id).guid();
    std::unique_ptr<RoutePort> port(new (std::nothrow) RoutePort(lock, {.guid = guid}, mode));
    if (!port)
        return nullptr;
    Client& client = port->resolver_.client();
    client.sync(coarse_now());
    if (client.cache() || !may_open_umad_device())
        return port;

    if (const auto state = read_port_state(id.verbs->device->name, id.port_num); state && state->guid == guid)
        port.reset(new (std::nothrow) RoutePort(lock, *state, mode));
    return port;
}

RoutePort::Lookup RoutePort::look_up(const PathQuery& query)
{
    Client& client = resolver_.client();
    const Millis now = coarse_now();
    client.sync(now);
    if (!is_planned(query)) {
        const auto key = cacheable_key(query);
        if (!key)
            return {};
        planned_ = query;
        plan_ = client.plan(*key);
    }

    QueryKey shared = plan_.key;
    shared.fields[QueryKey::guid_word] = load<RecordWords>(&query.record())[QueryKey::guid_word];
    Answer answer;
    const Client::Lookup lookup = client.look_up(plan_, shared, now, forever, answer);
    if (lookup == Client::Lookup::wire)
        return {};
    if (lookup == Client::Lookup::miss || answer.is_spilled())
        return {.miss = cacheable_key(query)};
    client.count_hit();
    return {.hit = load<ibv_path_record>(answer.record.data())};
}

// A job's routes differ only in the peer and its port, so one plan serves them all.
bool RoutePort::is_planned(const PathQuery& query)
{
    ibv_path_record rest = query.record();
    rest.service_id = planned_.record().service_id;
    rest.dgid.global.interface_id = planned_.record().dgid.global.interface_id;
    return resolver_.client().still_holds(plan_) && query.mask() == planned_.mask() &&
           load<RecordWords>(&rest) == load<RecordWords>(&planned_.record()) &&
           plan_.service_ids.contains(PathView(query.record()).service_id());
}

std::optional<QueryKey> RoutePort::cacheable_key(const PathQuery& query)
{
    const PortState& port = resolver_.client().port();
    const QueryKey key = key_of(query, UMAD_METHOD_GET, port.default_route());
    return port.active && key.is_cacheable(port) ? std::optional(key) : std::nullopt;
}

bool RoutePort::submit(const QueryKey& key, int timeout_ms, std::optional<MissQueue>& queue)
{
    if (!queue.emplace(lock_, resolver_).submit(submission_for(key, timeout_ms), nullptr))
        return false;
    caller_queues_.push_back(*queue);
    return true;
}

bool RoutePort::submit(const QueryKey& key, IdState& state, HelperThread::Body step)
{
    MissQueue* queue = helper_queue();
    Miss* miss = queue ? queue->submit(submission_for(key, state.timeout_ms), &state) : nullptr;
    if (!miss)
        return false;
    if (!queue->helper.start(step, queue)) {
        MissQueue::cancel(*miss);
        return false;
    }
    queue->started_by = pthread_self();
    return true;
}

void RoutePort::count_passed(const PathQuery& query, bool has_missed)
{
    const SaPacket mad = query.request(UMAD_METHOD_GET);
    resolver_.count_passed({.mad = MadView(mad),
                            .route = resolver_.client().port().default_route(),
                            .flags = has_missed ? unsigned{LogEntry::given_back} : 0});
}

void RoutePort::after_fork_in_child()
{
    for (MissQueue& queue : caller_queues_)
        queue.after_fork_in_child();
    caller_queues_.clear();
    for (MissQueue& queue : helper_queues_)
        queue.after_fork_in_child();
    resolver_.reset_after_fork();
}

Submission RoutePort::submission_for(const QueryKey& key, int timeout_ms)
{
    // The kernel gives each try a tenth of the timeout, and makes eleven.
    const Millis each_try = std::max(timeout_ms / 10, 1);
    return {.mad = key.request(),
            .address = resolver_.client().port().address_of_sa(key.route()).value_or(ib_mad_addr_t{}),
            .timeout = each_try,
            .budget = timeout_ms + each_try};
}

// The kernel lets a thread use a channel only with the very credentials that opened it, and each thread gets its own
// at a setuid(). So a helper serves only the thread that started it, and ends when it has no miss left.
MissQueue* RoutePort::helper_queue()
{
    helper_queues_.remove_and_dispose_if([](const MissQueue& queue) { return !queue.helper.is_running(); },
                                         [](MissQueue* queue) {
                                             // It took the lock for the last time to dismiss itself.
                                             if (queue->started_by)
                                                 queue->helper.join();
                                             delete queue;
                                         });
    for (MissQueue& queue : helper_queues_)
        if (queue.started_by == pthread_self())
            return &queue;
    auto* queue = new (std::nothrow) MissQueue(lock_, resolver_);
    if (queue)
        helper_queues_.push_back(*queue);
    return queue;
}

} // namespace sacache
