#pragma once

#include "agent/core/cause.hpp"
#include "agent/core/device.hpp"
#include "umad/sa_sender.hpp"

#include <chrono>
#include <list>
#include <nlohmann/json_fwd.hpp>

namespace sacache {

// How long the SA takes to answer.
struct LatencyHistogram {
    static constexpr std::array bounds_s{0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5};
    // The last is for what exceeds every bound.
    std::array<std::uint64_t, bounds_s.size() + 1> counts{};
    double sum_s = 0;

    void add(double seconds);
};

// How the SA has treated the agent's requests.
struct SaOutcomes {
    // Of any status, BUSY too.
    std::uint64_t responses = 0;
    // Requests that were sent, and ended with no response.
    std::uint64_t timeouts = 0;
    // Answered with another status than success or "no such record", or impossible to send.
    std::uint64_t errors = 0;
    // Timeouts since the last response.
    std::uint64_t timeouts_in_a_row = 0;
    // On the event loop's clock. Empty before the first response.
    std::optional<Millis> answered_at;
    // Of the first and the last of those timeouts.
    Millis first_timeout_at = 0;
    Millis last_timeout_at = 0;
};

// Ties one port's SaEngine to its device and to the event loop. Requests are made through SaCall and SaCalls.
class SaClient {
public:
    class Listener {
    public:
        // For each try that has left, and each answer to a Report.
        virtual void sent(const SaRequest& request, const Cause& cause) = 0;
        // `latency` is that of the last try.
        virtual void ended(const SaRequest& request, const Cause& cause, const SaReply& reply, Nanos latency) = 0;

    protected:
        ~Listener() = default;
    };

    // Follows `port`, which must outlive it. Throws std::runtime_error.
    SaClient(EventLoop& loop, Device& device, const PortState& port, std::uint32_t max_outstanding);

    void set_listener(Listener* listener) { listener_ = listener; }
    void set_max_outstanding(std::uint32_t count);
    // Answers a MAD that the SA has sent us.
    void respond(const ib_user_mad_t& request, const SaPacket& response);
    bool is_idle() const { return engine_.is_idle(); }
    std::uint64_t mads_sent() const { return mads_sent_; }
    const LatencyHistogram& latency() const { return latency_; }
    const SaOutcomes& outcomes() const { return outcomes_; }
    // Adds fields to the port's object in `sacache status`.
    void describe(nlohmann::json& port) const;

private:
    friend class SaCall;

    int transmit(const SaRequest& request, Millis timeout, const Cause& cause);
    void count(const SaReply& reply);
    void schedule() { timer_.start_at(engine_.next_due()); }

    EventLoop& loop_;
    Device& device_;
    const PortState& port_;
    SaSender sender_;
    SaEngine engine_;
    Timer timer_;
    std::uint64_t mads_sent_ = 0;
    LatencyHistogram latency_;
    SaOutcomes outcomes_;
    Listener* listener_ = nullptr;
};

// Owns one request to the SA, as a Timer owns its start: destroying it cancels the request.
class SaCall final : public SaTransaction {
public:
    using Done = std::function<void(const SaReply&)>;
    // Asked just before each try for its deadline, on the precise clock. Zero ends the request with -ECANCELED.
    // A try that misses its deadline goes out as a Get.
    using SendBy = std::function<Millis()>;

    explicit SaCall(SaClient& client, Reason reason = Reason::other) : client_(client), cause_{reason} {}
    ~SaCall() { cancel(); }

    // For `sacache report`. It holds for later starts too.
    void set_cause(const Cause& cause) { cause_ = cause; }

    // It replaces an earlier start. `done` is never called from within this call, and may destroy this object.
    void start(const SaRequest& request, Done done, SendBy send_by = nullptr);
    // See SaEngine::add_waiter().
    void add_waiter(Millis deadline, Millis timeout);
    void cancel();

private:
    int transmit(const SaRequest& request, Millis timeout) override;
    void on_reply(SaReply reply) override;

    SaClient& client_;
    Cause cause_;
    Done done_;
    SendBy send_by_;
    Millis asked_at_ = 0;
    std::chrono::steady_clock::time_point sent_at_;
};

// Owns any number of requests. Each has left the set when its `done` is called.
class SaCalls {
public:
    explicit SaCalls(SaClient& client, Reason reason = Reason::other) : client_(client), reason_(reason) {}

    void start(const SaRequest& request, SaCall::Done done, SaCall::SendBy send_by = nullptr,
               const std::optional<Cause>& cause = {});
    void cancel() { calls_.clear(); }
    std::size_t size() const { return calls_.size(); }
    bool empty() const { return calls_.empty(); }

private:
    SaClient& client_;
    Reason reason_;
    std::list<SaCall> calls_;
};

// Why a request brought no records.
std::string failure_of(const SaReply& reply);

} // namespace sacache
