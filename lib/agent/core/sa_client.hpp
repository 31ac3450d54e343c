#pragma once

#include "agent/core/device.hpp"

#include <deque>
#include <unordered_map>

namespace sacache {

struct SaRequest {
    // Its TID is ours to choose.
    SaPacket mad{};
    Route route;
    // Before it is sent again; this doubles each time.
    Millis timeout = 1'000;
    // For all tries, and for waiting in the queue.
    Millis budget = 7'000;
    // Lanes take turns, so that one client's flood delays no other. The agent's own requests share lane 0.
    std::uint64_t lane = 0;
    bool retry_when_busy = true;
    // For a request that must not take effect twice.
    bool send_only_once = false;
};

struct SaReply {
    enum class Outcome {
        answered,
        // The SA may have acted on it all the same, if it was sent.
        timed_out,
        // The port is down, or has lost the P_Key.
        unsendable,
    };

    std::uint64_t ticket = 0;
    Outcome outcome = Outcome::timed_out;
    // These two are only for `answered`. The MAD has at least sa_header_size bytes, and lasts for the callback.
    MadView mad{Bytes{}};
    ib_mad_addr_t from{};
    // When it was first sent, on the coarse clock, and how often.
    Millis asked_at = 0;
    unsigned times_sent = 0;

    bool is_answered() const { return outcome == Outcome::answered; }
    bool succeeded() const { return is_answered() && mad.status() == 0; }
};

// How long the SA takes to answer.
struct LatencyHistogram {
    static constexpr std::array bounds_s{0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5};
    // The last is for what exceeds every bound.
    std::array<std::uint64_t, bounds_s.size() + 1> counts{};
    double sum_s = 0;

    void add(double seconds);
};

// Asks the SA on one port. It bounds what is outstanding, and backs off when the SA is busy or silent.
// The timers are its own, because ibsim has none.
class SaClient {
public:
    using Ticket = std::uint64_t;
    using Done = std::function<void(const SaReply&)>;

    // Follows `port`, which must outlive it. Throws std::runtime_error.
    SaClient(EventLoop& loop, Device& device, const PortState& port, std::uint32_t max_outstanding);

    // `done` is called once, unless the ticket is cancelled, and never from within this call.
    Ticket ask(const SaRequest& request, Done done);
    // These three ignore a ticket that has ended.
    void cancel(Ticket ticket);
    void extend(Ticket ticket, Millis deadline);
    bool was_sent(Ticket ticket) const;

    void set_max_outstanding(std::uint32_t most);
    bool is_idle() const { return transactions_.empty(); }
    std::uint64_t mads_sent() const { return mads_sent_; }
    const LatencyHistogram& latency() const { return latency_; }

private:
    struct Transaction {
        enum class State { queued, outstanding, resting, unsendable };

        Transaction(SaClient& client, Ticket ticket, const SaRequest& asked, Done when_done);

        SaRequest request;
        Done done;
        Millis deadline;
        State state = State::queued;
        SaReply reply;
        // Each try has its own, and a late answer to any of them counts.
        std::vector<std::uint32_t> tids;
        double sent_at_s = 0;
        Timer timer;
    };

    void enqueue(Ticket ticket, Transaction& transaction);
    void send_queued();
    void transmit(Ticket ticket, Transaction& transaction);
    void timer_expired(Ticket ticket);
    void received(const ib_user_mad_t& header, MadView mad);
    void rest(Transaction& transaction, Millis span);
    void leave_window(Transaction& transaction);
    void finish(Ticket ticket);

    EventLoop& loop_;
    Device& device_;
    const PortState& port_;
    int agent_;
    std::unordered_map<Ticket, Transaction> transactions_;
    std::unordered_map<std::uint32_t, Ticket> by_tid_;
    std::map<std::uint64_t, std::deque<Ticket>> lanes_;
    std::uint64_t last_lane_ = 0;
    Ticket next_ticket_ = 1;
    std::uint32_t next_tid_;

    std::uint32_t max_outstanding_;
    // Halved when the SA is busy or silent, and raised by one for each answer.
    std::uint32_t window_;
    std::uint32_t outstanding_ = 0;
    Millis busy_pause_ = 0;
    Timer pause_;

    std::uint64_t mads_sent_ = 0;
    LatencyHistogram latency_;
};

} // namespace sacache
