#pragma once

#include "agent/relay/datagram.hpp"

#include <deque>
#include <functional>
#include <map>

namespace sacache::relay {

// What a relay sends, and when. No I/O: all that it sends goes to the whole group, through `send`.
class Publisher {
public:
    using Send = std::function<void(Bytes)>;
    static constexpr std::size_t history_size = 4'096;
    // For one request.
    static constexpr std::size_t max_repeated = 1'024;

    Publisher(Endpoint endpoint, Millis heartbeat, Send send)
        : endpoint_(std::move(endpoint)), heartbeat_(heartbeat), send_(std::move(send))
    {
    }

    // From now on every notice reaches publish(). Zero ends the epoch without starting another.
    void begin_epoch(std::uint64_t epoch, Clocks now);
    void announce_sm_restart(Clocks now);
    void publish(const Notice& notice, Clocks now);
    // Each heartbeat from now on names this generation of published tables. Zero for none.
    void announce_generation(std::uint64_t generation, Clocks now);
    // A listener's request.
    void receive(Bytes bytes, Clocks now);

    // Call after each of the above, and at the time that it returns.
    Millis advance(Clocks now);

    Endpoint& endpoint() { return endpoint_; }
    std::uint64_t epoch() const { return epoch_; }
    Sequence sequence() const { return latest_; }
    std::uint64_t repeated() const { return repeated_; }

private:
    struct HistoryEntry {
        Notice notice;
        Millis repeated_at = -forever;
    };

    HistoryEntry& sent_notice(Sequence number) { return history_[history_.size() - 1 - (latest_ - number)]; }
    bool is_replay(const Datagram& request, Clocks now);
    void send_range(Sequence first, Sequence last, Clocks now);

    Endpoint endpoint_;
    Millis heartbeat_;
    Send send_;
    std::uint64_t epoch_ = 0;
    Stamp sm_restarted_ = 0;
    std::uint64_t generation_ = 0;
    // The history ends with `latest_`. What follows `sent_` is waiting to be sent in a batch.
    std::deque<HistoryEntry> history_;
    Sequence latest_ = 0;
    Sequence sent_ = 0;
    Millis quiet_since_ = 0;
    Millis due_ = -forever;
    std::map<Guid, Stamp> requesters_;
    Millis requesters_pruned_at_ = -forever;
    std::uint64_t repeated_ = 0;
};

} // namespace sacache::relay
