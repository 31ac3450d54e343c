#include "commands.hpp"
#include "inspect/activity.hpp"
#include "inspect/screen.hpp"
#include "report/agent_reports.hpp"

#include <span>

namespace sacache {
namespace {

constexpr std::size_t graph_width = 40;
constexpr std::size_t busiest_processes = 10;
constexpr double no_value = std::numeric_limits<double>::quiet_NaN();

std::span<const ProgramActivity> busiest_of(const std::vector<ProgramActivity>& programs)
{
    constexpr std::size_t shown = 5;
    return {programs.data(), std::min(programs.size(), shown)};
}

nlohmann::json ask_status_and_reports()
{
    nlohmann::json status = ask_status();
    add_reports(status);
    return status;
}

std::string rate_figure(double rate)
{
    if (rate >= 1e6)
        return fmt::format("{:.1f}M", rate / 1e6);
    if (rate >= 1e4)
        return fmt::format("{:.0f}k", rate / 1e3);
    return fmt::format("{:.{}f}", rate, rate > 0 && rate < 10 ? 1 : 0);
}

std::string latency_figure(const Latency& latency, double share)
{
    const auto bound = latency.quantile(share);
    if (!bound || latency.bounds.empty())
        return "";
    const double seconds = std::min(*bound, latency.bounds.back());
    const char* relation = std::isinf(*bound) ? ">" : "<";
    if (seconds < 1e-3)
        return fmt::format("{}{:.0f}us", relation, seconds * 1e6);
    return seconds < 1 ? fmt::format("{}{:.3g}ms", relation, seconds * 1e3)
                       : fmt::format("{}{:.3g}s", relation, seconds);
}

class Dashboard {
public:
    std::string frame(const nlohmann::json& status, const std::vector<PortActivity>& ports)
    {
        std::string text = printable(agent_summary(status)) + '\n';
        for (const PortActivity& port : ports)
            text += graphs_of(port);
        return text +
               (ports.empty() ? "\nIt serves no port yet.\n" : program_table(ports) + '\n' + process_table(ports));
    }

private:
    std::string graphs_of(const PortActivity& port)
    {
        const RequestRates& rates = port.rates;
        const double lookups = rates.hits + rates.misses;
        const auto graph = [&](const char* label, const std::string& shown, double value, double full = 0) {
            std::vector<double>& values = history_[port.port + label];
            values.push_back(value);
            if (values.size() > graph_width)
                values.erase(values.begin());
            for (const double past : values)
                full = std::isfinite(past) ? std::max(full, past) : full;
            return fmt::format("  {:<16}{:>8}  {}\n", label, shown.empty() ? "-" : shown,
                               sparkline(values, full, utf8_));
        };
        std::string text = fmt::format("\n{}: {}, {}\n", printable(port.port),
                                       counted(static_cast<std::uint64_t>(port.entries), "entry", "entries"),
                                       counted(port.processes.size(), "process", "processes"));
        text += graph("requests/s", rate_figure(rates.total()), rates.total());
        text += graph("hit rate", hit_rate_text(rates.hits, rates.misses),
                      lookups > 0 ? rates.hits / lookups : no_value, 1);
        text += graph("SA queries/s", rate_figure(port.sa_queries), port.sa_queries);
        text += graph("passed/s", rate_figure(rates.passed), rates.passed);
        text +=
            graph("SA latency p50", latency_figure(port.latency, 0.5), port.latency.quantile(0.5).value_or(no_value));
        text +=
            graph("SA latency p99", latency_figure(port.latency, 0.99), port.latency.quantile(0.99).value_or(no_value));
        return text;
    }

    static std::string program_table(const std::vector<PortActivity>& ports)
    {
        if (std::ranges::all_of(ports, [](const PortActivity& port) { return port.programs.empty(); }))
            return "";
        TextTable table({"USER", "PORT", "ORIGIN", ">HITS/S", ">MISSES/S", ">PASSED/S", ">WOULD HIT/S", ">TOTAL",
                         "ALL PROCESSES OF"});
        for (const PortActivity& port : ports)
            for (const ProgramActivity& program : busiest_of(port.programs))
                table.add_row({program.user, port.port, program.origin, rate_figure(program.rates.hits),
                               rate_figure(program.rates.misses), rate_figure(program.rates.passed),
                               rate_figure(program.would_hits), fmt::format("{:.0f}", program.requests),
                               program.program});
        return '\n' + table.text();
    }

    static std::string process_table(const std::vector<PortActivity>& ports)
    {
        TextTable table({">PID", "USER", "PORT", "ORIGIN", ">HITS/S", ">MISSES/S", ">PASSED/S", ">TOTAL", "PROGRAM"});
        for (const PortActivity& port : ports)
            for (std::size_t i = 0; i < std::min(port.processes.size(), busiest_processes); ++i) {
                const ProcessActivity& process = port.processes[i];
                table.add_row({process.pid, process.user, port.port, process.origin, rate_figure(process.rates.hits),
                               rate_figure(process.rates.misses), rate_figure(process.rates.passed),
                               fmt::format("{:.0f}", process.requests), process.program});
            }
        return table.text();
    }

    bool utf8_ = Screen::takes_utf8();
    std::map<std::string, std::vector<double>> history_;
};

nlohmann::json rates_json(const RequestRates& rates)
{
    return {{"hits_per_s", rates.hits}, {"misses_per_s", rates.misses}, {"passed_per_s", rates.passed}};
}

nlohmann::json activity_json(const std::vector<PortActivity>& ports)
{
    nlohmann::json all = nlohmann::json::array();
    for (const PortActivity& port : ports) {
        all.push_back(rates_json(port.rates));
        nlohmann::json& fields = all.back();
        fields["port"] = port.port;
        fields["entries"] = static_cast<std::uint64_t>(port.entries);
        fields["sa_queries_per_s"] = port.sa_queries;
        fields["sa_latency_p50_s"] = port.latency.quantile(0.5).value_or(no_value);
        fields["sa_latency_p99_s"] = port.latency.quantile(0.99).value_or(no_value);
        fields["programs"] = nlohmann::json::array();
        for (const ProgramActivity& program : port.programs) {
            fields["programs"].push_back(rates_json(program.rates));
            nlohmann::json& entry = fields["programs"].back();
            entry["user"] = program.user;
            entry["program"] = program.program;
            entry["origin"] = program.origin;
            entry["would_hits_per_s"] = program.would_hits;
            entry["requests"] = static_cast<std::uint64_t>(program.requests);
        }
        fields["processes"] = nlohmann::json::array();
        for (const ProcessActivity& process : port.processes) {
            fields["processes"].push_back(rates_json(process.rates));
            nlohmann::json& entry = fields["processes"].back();
            entry["pid"] = parse_number(process.pid).value_or(0);
            entry["user"] = process.user;
            entry["program"] = process.program;
            entry["origin"] = process.origin;
            entry["requests"] = static_cast<std::uint64_t>(process.requests);
        }
    }
    return {{"running", true}, {"ports", all}};
}

} // namespace

int top_command(CommandLine& line)
{
    Millis interval = 1'000;
    std::optional<std::uint64_t> count;
    bool json = false;
    line.option("-d,--interval", "TIME", duration_syntax(interval, 10, max_duration), "Time between updates (1s)");
    line.number("-n,--count", "N", count, 1, UINT32_MAX, "Print N updates, one after another, and exit");
    line.flag("--json", json, "Print each update as one line of JSON");
    line.footer("The first update shows averages since the agent started. Press q to quit.");
    line.parse();

    nlohmann::json before;
    nlohmann::json status = ask_status_and_reports();
    Millis asked_at = precise_now();
    double seconds = 0;
    std::string no_agent_error;

    Screen screen(Screen::is_terminal() && !json && !count);
    Dashboard dashboard;
    for (std::uint64_t shown = 1;; ++shown) {
        const std::vector<PortActivity> ports = activity_between(before, status, seconds);
        if (status.is_null())
            screen.show(json ? json_text({{"running", false}, {"ports", nlohmann::json::array()}}, -1)
                             : no_agent_error);
        else
            screen.show(json ? json_text(activity_json(ports), -1) : dashboard.frame(status, ports));
        if (shown == count || !screen.pause(interval))
            return 0;

        before = std::exchange(status, nullptr);
        try {
            status = ask_status_and_reports();
        } catch (const NoAgent& error) {
            no_agent_error = printable(error.what());
        }
        const Millis now = precise_now();
        seconds = static_cast<double>(now - std::exchange(asked_at, now)) / 1000;
    }
}

} // namespace sacache
