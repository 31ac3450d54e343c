#pragma once

#include "agent/relay/datagram.hpp"

#include <map>
#include <set>

namespace sacache::relay {

// A listener's state for each relay, and what follows for its cache. No I/O.
//
// The cache is trusted while some relay *covers* it: the listener has had every notice of that relay since a time
// at which the cache was known to be right. A relay that is new, or has left a gap that could not be filled, comes to
// cover the cache by overlapping with something else that does. Only when nothing does is the cache flushed.
class Listener {
public:
    class Effects {
    public:
        virtual void notice(const Notice& notice) = 0;
        virtual void flush() = 0;
        virtual void sm_restarted() = 0;
        // False: subscribe at the SA, and distrust what was cached before.
        virtual void set_relayed(bool relayed) = 0;
        virtual void send_to(Guid relay, Bytes request) = 0;
        // The cache needs no relay just now: it is empty, or the agent's own subscription is live.
        virtual bool is_self_sufficient() = 0;
        // A random span of at most that length.
        virtual Millis jitter(Millis longest) = 0;

    protected:
        ~Effects() = default;
    };

    struct Counts {
        std::uint64_t notices = 0;
        std::uint64_t gaps = 0;
        std::uint64_t recovered = 0;
        std::uint64_t flushes = 0;
        std::uint64_t fallbacks = 0;
    };

    static constexpr int max_missed_heartbeats = 5;
    static constexpr std::size_t max_relays = 64;
    // Beyond this, a flush is cheaper than a recovery.
    static constexpr Sequence max_gap = 1'024;

    // With nothing cached it waits for a relay, expected every `heartbeat`, before it subscribes.
    Listener(Endpoint endpoint, Effects& effects, Millis heartbeat, Millis fallback_jitter, Clocks now);

    // Returns the sender if the datagram is its newest, so that its address is current.
    std::optional<Guid> receive(Bytes bytes, Clocks now);
    // Call after each receive(), and at the time that it returns.
    Millis advance(Clocks now);

    Endpoint& endpoint() { return endpoint_; }
    bool is_relayed() const { return relayed_; }
    std::vector<Guid> relays_heard() const;
    // Of the subscribed relay that was heard last.
    Sequence sequence() const { return sequence_; }
    // The newest generation of published tables that a subscribed relay announces. Zero if none does.
    std::uint64_t generation() const;
    const Counts& counts() const { return counts_; }

private:
    struct Gap {
        Sequence last;
        Millis ask_at;
        Millis give_up_at;
    };
    struct Stream {
        Stamp stamp = 0;
        Stamp sm_restarted = 0;
        Millis heard_at = 0;
        Millis heartbeat = 0;
        // Of the last heartbeat, and when that was heard.
        std::uint64_t generation = 0;
        Millis generation_at = 0;
        // Zero if the relay is silent or not subscribed. The rest is about this epoch.
        std::uint64_t epoch = 0;
        // Every notice from this time on has been applied, or is in the gap.
        Millis complete_since = 0;
        bool covers = false;
        // All before `next` have been applied, and so have those in `ahead`.
        Sequence next = 1;
        Sequence latest = 0;
        std::set<Sequence> ahead;
        std::optional<Gap> gap;

        Millis silent_at() const { return heard_at + max_missed_heartbeats * heartbeat; }
        void begin(Millis since);
    };

    bool apply(Stream& stream, const Datagram& update);
    void recover_gap(Guid relay, Stream& stream, Clocks now);
    void choose_source(Millis now);
    void set_relayed(bool relayed);

    Endpoint endpoint_;
    Effects& effects_;
    Millis fallback_jitter_;
    std::map<Guid, Stream> streams_;
    bool relayed_ = false;
    // No notice from before this time has been missed.
    Millis valid_until_ = -forever;
    // When the last relay counts as silent, and the share of the jitter that has been drawn for that.
    Millis all_silent_at_;
    std::optional<Millis> fallback_delay_;
    Sequence sequence_ = 0;
    Counts counts_;
};

} // namespace sacache::relay
