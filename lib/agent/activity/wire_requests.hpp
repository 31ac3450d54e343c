#pragma once

#include "agent/activity/forecast.hpp"
#include "agent/activity/recorder.hpp"
#include "agent/qos/sharing.hpp"

namespace sacache {

// Records the requests that their senders put on the wire: works out why each went there and, for one that was
// observed, what `cached` would have done. It sends nothing to the SA.
class WireRequests final : public Service {
public:
    struct Sender {
        const Caller& caller;
        pid_t pid = 0;
        // Its holds on groups are counted under this number.
        std::uint64_t holder = 0;
    };

    WireRequests(ServedPort& port, Recorder& recorder, const Sharing& sharing)
        : port_(port), recorder_(recorder), sharing_(sharing)
    {
    }

    // Without `ended` it is taken to have succeeded.
    void record(const Sender& sender, const LogEntry& sent, const LogEntry* ended = nullptr);
    // Whether the request is one that `observe` applies to.
    bool is_observed(const Caller& caller, const LogEntry& sent) const;
    void holder_ended(std::uint64_t holder) { memberships_.holder_ended(holder, conditions()); }

    // What the agent would have sent of its own.
    std::uint64_t own_queries() const { return queries_.own_queries() + memberships_.own_queries(); }

    void port_was_reset() override;

private:
    struct Outcome {
        Verdict verdict;
        Cause cause;
    };

    Outcome judge(const Sender& sender, const LogEntry& sent, const LogEntry* ended);
    Cause forecast(const Sender& sender, const LogEntry& sent, const LogEntry* ended, const QueryKey& key);
    Reason forecast_query(const Caller& caller, QueryForecast::Query query, Millis now);
    ForecastConditions conditions() const;

    ServedPort& port_;
    Recorder& recorder_;
    const Sharing& sharing_;
    QueryForecast queries_;
    // As if the SA had QoS, which the agent may not ask while it only observes.
    QueryForecast unshared_queries_;
    MembershipForecast memberships_;
};

} // namespace sacache
