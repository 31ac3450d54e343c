#include "base/atomic_file.hpp"
#include "base/random.hpp"
#include "commands.hpp"
#include "inspect/diagnosis.hpp"
#include "metrics/metric_set.hpp"
#include "report/agent_reports.hpp"
#include "tables.hpp"

#include <ctime>
#include <filesystem>

namespace sacache {
namespace {

// A table outlives its device, so a running agent has the last word.
bool is_port_active(const PortState& port, const nlohmann::json& status)
{
    const nlohmann::json& served = field(status, "ports");
    const auto is_this = [&](const nlohmann::json& each) { return field(each, "guid") == to_string(port.guid); };
    return port.active && (status.is_null() || std::any_of(served.begin(), served.end(), is_this));
}

void add_table_metrics(Metrics& metrics, const Cache& cache, const nlohmann::json& status)
{
    const PortState& port = cache.settings().port;
    const Labels labels{{"port", name_of(port)}, {"guid", to_string(port.guid)}};
    const Millis now = coarse_now();
    Millis oldest = now;
    const auto count_in = [&](double& count) {
        return [&](const QueryKey&, const Answer& answer) {
            ++count;
            oldest = std::min(oldest, answer.asked_at);
        };
    };
    double exact = 0;
    double replicated = 0;
    cache.for_each_answer(count_in(exact));
    cache.for_each_replicated(count_in(replicated));

    metrics.gauge("sacache_table_live", "Whether programs are served from the port's table.", labels,
                  cache.is_live(now));
    metrics.gauge("sacache_port_active", "Whether the port was active when the agent last looked.", labels,
                  is_port_active(port, status));
    for (const auto& [kind, count] : {std::pair{"exact", exact}, std::pair{"replica", replicated}})
        metrics.gauge("sacache_entries", "Cached answers.", with_label(labels, "kind", kind), count);
    metrics.gauge("sacache_oldest_entry_age_seconds", "Age of the oldest cached answer.", labels,
                  static_cast<double>(now - oldest) / 1000);
}

void add_multicast_metrics(Metrics& metrics, const Labels& labels, const nlohmann::json& multicast)
{
    metrics.gauge("sacache_groups", "Multicast groups that the agent keeps track of.", labels,
                  figure(multicast, "groups"));
    metrics.gauge("sacache_holds", "Holds of processes on groups.", labels, figure(multicast, "holds"));
    metrics.gauge("sacache_broken_holds", "Holds that could not be restored at the SA.", labels,
                  figure(multicast, "broken_holds"));
    for (const std::string answerer : {"local", "sa"}) {
        const Labels by = with_label(labels, "answered", answerer);
        metrics.counter("sacache_joins_total", "Multicast joins.", by,
                        figure(multicast, (answerer + "_joins").c_str()));
        metrics.counter("sacache_leaves_total", "Multicast leaves.", by,
                        figure(multicast, (answerer + "_leaves").c_str()));
    }
    metrics.counter("sacache_rejoins_total", "Joins that the agent sent to restore a membership.", labels,
                    figure(multicast, "rejoins"));
    metrics.gauge("sacache_journal_written", "Whether the journal of multicast holds is up to date.", labels,
                  field(multicast, "journal_written") == true);
}

void add_relay_metrics(Metrics& metrics, const Labels& port_labels, const nlohmann::json& relay)
{
    const Labels labels = with_label(port_labels, "role", text_field(relay, "role"));
    metrics.gauge("sacache_relay_live", "Whether the relay is subscribed, or the listener relies on one.", labels,
                  field(relay, "live") == true);
    metrics.gauge("sacache_relay_sequence", "The number of the last notice of the epoch.", labels,
                  figure(relay, "sequence"));
    constexpr std::array<const char*, 3> counters[] = {
        {"notices", "sacache_relay_notices_total", "Notices received from relays."},
        {"gaps", "sacache_relay_gaps_total", "Gaps in the sequence of a relay."},
        {"recovered", "sacache_relay_gaps_recovered_total", "Gaps that were filled in time."},
        {"flushes", "sacache_relay_flushes_total", "Flushes because notices may have been missed."},
        {"fallbacks", "sacache_relay_fallbacks_total", "Times that all relays fell silent."},
        {"repeated", "sacache_relay_repeated_total", "Notices sent again because a listener asked."},
    };
    for (const auto& [key, name, help] : counters)
        if (relay.contains(key))
            metrics.counter(name, help, labels, figure(relay, key));
    const nlohmann::json& dropped = field(relay, "dropped");
    for (const auto& reason : dropped.items())
        metrics.counter("sacache_relay_dropped_total", "Datagrams that were refused.",
                        with_label(labels, "reason", reason.key()), figure(dropped, reason.key().c_str()));
}

void add_published_metrics(Metrics& metrics, const Labels& labels, const nlohmann::json& published)
{
    metrics.gauge("sacache_published_stale", "Whether the publisher is out of reach, or has nothing that can be used.",
                  labels, field(published, "stale") == true);
    metrics.gauge("sacache_published_paths", "Paths that come from the publisher.", labels, figure(published, "paths"));
    if (published.contains("age_s"))
        metrics.gauge("sacache_published_age_seconds", "Time since the publisher asked the SA for the paths in use.",
                      labels, figure(published, "age_s"));
    constexpr std::array<const char*, 3> counters[] = {
        {"fetches", "sacache_published_fetches_total", "Fetches from the publisher."},
        {"failures", "sacache_published_failures_total", "Fetches from the publisher that failed."},
        {"downloaded_bytes", "sacache_published_downloaded_bytes_total", "Bytes fetched from the publisher."},
    };
    for (const auto& [key, name, help] : counters)
        metrics.counter(name, help, labels, figure(published, key));
}

void add_port_metrics(Metrics& metrics, const nlohmann::json& port)
{
    const Labels labels{{"port", port_label(port)}, {"guid", text_field(port, "guid")}};
    constexpr std::array<const char*, 3> counters[] = {
        {"hits", "sacache_hits_total", "Requests answered from the cache."},
        {"misses", "sacache_misses_total", "Requests for which the SA had to be asked."},
        {"merged", "sacache_merged_total", "Requests that shared the SA query of another."},
        {"passed", "sacache_passed_total", "SA requests that went to the wire untouched."},
        {"sa_queries", "sacache_sa_queries_total", "Requests that the agent sent to the SA."},
        {"sa_timeouts", "sacache_sa_timeouts_total", "Requests of the agent that the SA never answered."},
        {"sa_errors", "sacache_sa_errors_total",
         "Requests of the agent that the SA refused, or that could not be sent."},
        {"notices", "sacache_notices_total", "Notices received from the SM."},
        {"audits", "sacache_audits_total", "Lookups that went to the SA to be compared with the cache."},
        {"audit_mismatches", "sacache_audit_mismatches_total", "Audits that found the cache out of date."},
        {"resets", "sacache_resets_total", "Times that the port or its SM changed, so that the cache was emptied."},
    };
    for (const auto& [key, name, help] : counters)
        metrics.counter(name, help, labels, figure(port, key));

    constexpr std::pair<const char*, const char*> results[] = {
        {"hits", "hit"}, {"misses", "miss"}, {"passed", "passed"}};
    for (const auto& origin : field(port, "origins").items())
        for (const auto& [key, result] : results)
            metrics.counter("sacache_requests_total", "Requests by the way they arrived and what became of them.",
                            with_label(with_label(labels, "origin", origin.key()), "result", result),
                            figure(origin.value(), key));

    metrics.gauge("sacache_capacity", "Exact answers that the table can hold.", labels, figure(port, "capacity"));
    metrics.gauge("sacache_max_age_seconds", "The age limit where no rule applies.", labels, figure(port, "max_age_s"));
    metrics.gauge("sacache_clients", "Connections of programs to the agent.", labels,
                  static_cast<double>(field(port, "clients").size()));
    for (const auto& signal : field(port, "signals").items())
        if (signal.key() != "warning" && signal.key() != "relay" && signal.key() != "published")
            metrics.gauge("sacache_signal_off", "Whether the agent has lost this way to learn of changes.",
                          with_label(labels, "signal", signal.key()), signal.value() == "off");
    add_report_metrics(metrics, labels, port);
    add_multicast_metrics(metrics, labels, field(port, "multicast"));
    if (port.contains("relay"))
        add_relay_metrics(metrics, labels, field(port, "relay"));
    if (port.contains("published"))
        add_published_metrics(metrics, labels, field(port, "published"));
    if (const Latency latency = Latency::of(port); !latency.counts.empty())
        metrics.histogram("sacache_sa_latency_seconds", "Time that the SA took to answer the agent.", labels, latency);
}

void add_netlink_metrics(Metrics& metrics, const nlohmann::json& netlink)
{
    if (netlink.is_null() || field(netlink, "state") == "off")
        return;
    metrics.gauge("sacache_netlink_live", "Whether the agent gets the kernel's path queries.", {},
                  field(netlink, "state") == "live");
    metrics.gauge("sacache_netlink_other_listeners", "Other programs that get them too, such as ibacm.", {},
                  figure(netlink, "other_listeners"));
    for (const char* result : {"answered", "declined"})
        metrics.counter("sacache_netlink_requests_total", "Requests from the kernel.", {{"result", result}},
                        figure(netlink, result));
}

void add_health_metrics(Metrics& metrics, const std::vector<Problem>& problems)
{
    std::array<Severity, check_names.size()> worst{};
    for (const Problem& problem : problems)
        worst.at(raw(problem.check)) = std::max(worst.at(raw(problem.check)), problem.severity);
    for (std::size_t check = 0; check < worst.size(); ++check)
        metrics.gauge("sacache_health", "The result of each check of `sacache health`: 0 OK, 1 warning, 2 critical.",
                      {{"check", check_names[check]}}, raw(worst[check]));
}

Metrics gather_metrics()
{
    nlohmann::json status;
    std::vector<Problem> problems;
    try {
        status = ask_status();
        add_reports(status);
        problems = diagnose(status, false);
    } catch (const NoAgent& error) {
        // That is a result too: sacache_up is 0, and the tables can still be read.
        problems = diagnose_missing_agent(error.what());
    }
    Metrics metrics;
    metrics.gauge("sacache_up", "Whether the agent answers.", {}, !status.is_null());
    metrics.gauge("sacache_metrics_timestamp_seconds", "When these metrics were gathered.", {},
                  static_cast<double>(std::time(nullptr)));
    add_health_metrics(metrics, problems);
    if (const nlohmann::json& agent = field(status, "agent"); !agent.is_null()) {
        metrics.gauge("sacache_agent_info", "The agent's version.", {{"version", text_field(agent, "version")}}, 1);
        metrics.gauge("sacache_agent_uptime_seconds", "Time since the agent started.", {}, figure(agent, "uptime_s"));
        add_netlink_metrics(metrics, field(agent, "netlink"));
    }
    const Tables tables("");
    for (const Cache& cache : tables.caches())
        add_table_metrics(metrics, cache, status);
    for (const nlohmann::json& port : field(status, "ports"))
        add_port_metrics(metrics, port);
    return metrics;
}

// A collector sees the old file or the new one, and ignores the draft, whose name does not end in ".prom".
void replace_metrics_file(const std::string& path, std::string_view text)
{
    struct stat old;
    const bool exists = stat(path.c_str(), &old) == 0;
    if (exists && !S_ISREG(old.st_mode))
        throw std::runtime_error(fmt::format("cannot replace {}: it is not a regular file", path));
    const std::string target = exists ? std::filesystem::canonical(path).string() : path;
    const std::string suffix = fmt::format(".{:x}", random_word());
    if (!replace_file_durably(target.c_str(), text, exists ? old.st_mode & 0777 : 0644, suffix.c_str()))
        throw std::system_error(errno, std::generic_category(), "cannot write " + path);
}

} // namespace

int metrics_command(CommandLine& line)
{
    std::string output;
    bool json = false;
    line.text("-o,--output", "FILE", output, "Replace this file atomically, instead of printing");
    line.json_flag(json);
    line.footer("With no agent it still succeeds, and sacache_up is 0.\n\n"
                "Example:\n  sacache metrics --output /var/lib/prometheus/node-exporter/sacache.prom");
    line.parse();

    const std::string text = gather_metrics().text(json);
    if (output.empty() || output == "-")
        fmt::print("{}", text);
    else
        replace_metrics_file(output, text);
    return 0;
}

} // namespace sacache
