#include "inspect/activity.hpp"

#include "report/report.hpp"
#include "status_report.hpp"

namespace sacache {
namespace {

RequestRates request_counts(const nlohmann::json& counts)
{
    return {figure(counts, "hits"), figure(counts, "misses"), figure(counts, "passed")};
}

RequestRates request_rates(const RequestRates& before, const RequestRates& after, double seconds)
{
    const auto rate = [&](double RequestRates::*count) {
        return std::max(after.*count - before.*count, 0.0) / seconds;
    };
    return {rate(&RequestRates::hits), rate(&RequestRates::misses), rate(&RequestRates::passed)};
}

// A process may have several connections. Its `rates` are still counts.
std::map<std::string, ProcessActivity> processes_of(const nlohmann::json& port)
{
    std::map<std::string, ProcessActivity> processes;
    for (const nlohmann::json& client : field(port, "clients")) {
        const auto text = [&](const char* name) { return text_field(client, name); };
        const auto [place, is_new] = processes.try_emplace(text("pid") + ' ' + text("origin") + ' ' + text("program"));
        ProcessActivity& process = place->second;
        if (is_new)
            process = {text("pid"), user_label(field(client, "user")), text("program"), text("origin")};
        const RequestRates counts = request_counts(client);
        process.rates.hits += counts.hits;
        process.rates.misses += counts.misses;
        process.rates.passed += counts.passed;
        process.requests += counts.total();
    }
    return processes;
}

std::vector<ProgramActivity> program_activity(const nlohmann::json& before, const nlohmann::json& after, double seconds)
{
    const auto report_in = [](const nlohmann::json& port) {
        return field(port, "report").is_null() ? Report() : Report::from_agent(field(port, "report"));
    };
    Report earlier = report_in(before);
    std::vector<ProgramActivity> programs;
    for (const auto& [program, now] : report_in(after).ranked_programs()) {
        // The row of others jumps whenever a program is added to it.
        if (program.origin.empty())
            continue;
        const auto rate = [seconds, &to = now, &from = earlier.programs[program]](Verdict verdict) {
            return static_cast<double>(to[verdict] - std::min(from[verdict], to[verdict])) / seconds;
        };
        const double passed = rate(Verdict::passed) + rate(Verdict::would_hit) + rate(Verdict::would_miss);
        programs.push_back({program.user,
                            program.name,
                            program.origin,
                            {rate(Verdict::hit), rate(Verdict::miss), passed},
                            rate(Verdict::would_hit),
                            static_cast<double>(now.requests())});
    }
    std::ranges::stable_sort(programs, std::greater<>(),
                             [](const ProgramActivity& each) { return each.rates.total(); });
    return programs;
}

PortActivity port_activity(const nlohmann::json& before, const nlohmann::json& after, double seconds)
{
    PortActivity activity{
        .port = port_label(after),
        .entries = figure(after, "entries"),
        .rates = request_rates(request_counts(before), request_counts(after), seconds),
        .sa_queries = std::max(figure(after, "sa_queries") - figure(before, "sa_queries"), 0.0) / seconds,
        .latency = Latency::of(after).since(Latency::of(before)),
        .programs = program_activity(before, after, seconds),
    };
    auto earlier = processes_of(before);
    for (auto& [identity, process] : processes_of(after)) {
        process.rates = request_rates(earlier[identity].rates, process.rates, seconds);
        activity.processes.push_back(std::move(process));
    }
    std::ranges::sort(activity.processes, std::greater<>(), [](const ProcessActivity& process) {
        return std::pair(process.rates.total(), process.requests);
    });
    return activity;
}

} // namespace

std::vector<PortActivity> activity_between(const nlohmann::json& before, const nlohmann::json& after, double seconds)
{
    const nlohmann::json& agent = field(after, "agent");
    const bool same_agent = !before.is_null() && field(field(before, "agent"), "pid") == field(agent, "pid");
    // The uptime comes in whole seconds.
    const double span = same_agent ? seconds : std::max(figure(agent, "uptime_s"), 1.0);

    const nlohmann::json nothing;
    std::vector<PortActivity> ports;
    for (const nlohmann::json& port : field(after, "ports")) {
        const nlohmann::json* earlier = &nothing;
        for (const nlohmann::json& candidate : field(before, "ports"))
            if (same_agent && field(candidate, "guid") == field(port, "guid"))
                earlier = &candidate;
        ports.push_back(port_activity(*earlier, port, span));
    }
    return ports;
}

std::string sparkline(const std::vector<double>& values, double full, bool utf8)
{
    constexpr std::array blocks{"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    constexpr std::array letters{"_", ".", ":", "-", "=", "+", "*", "#"};
    std::string line;
    for (const double value : values) {
        // Rounded up, so that only zero looks like zero.
        const double level = value > 0 ? std::ceil(7 * (value < full ? value / full : 1)) : 0;
        line += std::isnan(value) ? " " : (utf8 ? blocks : letters).at(static_cast<std::size_t>(level));
    }
    return line;
}

} // namespace sacache
