#pragma once

#include "api/request.hpp"

namespace sacache {

// Asks the SA directly, for when the agent cannot or may not. It never waits: its owner polls what plan() says, and
// calls pump(). The port is opened only for the first request, since on ibsim it takes the replies from the program's.
class Wire {
public:
    class Listener {
    public:
        virtual void ended(Request& request, const Reply& reply) = 0;

    protected:
        ~Listener() = default;
    };

    Wire(const PortState& port, Listener& listener) : port_(port), listener_(listener) {}
    Wire(const Wire&) = delete;
    Wire& operator=(const Wire&) = delete;
    ~Wire();

    void add(Request& request);
    void pump();
    Forwarder::Plan plan() const;
    bool is_idle() const { return unsent_.empty() && sent_.empty(); }

    // These two forget the requests.
    void clear();
    void after_fork_in_child();
    // ibsim frees its queues at exit.
    void keep_off_simulator() { exiting_ = true; }

private:
    int prepare();
    int open();
    int send(Request& request);
    bool receive_one();
    void end_overdue(RequestQueue& queue, Millis now);

    PortState port_;
    Listener& listener_;
    RequestQueue unsent_;
    RequestQueue sent_;
    int fd_ = -1;
    FileId file_;
    int agent_ = -1;
    std::uint32_t next_tid_ = 1;
    bool simulated_ = false;
    bool exiting_ = false;
    // The SM may have moved, so the port's state is to be read again.
    bool in_doubt_ = true;
    // A response may still come.
    bool left_unanswered_ = false;
};

} // namespace sacache
