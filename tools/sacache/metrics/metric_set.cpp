#include "metrics/metric_set.hpp"

#include "base/text/text.hpp"
#include "output.hpp"

#include <algorithm>
#include <fmt/format.h>
#include <map>

namespace sacache {
namespace {

std::string label_text(const Labels& labels)
{
    std::string text;
    for (const auto& [name, value] : labels) {
        text += (text.empty() ? '{' : ',') + name + "=\"";
        for (const char letter : printable(value))
            text += letter == '"' || letter == '\\' ? std::string{'\\', letter} : std::string{letter};
        text += '"';
    }
    return text.empty() ? text : text + '}';
}

} // namespace

Labels with_label(Labels labels, const char* name, const std::string& value)
{
    labels.emplace_back(name, value);
    return labels;
}

void Metrics::gauge(const char* name, const char* help, const Labels& labels, double value)
{
    family(name, "gauge", help).add("", labels, value);
}

void Metrics::counter(const char* name, const char* help, const Labels& labels, double value)
{
    family(name, "counter", help).add("", labels, value);
}

void Metrics::histogram(const char* name, const char* help, const Labels& labels, const Latency& latency)
{
    Family& samples = family(name, "histogram", help);
    double total = 0;
    for (std::size_t i = 0; i < latency.counts.size(); ++i) {
        const std::string bound = i < latency.bounds.size() ? fmt::format("{}", latency.bounds[i]) : "+Inf";
        samples.add("_bucket", with_label(labels, "le", bound), total += latency.counts[i]);
    }
    samples.add("_sum", labels, latency.sum);
    samples.add("_count", labels, total);
}

std::string Metrics::text(bool as_json) const
{
    std::string lines;
    auto samples = nlohmann::json::array();
    for (const Family& each : families_) {
        lines += each.lines;
        samples.insert(samples.end(), each.samples.begin(), each.samples.end());
    }
    return as_json ? json_text({{"metrics", samples}}, 2) + '\n' : lines;
}

void Metrics::Family::add(const char* suffix, const Labels& labels, double value)
{
    lines += fmt::format("{}{}{} {}\n", name, suffix, label_text(labels), value);
    samples.push_back({{"name", name + suffix}, {"labels", std::map(labels.begin(), labels.end())}, {"value", value}});
}

Metrics::Family& Metrics::family(const std::string& name, const char* type, const char* help)
{
    if (const auto found = std::ranges::find(families_, name, &Family::name); found != families_.end())
        return *found;
    return families_.emplace_back(Family{name, fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type)});
}

} // namespace sacache
