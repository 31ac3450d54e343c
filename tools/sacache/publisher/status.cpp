#include "publisher/status.hpp"

#include "base/atomic_file.hpp"
#include "base/text/text_file.hpp"
#include "mad/text.hpp"
#include "metrics/metric_set.hpp"
#include "output.hpp"

#include <nlohmann/json.hpp>

namespace sacache {
namespace {

constexpr std::size_t max_listed_classes = 20;
constexpr std::size_t max_status_size = 64 << 20;
constexpr Millis max_status_age = 60'000;

std::string status_path(const std::string& directory)
{
    return directory + "/.status.json";
}

Millis age_of(const nlohmann::json& wall_time)
{
    return std::max<Millis>(publish::wall_now() - wall_time.get<Millis>(), 0);
}

std::string unusual_classes_text(const nlohmann::json& classes)
{
    std::vector<const nlohmann::json*> unusual;
    for (const nlohmann::json& each : classes)
        if (!each.at("differences").empty())
            unusual.push_back(&each);
    if (unusual.empty())
        return "";
    std::ranges::stable_sort(unusual, {},
                             [](const auto* each) { return each->at("hosts").template get<std::size_t>(); });

    TextTable table({">HOSTS", "SUCH AS", "GUID", "DIFFERS FROM MOST HOSTS IN"});
    for (const nlohmann::json* each : std::span(unusual).first(std::min(unusual.size(), max_listed_classes))) {
        std::string differences;
        for (const nlohmann::json& difference : each->at("differences"))
            differences += (differences.empty() ? "" : "; ") + plain_text(difference);
        table.add_row(
            {plain_text(each->at("hosts")), plain_text(each->at("name")), plain_text(each->at("guid")), differences});
    }
    if (unusual.size() <= max_listed_classes)
        return table.text();
    return table.text() + fmt::format("and {} more (see --json)\n", unusual.size() - max_listed_classes);
}

} // namespace

nlohmann::json pass_json(const publish::PassSummary& summary)
{
    nlohmann::json classes = nlohmann::json::array();
    for (const publish::ClassSummary& each : summary.classes)
        classes.push_back({{"hosts", each.hosts},
                           {"name", printable(each.donor.description)},
                           {"guid", to_string(each.donor.port)},
                           {"differences", each.differences}});
    return {{"hosts", summary.hosts},      {"withheld_hosts", summary.withheld_hosts},
            {"classes", classes},          {"merged_leaves", summary.merged_leaves},
            {"queries", summary.queries},  {"records", summary.records},
            {"warnings", summary.warnings}};
}

std::string pass_headline(const nlohmann::json& pass)
{
    const auto withheld = pass.at("withheld_hosts").get<std::size_t>();
    return fmt::format(
        "generation {}: {} in {} ({}), from {} in {}{}", plain_text(pass.at("generation")),
        counted(pass.at("hosts"), "host", "hosts"), counted(pass.at("classes").size(), "class", "classes"),
        pass.at("merged_leaves") ? "leaves merged" : "by leaf", counted(pass.at("queries"), "query", "queries"),
        age_text(static_cast<Millis>(pass.at("duration_s").get<double>() * 1000)),
        withheld ? fmt::format("; {} withheld that changed meanwhile", withheld) : "");
}

std::string pass_text(const nlohmann::json& pass)
{
    std::string text = "Published " + pass_headline(pass) + ".\n" + unusual_classes_text(pass.at("classes"));
    for (const nlohmann::json& warning : pass.at("warnings"))
        text += "Warning: " + printable(plain_text(warning)) + '\n';
    return text;
}

void write_publisher_status(const std::string& directory, const nlohmann::json& status)
{
    const std::string path = status_path(directory);
    if (!replace_file_durably(path.c_str(), json_text(status, -1) + '\n', 0600))
        throw InputError(fmt::format("cannot write {}: {}", printable(path), std::strerror(errno)));
}

nlohmann::json read_publisher_status(const std::string& directory)
{
    const std::string path = status_path(directory);
    if (access(path.c_str(), F_OK) != 0 && errno == ENOENT)
        throw InputError(fmt::format("no publisher has run in {}", printable(directory)));
    auto status = nlohmann::json::parse(read_whole_file(path, max_status_size, FileCheck::no_wait), nullptr, false);
    if (!status.is_object() || !status["updated_at"].is_number_integer())
        throw InputError(printable(path) + " is not a publisher's status");
    if (age_of(status["updated_at"]) > max_status_age)
        status["state"] = "stopped";
    return status;
}

std::string publisher_status_text(const nlohmann::json& status)
{
    std::string text =
        fmt::format("Publisher on {}: {}", plain_text(status.at("port")), plain_text(status.at("state")));
    if (status.contains("problem"))
        text += ": " + plain_text(status.at("problem"));
    text = printable(text) + '\n';
    if (!status.contains("pass"))
        return text;
    return text +
           fmt::format("The generation is {} old, and was confirmed {} ago. Sweeps seen: {}. Notices: {}.\n",
                       age_text(age_of(status.at("pass").at("generation"))),
                       age_text(age_of(status.at("pass").at("confirmed_at"))), plain_text(status.at("sweeps")),
                       status.at("has_notices") ? plain_text(status.at("notices")) : "off") +
           pass_text(status.at("pass"));
}

std::string publisher_metrics(const nlohmann::json& status, bool as_json)
{
    Metrics metrics;
    const Labels labels{{"port", status.at("port")}};
    const std::string state = status.at("state");
    metrics.gauge("sacache_publisher_up", "Whether the publisher is running.", labels, state != "stopped");
    metrics.gauge("sacache_publisher_current", "Whether it knows of no change since its last generation.", labels,
                  state == "current");
    metrics.gauge("sacache_publisher_refusing", "Whether it refuses to publish, since tables could not be exact.",
                  labels, state == "refusing");
    for (const auto& outcome : status.at("passes").items())
        metrics.counter("sacache_publisher_passes_total", "Passes over the SA.",
                        with_label(labels, "outcome", outcome.key()), outcome.value());
    metrics.counter("sacache_publisher_sweeps_total", "Jumps seen in the SM's ActCount.", labels, status.at("sweeps"));
    metrics.counter("sacache_publisher_notices_total", "Notices of ports that came or went.", labels,
                    status.at("notices"));
    metrics.counter("sacache_publisher_sa_seconds_total", "Time that passes have waited for the SA's responses.",
                    labels, status.at("sa_s"));
    if (!status.contains("pass"))
        return metrics.text(as_json);

    const nlohmann::json& pass = status.at("pass");
    const nlohmann::json& classes = pass.at("classes");
    const auto is_odd_host = [](const auto& each) { return each.at("hosts") == 1 && !each.at("differences").empty(); };
    metrics.gauge("sacache_publisher_generation_timestamp_seconds", "When the last generation's pass began.", labels,
                  pass.at("generation").get<double>() / 1000);
    metrics.gauge("sacache_publisher_pass_duration_seconds", "How long that pass took.", labels, pass.at("duration_s"));
    metrics.gauge("sacache_publisher_hosts", "Hosts that have tables in it.", labels, pass.at("hosts"));
    metrics.gauge("sacache_publisher_withheld_hosts", "Hosts that have none, since they changed during the pass.",
                  labels, pass.at("withheld_hosts"));
    metrics.gauge("sacache_publisher_classes", "Classes of hosts.", labels, static_cast<double>(classes.size()));
    metrics.gauge("sacache_publisher_single_host_classes", "Hosts that are like no other, often for a bad cable.",
                  labels, static_cast<double>(std::count_if(classes.begin(), classes.end(), is_odd_host)));
    metrics.gauge("sacache_publisher_bytes", "Size of the generation's files.", labels, pass.at("bytes"));
    return metrics.text(as_json);
}

} // namespace sacache
