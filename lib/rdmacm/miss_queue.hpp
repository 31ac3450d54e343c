#pragma once

#include "base/helper_thread.hpp"
#include "base/lock.hpp"
#include "base/wakeup_fd.hpp"
#include "client/resolver.hpp"
#include "rdmacm/id_state.hpp"

#include <boost/intrusive/list.hpp>
#include <memory>

namespace sacache {

using ListHook = boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;
template <class T>
using ListOf = boost::intrusive::list<T, boost::intrusive::constant_time_size<false>>;

// How a lookup has ended. With neither a path nor an error, the kernel is to ask the SA.
struct RouteResult {
    std::optional<ibv_path_record> path;
    // The errno that the kernel would have reported.
    int error = 0;
};

class MissQueue;

// A route that the agent has to find. Its queue owns it.
class Miss final : public Request, public ListHook {
public:
    // `state` is null for a synchronous id.
    Miss(MissQueue& queue, IdState* state);
    ~Miss();

    MissQueue& queue() const { return queue_; }

private:
    friend class MissQueue;

    void use_wire() override;
    void on_end(const SaReply& reply) override;

    MissQueue& queue_;
    IdState* state_;
    RouteResult result_;
};

// The misses that one thread waits for on one port. Each such thread pumps the port's forwarder, and wakes the others
// when their misses end. The interposer's lock covers all but next().
class MissQueue : public ListHook {
public:
    struct Ended {
        // If there is one, its `deliveries` has been raised.
        IdState* state = nullptr;
        int timeout_ms = 0;
        RouteResult result;
    };

    MissQueue(Lock& lock, Resolver& resolver) : lock_(lock), resolver_(resolver) {}

    // Null if no agent takes it.
    Miss* submit(const Submission& submission, IdState* state);
    static void cancel(Miss& miss);
    void wake();
    void after_fork_in_child();

    // Waits for a miss to end. Empty, with the helper dismissed, once there is none left.
    std::optional<Ended> next();

    // The thread that waits for the misses of asynchronous ids, and the program's thread that started it.
    HelperThread helper;
    std::optional<pthread_t> started_by;

private:
    friend class Miss;

    void end(Miss& miss);
    std::optional<Ended> take_ended();

    Lock& lock_;
    Resolver& resolver_;
    ListOf<Miss> pending_;
    ListOf<Miss> ended_;
    WakeupFd wakeup_;
    bool is_polling_ = false;
};

} // namespace sacache
