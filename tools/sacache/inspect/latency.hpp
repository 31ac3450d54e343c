#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <vector>

namespace sacache {

// How long the SA took to answer one port's queries.
struct Latency {
    // In seconds, ascending.
    std::vector<double> bounds;
    // One for each bound, and one for what took longer.
    std::vector<double> counts;
    double sum = 0;

    // From a port of the agent's status. Without bounds if that has no valid histogram.
    static Latency of(const nlohmann::json& port);

    Latency since(const Latency& earlier) const;
    // The lowest bound that this share of the answers met; infinite past the last one. Empty if there were none.
    std::optional<double> quantile(double share) const;
};

} // namespace sacache
