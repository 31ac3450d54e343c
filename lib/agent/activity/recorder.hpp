#pragma once

#include "agent/activity/request_counts.hpp"
#include "agent/activity/tracers.hpp"
#include "agent/core/served_port.hpp"

namespace sacache {

// Counts and traces every request of a port, and all that the agent sends to the SA. It is the first service, so that
// it misses nothing.
class Recorder final : public Service, SaClient::Listener {
public:
    explicit Recorder(ServedPort& port) : port_(port) { port_.sa().set_listener(this); }
    ~Recorder() override { port_.sa().set_listener(nullptr); }

    // For a request that the agent has answered. What it sent for it is counted when that leaves.
    void answered(const RequestEvent& event);
    // For one that its sender put on the wire.
    void passed(const RequestEvent& event, unsigned times_sent);
    // For a hit that its client has counted. The response is found in the store.
    void trace_hit(const RequestEvent& event);

    RequestCounts& counts() { return counts_; }
    Tracers& tracers() { return tracers_; }

private:
    void sent(const SaRequest& request, const Cause& cause) override;
    void ended(const SaRequest& request, const Cause& cause, const SaReply& reply, Nanos latency) override;
    void count_at_sa(MadView request, const Cause& cause, std::uint64_t count = 1);
    void trace(const RequestEvent& event);
    TracedRequest line_for(const RequestEvent& event) const;
    const char* rule_name(const Cause& cause) const;

    ServedPort& port_;
    RequestCounts counts_;
    Tracers tracers_;
};

} // namespace sacache
