#include "inspect/latency.hpp"

#include "status_report.hpp"

#include <numeric>

namespace sacache {

Latency Latency::of(const nlohmann::json& port)
{
    const nlohmann::json& histogram = field(port, "latency");
    Latency latency{.sum = figure(histogram, "sum_s")};
    for (const nlohmann::json& bound : field(histogram, "bounds_s"))
        latency.bounds.push_back(bound.get<double>());
    for (const nlohmann::json& count : field(histogram, "counts"))
        latency.counts.push_back(count.get<double>());
    return latency.counts.size() == latency.bounds.size() + 1 ? latency : Latency{};
}

Latency Latency::since(const Latency& earlier) const
{
    Latency recent = *this;
    if (earlier.counts.size() == counts.size()) {
        for (std::size_t i = 0; i < counts.size(); ++i)
            recent.counts[i] -= earlier.counts[i];
        recent.sum -= earlier.sum;
    }
    return recent;
}

std::optional<double> Latency::quantile(double share) const
{
    const double total = std::accumulate(counts.begin(), counts.end(), 0.0);
    if (total <= 0)
        return {};
    double seen = 0;
    for (std::size_t i = 0; i < bounds.size(); ++i)
        if ((seen += counts[i]) >= share * total)
            return bounds[i];
    return std::numeric_limits<double>::infinity();
}

} // namespace sacache
