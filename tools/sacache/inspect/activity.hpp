// What happened between two of the agent's status reports.
#pragma once

#include "inspect/latency.hpp"

#include <string>

namespace sacache {

// All rates are per second.
struct RequestRates {
    double hits = 0;
    double misses = 0;
    double passed = 0;

    double total() const { return hits + misses + passed; }
};

struct ProcessActivity {
    std::string pid;
    std::string user;
    std::string program;
    std::string origin;
    RequestRates rates;
    // Since it connected.
    double requests = 0;
};

// All of one user's processes of that name, those that have ended too.
struct ProgramActivity {
    std::string user;
    std::string program;
    std::string origin;
    RequestRates rates;
    // Of the passed ones.
    double would_hits = 0;
    // Since the agent started.
    double requests = 0;
};

struct PortActivity {
    std::string port;
    double entries = 0;
    RequestRates rates;
    double sa_queries = 0;
    Latency latency;
    // The busiest first.
    std::vector<ProcessActivity> processes;
    std::vector<ProgramActivity> programs;
};

// Ports have programs if add_reports() has been called. If `before` is null, or another agent's, the rates are averages
// over the agent's life.
std::vector<PortActivity> activity_between(const nlohmann::json& before, const nlohmann::json& after, double seconds);

// One character for each value, as high as its share of `full`. Blank for a value that is not a number.
std::string sparkline(const std::vector<double>& values, double full, bool utf8);

} // namespace sacache
