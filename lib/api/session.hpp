#pragma once

#include "api/events.hpp"
#include "api/request.hpp"
#include "api/watches.hpp"
#include "base/fork_safe.hpp"
#include "base/helper_thread.hpp"
#include "client/repeated_path.hpp"
#include "mad/record_shape.hpp"
#include "umad/sa_wire.hpp"

namespace sacache {

// What a struct sacache_port is. Hits are read in the caller's thread. One helper thread, which starts with the first
// miss, waits for the agent and the wire.
class alignas(64) Session final : public ForkSafe, public Resolver {
public:
    Session(const PortState& port, Origin origin, Mode mode);
    // Ends every request with ECANCELED, and waits for the visits to end.
    ~Session() override;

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

    Guid guid() const { return guid_; }
    Origin origin() const { return origin_; }

    // The rest needs the lock.
    KeyMaker& keys() { return keys_; }
    // What the last cacheable path query has in common with one that differs only in its destination.
    struct LastQuery {
        std::uint64_t mask = 0;
        RecordShape shape;
        Client::Plan plan;
    };
    LastQuery& last_query() { return last_query_; }
    // The last query that was a hit.
    struct LastHit {
        // All of it but the path.
        BytePattern<0, offsetof(sacache_query, mode)> envelope;
        RepeatedPath path;
    };
    LastHit& last_hit() { return last_hit_; }
    Events& events() { return events_; }
    Watches& watches() { return watches_; }

    SaWire& wire() { return wire_; }

    std::uint64_t hits() const { return hits_; }
    void count_hits(std::size_t count)
    {
        hits_ += count;
        client().count_hits(count);
    }

    // Zero if the request is under way, or has ended already. Otherwise a negative errno, and it never ends.
    int start(ApiRequest& request, Way way);
    // False if there is no thread to be had.
    bool start_helper();
    void wake_helper();

private:
    void told(const Message& message) override;
    void after_fork_in_child() override;
    void submit_waiting();
    void cancel_all();
    void help();

    std::uint64_t hits_ = 0;
    LastHit last_hit_;
    LastQuery last_query_;
    KeyMaker keys_;
    SaWire wire_;
    Events events_;
    Watches watches_{*this};
    SortedBy<ApiRequest, &ApiRequest::session_link, &ApiRequest::due> requests_;
    SortedBy<ApiRequest, &ApiRequest::waiting_link, &ApiRequest::due> waiting_;

    const Guid guid_;
    const Origin origin_;
    HelperThread helper_;
    bool helper_rests_ = false;
    WakeupFd helper_wakeup_;
    std::atomic<bool> closing_{false};
    std::atomic<unsigned> visits_{0};
};

} // namespace sacache
