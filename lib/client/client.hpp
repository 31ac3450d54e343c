#pragma once

#include "client/agent_link.hpp"
#include "proto/request_log.hpp"
#include "table/cache.hpp"
#include "umad/sa_engine.hpp"

namespace sacache {

// SACACHE_MODE. Anything but `refresh`, `off` and `observe`, in either case, is `cached`.
Mode mode_from_environment();

// An SA request that a front end sends itself, or leaves to the kernel. The fields are those of a LogEntry.
struct WireRequest {
    MadView mad;
    Route route;
    std::uint64_t transaction = 0;
    unsigned flags = 0;
    Millis max_age = forever;
};

// One user of one port's cache: its view of the table, its connection to the agent, and its counters.
// Its owner serialises the calls. It is large, and refers to itself, so it stays where it was made.
class Client {
public:
    enum class Lookup {
        hit,
        // Ask the agent.
        miss,
        // The policy keeps this query out of the cache.
        wire,
        // Only in a plan: as `hit`, and each hit is logged.
        traced_hit,
    };

    // `port` serves until the agent publishes a newer state. `mode` can only tighten the policy.
    Client(const PortState& port, Origin origin, Mode mode);
    Client(const Client&) = delete;
    Client& operator=(const Client&) = delete;

    // Call first for each request, with the coarse time. It makes no system call while the table stays as it is.
    [[gnu::always_inline]] void sync(Millis now)
    {
        if (!live_ || cache_.is_outdated() || !cache_.is_live(now)) [[unlikely]]
            resync(now);
    }

    const PortState& port() const { return port_; }
    Mode mode() const { return mode_; }
    // Null while no agent keeps the table alive.
    const Cache* cache() const { return live_ ? &cache_ : nullptr; }
    // Needs cache().
    Decision decide(const QueryKey& key) const { return policy_.decide(key); }

    // All that a lookup works out before it looks at the destination. It serves every key of one shape.
    struct Plan {
        // `hit` if the cache may be tried.
        Lookup at_best = Lookup::miss;
        Millis max_age = 0;
        Cache::Prepared prepared;
        std::uint64_t view = 0;
        // What to look up in place of the key as asked, and the ServiceIDs for which all of this is the same.
        QueryKey key;
        ValueRange service_ids;
        // What `key` has lost. Only with `traced_hit`.
        QosFields asked_qos;
    };
    // `key` is cacheable on port().
    Plan plan(const QueryKey& key) const;
    // False once sync() has seen the port, the policy or the table change.
    bool still_holds(const Plan& plan) const { return plan.view == view_; }

    // The same for the plan's view alone.
    bool still_holds(std::uint64_t view) const { return view == view_; }
    // Needs a plan that still holds, and that may hit.
    const Cache& planned_cache() const { return cache_; }

    // Harmless with any plan, even one that no longer holds.
    [[gnu::always_inline]] void prefetch(const Plan& plan, const QueryKey& key) const
    {
        cache_.prefetch(plan.prepared, key);
    }

    // `key` is the plan's, with any destination. `max_age` can only tighten the policy. The caller counts the hit.
    [[gnu::always_inline]] Lookup look_up(const Plan& plan, const QueryKey& key, Millis now, Millis max_age,
                                          Answer& answer) const
    {
        if (plan.at_best != Lookup::hit) [[unlikely]] {
            if (plan.at_best != Lookup::traced_hit)
                return plan.at_best;
            // A copy, so that the caller's answer can stay in registers.
            Answer traced{};
            const Lookup lookup = look_up_traced(plan, key, now, max_age, traced);
            answer = traced;
            return lookup;
        }
        return find(plan, key, now, max_age, answer) ? Lookup::hit : Lookup::miss;
    }

    // The same, for a caller that keeps no plan.
    Lookup look_up(const QueryKey& key, Millis now, Millis max_age, Answer& answer) const
    {
        const Plan planned = plan(key);
        return look_up(planned, planned.key, now, max_age, answer);
    }

    [[gnu::always_inline]] void count_hits(std::size_t count)
    {
        store_relaxed(counters_->hits, counters_->hits + count);
    }
    [[gnu::always_inline]] void count_hit() { count_hits(1); }
    // Counts a request as passed, and tells the agent of it and of its end.
    void log_sent(const WireRequest& request);
    void log_ended(std::uint64_t transaction, const SaReply& reply);

    // Connects and says hello, unless that is done already or has failed a moment ago.
    AgentLink::Reach reach_agent(bool may_start);
    // The next reach_agent() and sync() look again at once.
    void retry_now() { next_connect_ = next_sync_ = 0; }
    // Hangs up, and does not call again for that long.
    void hang_up(Millis pause);
    // Changes with each new connection.
    std::uint32_t connection_number() const { return connection_number_; }
    AgentLink& link() { return link_; }
    const RunDirectory& directory() const { return directory_; }
    bool agent_is_starting() const;

    // The connection and the counters stay the parent's.
    void after_fork_in_child();

private:
    [[gnu::cold]] void resync(Millis now);
    bool say_hello();
    [[gnu::always_inline]] bool find(const Plan& plan, const QueryKey& key, Millis now, Millis max_age,
                                     Answer& answer) const
    {
        return cache_.find(plan.prepared, key, now - std::min(max_age, plan.max_age), answer) &&
               !cache_.is_audit_due(plan.prepared, answer, now);
    }
    [[gnu::cold]] Lookup look_up_traced(const Plan& plan, const QueryKey& key, Millis now, Millis max_age,
                                        Answer& answer) const;
    void append(const LogEntry& entry) const;
    void remind_agent();

    bool live_ = false;
    Mode mode_;
    Counters* counters_ = &unshared_counters_;
    // Counts what outdates a plan.
    std::uint64_t view_ = 1;
    CallerPolicy policy_;
    PortState port_;
    MappedCache<Mapping> cache_;

    Millis next_sync_ = 0;
    Millis next_connect_ = 0;
    std::uint32_t connection_number_ = 0;
    Caller caller_;
    Counters unshared_counters_{};
    Mapping counters_page_;
    // In that page, if there is one.
    RequestLog* log_ = nullptr;
    mutable std::uint64_t entries_logged_ = 0;
    std::uint64_t reminded_at_ = 0;
    AgentLink link_;
    RunDirectory directory_;
};

} // namespace sacache
