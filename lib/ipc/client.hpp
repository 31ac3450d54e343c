#pragma once

#include "ipc/agent_link.hpp"
#include "table/cache.hpp"

namespace sacache {

// SACACHE_MODE. Anything but `refresh` and `off`, in either case, is `cached`.
Mode mode_from_environment();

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
    const Decision& decide(const QueryKey& key) { return policy_.decide(key); }

    // `key` is cacheable on port(). `max_age` can only tighten the policy. The caller counts the hit.
    [[gnu::always_inline]] Lookup look_up(const QueryKey& key, Millis now, Millis max_age, Answer& answer)
    {
        if (!live_) [[unlikely]]
            return Lookup::miss;
        const Decision& decision = policy_.decide(key);
        if (decision.uses_wire()) [[unlikely]]
            return Lookup::wire;
        return decision.mode == Mode::cached && mode_ == Mode::cached && now < cache_.audit_due() &&
                       cache_.find(key, now - std::min(max_age, decision.max_age), answer)
                   ? Lookup::hit
                   : Lookup::miss;
    }

    void count_hit() { poke(counters_->hits, counters_->hits + 1); }
    void count_passed() { poke(counters_->passed, counters_->passed + 1); }

    // Connects and says hello, unless that is done already or has failed a moment ago.
    AgentLink::Reach reach_agent(bool may_start);
    // The next reach_agent() and sync() look again at once.
    void retry_now() { next_connect_ = next_sync_ = 0; }
    // Hangs up, and does not call again for that long.
    void hang_up(Millis pause);
    AgentLink& link() { return link_; }
    const RunDirectory& directory() const { return directory_; }
    bool agent_is_starting() const;

    // The connection and the counters stay the parent's.
    void after_fork_in_child();

private:
    [[gnu::cold]] void resync(Millis now);
    bool say_hello();

    bool live_ = false;
    Mode mode_;
    Counters* counters_ = &unshared_counters_;
    CallerPolicy policy_;
    PortState port_;
    Cache cache_;

    Millis next_sync_ = 0;
    Millis next_connect_ = 0;
    Caller caller_;
    Counters unshared_counters_{};
    Mapping counters_page_;
    AgentLink link_;
    RunDirectory directory_;
};

} // namespace sacache
