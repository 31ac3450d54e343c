#pragma once

#include "rdmacm/miss_queue.hpp"

namespace sacache {

// The routes that start at one local port. It lives as long as the process, and the interposer's lock covers it.
class RoutePort : public ListHook {
public:
    // For the port that `id` is bound to. Call it without the lock. Null if memory is short.
    static std::unique_ptr<RoutePort> open(Lock& lock, const rdma_cm_id& id, Mode mode);

    Guid guid() const { return guid_; }

    struct Lookup {
        std::optional<ibv_path_record> hit;
        // Set if the agent is to be asked. With neither, the kernel is.
        std::optional<QueryKey> miss;
    };
    Lookup look_up(const PathQuery& query);

    // For a synchronous id, whose caller waits in `queue`. False if the kernel is to be asked.
    bool submit(const QueryKey& key, int timeout_ms, std::optional<MissQueue>& queue);
    // For an asynchronous id. A helper thread calls `step` with its MissQueue until that is empty.
    bool submit(const QueryKey& key, IdState& state, HelperThread::Body step);
    // The kernel is to be asked.
    void count_passed(const PathQuery& query, bool has_missed);

    void after_fork_in_child();

private:
    RoutePort(Lock& lock, const PortState& state, Mode mode);

    bool is_planned(const PathQuery& query);
    std::optional<QueryKey> cacheable_key(const PathQuery& query);
    Submission submission_for(const QueryKey& key, int timeout_ms);
    MissQueue* helper_queue();

    Lock& lock_;
    const Guid guid_;
    Resolver resolver_;
    PathQuery planned_;
    Client::Plan plan_;
    ListOf<MissQueue> caller_queues_;
    // These are ours to destroy.
    ListOf<MissQueue> helper_queues_;
};

} // namespace sacache
