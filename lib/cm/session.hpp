#pragma once

#include "base/helper_thread.hpp"
#include "base/wakeup_fd.hpp"
#include "client/agent_link.hpp"
#include "proto/cm_messages.hpp"

#include <boost/intrusive/list.hpp>
#include <boost/intrusive/set.hpp>
#include <sacache/plugin.h>

namespace sacache::cm {

class Locked {
public:
    explicit Locked(pthread_mutex_t& mutex) : mutex_(mutex) { pthread_mutex_lock(&mutex_); }
    Locked(const Locked&) = delete;
    Locked& operator=(const Locked&) = delete;
    ~Locked() { pthread_mutex_unlock(&mutex_); }

private:
    pthread_mutex_t& mutex_;
};

// One process's share of one port's CM class: its connection to the agent, and the thread that reads it.
// The switch calls in with the port's lock held, so the switch is never called with our mutex held, and the mutex is
// released while we wait for the agent.
class Session {
public:
    // `agent_id` is that of a registration that a parent process has made, or negative.
    Session(sacache_switch& port, int agent_id) : port_(port), agent_id_(agent_id) {}
    Session(const Session&) = delete;
    Session& operator=(const Session&) = delete;
    ~Session();

    // The first and the last of these wait for the agent. The two between are called with the port's lock held.
    void prepare_registration();
    // From now on the program's MAD agent of that id gets this process's MADs.
    CmResult take_registration(int agent_id);
    void unregistered(int agent_id);
    void finish_unregistration();
    int agent_id() const { return agent_id_; }

    // A handle, or a negative errno.
    int listen(const CmPattern& pattern);
    CmResult unlisten(int handle);
    // False if there is no registration of ours, or no memory.
    bool send(const sacache_mad& mad);

    // In the child of a fork, so that the parent's listens end with the parent. Nothing else may be called after it.
    void close_descriptors();

private:
    struct Listen : boost::intrusive::list_base_hook<> {
        CmListen listen;
    };
    struct Queued : boost::intrusive::list_base_hook<> {
        CmDelivery delivery;
    };
    // No CM message is a response. So the kernel repeats a send that has a timeout, and then returns it; and so do we.
    struct Timed : boost::intrusive::set_base_hook<> {
        ib_user_mad_t header;
        umad_hdr mad_header;
        std::optional<CmMad> mad;
        std::uint32_t retries_left = 0;
        Millis due = 0;

        friend bool operator<(const Timed& a, const Timed& b) { return a.due < b.due; }
    };
    using Queue = boost::intrusive::list<Queued>;
    using Timers = boost::intrusive::multiset<Timed>;

    bool start_thread();
    AgentLink::Reach connect();
    void pause(short events, Millis deadline);
    CmResult join();
    bool rejoin();
    void repeat_listens();
    void leave();
    CmResult ask(MessageType type, Bytes body);
    void receive();
    void transmit(const CmDelivery& delivery);
    void send_unsent();
    void step();
    Millis run_timers(Timers& expired);

    sacache_switch& port_;
    pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
    std::atomic<int> agent_id_;
    AgentLink link_;
    std::uint64_t last_request_ = 0;
    std::optional<CmResult> reply_;
    std::optional<CmResult> prepared_;
    bool must_leave_ = false;
    Millis rejoin_at_ = 0;
    int last_handle_ = 0;
    boost::intrusive::list<Listen> listens_;
    Queue arrived_;
    Queue unsent_;
    Timers timers_;
    WakeupFd wakeup_;
    HelperThread thread_;
};

} // namespace sacache::cm
