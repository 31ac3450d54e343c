#pragma once

#include "api/events.hpp"
#include "api/watches.hpp"
#include "api/wire.hpp"
#include "base/helper_thread.hpp"
#include "base/lock.hpp"
#include "mad/record_shape.hpp"

namespace sacache {

// What a struct sacache_port is. Hits are read in the caller's thread. Whatever has to be waited for is carried by one
// helper thread, which starts with the first miss.
class alignas(64) Session final : Forwarder::Listener, Wire::Listener {
public:
    Session(const PortState& port, Origin origin, Mode mode);
    // Ends every request with ECANCELED, and waits for the visits to end.
    ~Session();

    static Session& of(sacache_port* port) { return *reinterpret_cast<Session*>(port); }
    sacache_port* handle() { return reinterpret_cast<sacache_port*>(this); }

    // Keeps the session alive through a call that blocks.
    class Visit {
    public:
        explicit Visit(Session& session) : session_(session) { ++session_.visits_; }
        Visit(const Visit&) = delete;
        Visit& operator=(const Visit&) = delete;
        ~Visit() { --session_.visits_; }

    private:
        Session& session_;
    };
    bool is_closing() const { return closing_; }

    // Who says hello on a connection of its own.
    const Hello& hello() const { return hello_; }
    Lock& lock() { return lock_; }

    // The rest needs the lock.
    Client& client() { return client_; }
    KeyMaker& keys() { return keys_; }
    // What the last cacheable path query has in common with one that differs only in its destination.
    struct LastQuery {
        std::uint64_t mask = 0;
        RecordShape shape;
        Client::Plan plan;
    };
    LastQuery& last_query() { return last_query_; }
    Events& events() { return events_; }
    Watches& watches() { return watches_; }

    struct Counts {
        std::uint64_t hits = 0;
        std::uint64_t forwarded = 0;
        std::uint64_t passed = 0;
    };
    const Counts& counts() const { return counts_; }
    void count_hit()
    {
        ++counts_.hits;
        client_.count_hit();
    }

    // Zero if the request is under way, or has ended already. Otherwise a negative errno, and it never ends.
    int start(Request& request, Request::Way way);
    // For a request that ends in its own redirect().
    void ended(Request& request, const Reply& reply) override;
    // False if there is no thread to be had.
    bool start_helper();
    void wake_helper();

    void after_fork_in_child();
    void keep_off_simulator() { wire_.keep_off_simulator(); }

private:
    void answered(Forwarded& request, const Message& reply) override;
    void abandoned(Forwarded& request, bool sent) override;
    void timed_out(Forwarded& request) override;
    void told(const Message& message) override;

    void send(Request& request, Request::Way way);
    void forward(Request& request);
    void forward_waiting();
    void cancel_all();
    void help();

    Lock lock_;
    Counts counts_;
    LastQuery last_query_;
    KeyMaker keys_;
    Client client_;
    Forwarder forwarder_;
    Wire wire_;
    Events events_;
    Watches watches_{*this};
    RequestsByDue<&Request::session_link> requests_;
    // For room at the agent.
    RequestQueue waiting_;
    std::size_t at_agent_ = 0;

    Hello hello_;
    HelperThread helper_;
    bool helper_rests_ = false;
    WakeupFd helper_wakeup_;
    std::atomic<bool> closing_{false};
    std::atomic<unsigned> visits_{0};

    friend class Sessions;
    Session* next_ = nullptr;
    bool locked_for_fork_ = false;
};

} // namespace sacache
