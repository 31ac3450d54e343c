#pragma once

#include "agent/activity/client_logs.hpp"

namespace sacache {

// Serves the commands "report" and "trace". An ordinary user gets only what that user's processes have done.
class Reports final : public Service {
public:
    Reports(ServedPort& port, Recorder& recorder, WireRequests& wire, ClientLogs& logs);

    bool control(Connection& connection, std::uint64_t id, const nlohmann::json& request) override;
    bool has_duties() const override { return !recorder_.tracers().empty(); }
    void describe(nlohmann::json& port) const override;

private:
    Millis seconds_counted() const { return (port_.loop().now() - counting_since_) / 1000; }
    nlohmann::json report_for(const Peer& peer) const;
    void feed_tracers();

    ServedPort& port_;
    Recorder& recorder_;
    WireRequests& wire_;
    ClientLogs& logs_;
    Timer feeding_;
    Nanos started_at_ = time_of_day();
    Millis counting_since_;
};

} // namespace sacache
