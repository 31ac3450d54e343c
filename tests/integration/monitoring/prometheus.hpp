// Gives what `sacache metrics` has printed to Prometheus's own programs.
#pragma once

#include "support/files.hpp"
#include "support/process.hpp"

#include <nlohmann/json.hpp>

namespace sacache::test {

// The value of each series, which gets the label instance="node1", as from a scrape.
using Samples = std::map<std::string, std::string>;
Samples samples_in(const std::string& metrics);

inline const std::string timestamp_series = R"(sacache_metrics_timestamp_seconds{instance="node1"})";

// `series` has values in promtool's notation, one a minute. Checks that after 20 minutes exactly `alerts` fire.
void check_alerts_on(const Samples& series, const std::vector<std::string>& alerts);
// For a host that prints these metrics every minute, with the time going on.
Samples held_steady(const std::string& metrics);

// A server on the loopback interface, whose database has the scrapes, a minute apart.
class Prometheus {
public:
    explicit Prometheus(const std::vector<std::string>& scrapes);
    // The values of the result at the time of the last scrape.
    std::vector<double> query(const std::string& expression) const;

private:
    TempDir directory_;
    long last_scrape_at_ = 0;
    std::optional<Process> server_;
    std::string url_;
};

} // namespace sacache::test
