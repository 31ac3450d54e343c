#include "report/agent_reports.hpp"

#include "base/text/text.hpp"
#include "control.hpp"
#include "report/report.hpp"
#include "status_report.hpp"

namespace sacache {
namespace {

constexpr std::size_t programs_in_metrics = 16;

void add_program_metrics(Metrics& metrics, const Labels& labels, const Report& report)
{
    // Labels show a name as printable text, in which two different ones could look alike.
    std::map<Labels, Report::Counts> series;
    for (const auto& [program, counts] : report.ranked_programs())
        if (!program.origin.empty() && series.size() < programs_in_metrics)
            series[{{"program", printable(program.name)}, {"user", program.user}, {"origin", program.origin}}] +=
                counts;
    for (const auto& [names, counts] : series) {
        Labels all = labels;
        all.insert(all.end(), names.begin(), names.end());
        for (std::size_t verdict = 0; verdict < counts.verdicts.size(); ++verdict)
            if (counts.verdicts[verdict] > 0)
                metrics.counter("sacache_program_requests_total", "Requests of the busiest programs.",
                                with_label(all, "verdict", verdict_names[verdict]),
                                static_cast<double>(counts.verdicts[verdict]));
    }
}

} // namespace

void add_reports(nlohmann::json& status)
{
    std::optional<Control> control;
    for (std::size_t i = 0; i < field(status, "ports").size(); ++i)
        if (nlohmann::json& port = status["ports"][i]; port.contains("counted_s"))
            port["report"] =
                (control ? *control : control.emplace()).ask({{"command", "report"}, {"port", field(port, "guid")}});
}

void add_report_metrics(Metrics& metrics, const Labels& labels, const nlohmann::json& port)
{
    if (!port.contains("report"))
        return;
    const Report report = Report::from_agent(field(port, "report"));
    const Report::Totals totals = report.totals();
    for (std::size_t verdict = 0; verdict < totals.counts.verdicts.size(); ++verdict)
        metrics.counter("sacache_verdicts_total", "Requests of all programs, by what became of them.",
                        with_label(labels, "verdict", verdict_names[verdict]),
                        static_cast<double>(totals.counts.verdicts[verdict]));
    add_program_metrics(metrics, labels, report);
    for (const auto& [row, count] : report.at_sa)
        metrics.counter("sacache_reached_sa_total", "Requests that reached the SA, from programs and from the agent.",
                        with_label(with_label(with_label(labels, "attribute", row.attribute), "reason", row.reason),
                                   "rule", row.rule),
                        static_cast<double>(count));
    metrics.gauge("sacache_saved_requests", "Requests of programs, less all that reached the SA.", labels,
                  static_cast<double>(totals.saved));
    metrics.gauge("sacache_would_save_requests",
                  "Observed requests that would have been hits, less the queries that the agent would have added.",
                  labels, static_cast<double>(totals.would_save));
}

} // namespace sacache
