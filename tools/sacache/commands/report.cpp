#include "report/report.hpp"

#include "base/text/text_file.hpp"
#include "commands.hpp"
#include "report/agent_reports.hpp"
#include "tables.hpp"

#include <set>

namespace sacache {
namespace {

constexpr std::size_t max_report_file = 64 << 20;
constexpr std::uint64_t usual_program_rows = 30;

Report report_of_this_host(const std::string& port)
{
    nlohmann::json status = Control().ask({{"command", "status"}, {"port", port}});
    add_reports(status);
    Report report;
    for (const nlohmann::json& served : field(status, "ports")) {
        if (!served.contains("report"))
            throw std::runtime_error("the agent is of an older version, which keeps no report (restart it)");
        report.merge(Report::from_agent(field(served, "report")));
    }
    return report;
}

Report merged_report(const std::vector<std::string>& files)
{
    Report merged;
    for (const std::string& file : files) {
        const Report report =
            Report::parse(read_whole_file(file == "-" ? "/dev/stdin" : file, max_report_file, FileCheck::none), file);
        try {
            merged.merge(report);
        } catch (const InputError& error) {
            throw InputError(fmt::format("{}: {}", printable(file), error.what()));
        }
    }
    return merged;
}

std::string report_heading(const Report& report)
{
    std::set<std::string> hosts;
    std::set<std::string> ports;
    std::uint64_t longest = 0;
    for (const auto& [source, seconds] : report.sources) {
        hosts.insert(source.host);
        ports.insert(source.host + ' ' + source.guid);
        longest = std::max(longest, seconds);
    }
    const Millis span = static_cast<Millis>(std::min<std::uint64_t>(longest, forever / 1000)) * 1000;
    return fmt::format("{}, {}, over {}{}\n",
                       hosts.size() == 1 ? printable(*hosts.begin()) : counted(hosts.size(), "host", "hosts"),
                       counted(ports.size(), "port", "ports"), age_text(span),
                       report.has_all_users ? "" : "; only the asking user's processes");
}

std::string programs_text(const Report& report, std::uint64_t max_rows)
{
    TextTable table({">REQUESTS", ">HITS", ">MERGED", ">MISSES", ">PASSED", ">OBSERVED", ">WOULD HIT", "USER", "ORIGIN",
                     "PROGRAM"});
    const auto add_row = [&](const Report::Counts& counts, const Report::Program& program) {
        using std::to_string;
        table.add_row({to_string(counts.requests()), to_string(counts[Verdict::hit]),
                       to_string(counts[Verdict::merged]), to_string(counts[Verdict::miss]),
                       to_string(counts[Verdict::passed]), to_string(counts.observed()),
                       to_string(counts[Verdict::would_hit]), program.user, program.origin, program.name});
    };
    Report::Counts others;
    std::uint64_t rows = 0;
    for (const auto& [program, counts] : report.ranked_programs()) {
        if (!program.origin.empty() && rows++ < max_rows)
            add_row(counts, program);
        else
            others += counts;
    }
    if (others.requests() > 0)
        add_row(others, {.name = "(all others)"});
    return table.text();
}

std::string reasons_text(const Report& report)
{
    std::vector<std::pair<Report::SaReason, std::uint64_t>> rows(report.at_sa.begin(), report.at_sa.end());
    std::ranges::stable_sort(rows, std::greater<>(), [](const auto& row) { return row.second; });
    TextTable table({">AT THE SA", "ATTRIBUTE", "REASON"});
    for (const auto& [row, count] : rows)
        table.add_row({std::to_string(count), row.attribute, reason_text(row.reason, row.rule)});
    return table.text();
}

std::string saving_text(const Report& report)
{
    const Report::Totals totals = report.totals();
    const std::uint64_t requests = totals.counts.requests();
    const auto with_share = [&](std::int64_t saved) {
        const std::string share =
            hit_rate_text(static_cast<double>(saved), static_cast<double>(requests) - static_cast<double>(saved));
        return saved > 0 ? fmt::format("{} ({})", saved, share) : std::to_string(saved);
    };
    std::string text = fmt::format("Requests: {}\nReached the SA: {}", requests, totals.reached_sa);
    text += report.has_all_users ? fmt::format(", with {} of sacache's own\n", totals.own)
                                 : ", without sacache's own, which only root sees\n";
    text += fmt::format("Net saving: {}\n", with_share(totals.saved));
    if (totals.counts.observed() == 0)
        return text;
    text += fmt::format("Net saving with `cached` for `observe`: {}, after {} more of sacache's own\n",
                        with_share(totals.saved + totals.would_save), report.would_add);
    if (totals.would_save_unshared < totals.would_save)
        text += fmt::format("The same if the SM has QoS on and qos_policy stays unset: {}\n",
                            with_share(totals.saved + totals.would_save_unshared));
    return text;
}

} // namespace

int report_command(CommandLine& line)
{
    std::vector<std::string> files;
    std::string port;
    std::optional<std::uint64_t> max_rows;
    bool json = false;
    line.operands("FILE", files, "Merge these outputs of `sacache report --json`, and ask no agent");
    port_option(line, port);
    line.number("-n,--programs", "N", max_rows, 0, UINT32_MAX, "List the N busiest programs (30); JSON has all");
    line.json_flag(json);
    line.footer("It counts from the agent's start. An ordinary user sees only that user's processes.\n\n"
                "Example:\n  pdsh -a 'sacache report --json > /shared/reports/$(hostname).json'\n"
                "  sacache report /shared/reports/*.json");
    line.parse();
    if (!files.empty() && !port.empty())
        throw UsageError("--port cannot be used with files");

    const Report report = files.empty() ? report_of_this_host(port) : merged_report(files);
    if (json)
        print_json(report.to_json());
    else
        fmt::print("{}\n{}\n{}\n{}", report_heading(report),
                   programs_text(report, max_rows.value_or(usual_program_rows)), reasons_text(report),
                   saving_text(report));
    return 0;
}

} // namespace sacache
