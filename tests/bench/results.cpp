#include "bench/results.hpp"

#include "support/files.hpp"

#include <algorithm>
#include <cmath>
#include <fmt/format.h>
#include <vector>

namespace sacache::test {
namespace {

using Row = std::vector<std::string>;

std::string number(double value)
{
    if (std::isnan(value))
        return "-";
    if (value < 100 && value != std::round(value))
        return fmt::format("{:.{}f}", value, value < 10 ? 2 : 1);
    auto digits = fmt::format("{:.0f}", value);
    for (auto at = std::ssize(digits) - 3; at > 0; at -= 3)
        digits.insert(at, ",");
    return digits;
}

std::string time_text(double nanoseconds)
{
    const std::pair<double, const char*> units[] = {{86400e9, "days"}, {3600e9, "h"}, {60e9, "min"},
                                                    {1e9, "s"},        {1e6, "ms"},   {1e3, "µs"}};
    for (const auto& [size, name] : units)
        if (nanoseconds >= 2 * size)
            return number(nanoseconds / size) + " " + name;
    return std::isnan(nanoseconds) ? "-" : fmt::format("{:.0f} ns", nanoseconds);
}

// Markdown, padded so that it reads well in a terminal too.
std::string markdown(std::vector<Row> rows)
{
    const auto width_of = [](const std::string& text) {
        return static_cast<size_t>(std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; }));
    };
    std::vector<size_t> widths(rows.front().size());
    for (const auto& row : rows)
        for (size_t column = 0; column < row.size(); ++column)
            widths[column] = std::max(widths[column], width_of(row[column]));
    Row rule;
    for (const size_t width : widths)
        rule.emplace_back(width, '-');
    rows.insert(rows.begin() + 1, rule);

    std::string text;
    for (const auto& row : rows) {
        for (size_t column = 0; column < row.size(); ++column)
            text += fmt::format("| {}{:{}} ", row[column], "", widths[column] - width_of(row[column]));
        text += "|\n";
    }
    return text;
}

// "12.3 (11.9–12.6)"
std::string with_spread(const Summary& summary)
{
    if (std::isnan(summary.median) || summary.lower == summary.upper)
        return number(summary.median);
    return fmt::format("{} ({}–{})", number(summary.median), number(summary.lower), number(summary.upper));
}

// Without the rows that were not measured.
std::vector<Row> measured(std::vector<Row> rows)
{
    std::erase_if(rows, [](const Row& row) { return row[1] == "-"; });
    return rows;
}

const std::pair<std::string, const char*> contenders[] = {
    {"floor", "Floor"},          {"batch", "C API, each of a batch"}, {"api", "C API"},
    {"replica", "umad, warmed"}, {"exact", "umad, asked before"},     {"lid", "umad, warmed, by LID"},
    {"opasadb", "opasadb"},      {"opensm", "OpenSM on ibsim"}};

std::vector<Row> lookup_table(const Results& results)
{
    std::vector<Row> rows{{"One lookup", "2,000 paths", "48,000 paths", "Instructions"}};
    for (const auto& [key, name] : contenders)
        rows.push_back({name, time_text(results[key + " 2000"]), time_text(results[key + " 48000"]),
                        number(std::round(results[key + " instructions"]))});
    return measured(rows);
}

std::vector<Row> hit_ratio_table(const Results& results)
{
    const auto row = [&](const char* name, const std::string& first, const std::string& second) -> Row {
        return {name, with_spread(results.ratio(first + " 2000", second + " 2000")),
                with_spread(results.ratio(first + " 48000", second + " 48000"))};
    };
    return measured({{"Ratio of times", "2,000 paths", "48,000 paths"},
                     row("opasadb over umad, warmed", "opasadb", "replica"),
                     row("opasadb over umad, asked before", "opasadb", "exact"),
                     row("C API over the floor", "api", "floor"),
                     row("Each of a batch over the floor", "batch", "floor")});
}

std::vector<Row> other_build_table(const Results& results)
{
    std::vector<Row> rows{{"The other build's time over ours", "2,000 paths", "48,000 paths", "Its instructions"}};
    for (const auto& [key, name] : contenders)
        rows.push_back({name, with_spread(results.ratio("other " + key + " 2000", key + " 2000")),
                        with_spread(results.ratio("other " + key + " 48000", key + " 48000")),
                        number(std::round(results["other " + key + " instructions"]))});
    return measured(rows);
}

std::string lookup_chart(const Results& results)
{
    std::string data;
    for (const auto& [key, name] : contenders)
        if (const double small = results[key + " 2000"]; !std::isnan(small)) {
            const double large = results[key + " 48000"];
            data += fmt::format("{}\t{}\t{}\t{}\t{}\n", name, small, time_text(small), large, time_text(large));
        }
    return data;
}

const std::pair<const char*, const char*> job_starts[] = {
    {"job plain", "Without sacache"}, {"job cold", "With sacache, no agent yet"}, {"job warm", "After sacache warm"}};

std::vector<Row> job_table(const Results& results)
{
    std::vector<Row> rows{{"256 processes × 2,048 peers", "Path queries at the SA", "Time"}};
    for (const auto& [key, name] : job_starts)
        rows.push_back({name, number(results[key + std::string(" queries")]), time_text(results[key])});
    rows.push_back({"Asking nothing", number(results["job idle queries"]), time_text(results["job idle"])});
    return measured(rows);
}

std::string job_chart(const Results& results)
{
    std::string data;
    for (const auto& [key, name] : job_starts) {
        const double queries = results[key + std::string(" queries")];
        data += fmt::format("{}\t{}\t{}\n", name, queries, number(queries));
    }
    return data;
}

std::vector<Row> cost_table(const Results& results)
{
    std::vector<Row> rows{{"Measure", "Result", "From"}};
    const auto ratio = [&](const char* measure, const std::string& first, const std::string& second) {
        rows.push_back({measure, with_spread(results.ratio(first, second)),
                        time_text(results[first]) + " against " + time_text(results[second])});
    };
    const auto value = [&](const char* measure, double result, const std::string& detail = "") {
        rows.push_back({measure, number(result), detail});
    };
    ratio("OpenSM over a hit", "opensm 2000", "hit on ibsim");
    ratio("Hit at 48,000 paths over 2,000, warmed", "replica large", "replica small");
    ratio("The same, asked before", "exact large", "exact small");
    value("System calls in 2,000 hits", results["system calls"]);
    value("Allocations in 2,000 hits", results["allocations"]);
    ratio("Hit with a process a core, over one alone", "hit in processes", "hit alone");
    ratio("Hit with a thread a core, over one alone", "hit in threads", "hit alone");
    ratio("Cold miss over the plain query", "miss", "opensm 2000");
    ratio("The same, 32 in flight", "pipelined miss", "pipelined opensm");
    ratio("Cold miss on real descriptors, over the plain query", "real fd miss", "real fd plain");
    ratio("The same, 32 in flight", "real fd pipelined miss", "real fd pipelined plain");
    const auto cpu = [&](const char* measure, const std::string& name, double unit) {
        const Summary time = results.summary(name + " cpu");
        rows.push_back({measure, with_spread({time.median / unit, time.lower / unit, time.upper / unit}),
                        "and " + number(results[name + " wake-ups"]) + " wake-ups a second"});
    };
    cpu("Agent with 256 idle holders, ms of CPU a second", "idle", 1e6);
    cpu("100 notices a second on 40,000 hosts, % of a core", "notices 1", 1e7);
    cpu("The same, with 8 replicas", "notices 8", 1e7);
    value("Replica, bytes a path", results["replica bytes 48000"] / 48000,
          "and " + number(results["agent bytes 48000"] / 48000) + " in the agent");
    value("Replica size, 48,000 over 4,800", results["replica bytes 48000"] / results["replica bytes 4800"]);
    ratio("Agent's CPU for warm, 48,000 over 4,800", "warm 48000", "warm 4800");
    ratio("Warmed job start over asking nothing", "job warm", "job idle");
    ratio("`/bin/true`, over an empty library", "true cached", "true empty");
    ratio("Other MADs on a real fd, over no preload", "others cached", "others plain");
    ratio("SMPs on ibsim, over no preload", "smps cached", "smps plain");
    return measured(rows);
}

// One core of an SA that spends on each query and each record what OpenSM did here.
std::vector<Row> projection_table(const Results& results)
{
    constexpr double hosts = 40'000, processes = 256, peers = 2'048;
    const double get = results["opensm cpu a get"], record = results["opensm cpu a record"];
    const auto row = [&](const char* name, double gets, double tables) -> Row {
        return {name, number(hosts * (gets + tables)), time_text(hosts * (gets * get + tables * hosts * record))};
    };
    if (std::isnan(get))
        return {};
    return {{"40,000 hosts, at " + time_text(get) + " a query and " + time_text(record) + " a record", "Path queries",
             "SA CPU time"},
            row("Without sacache", processes * peers, 0),
            row("With sacache, each peer asked once a host", peers, 0),
            row("With `sacache warm`: a table of 40,000 a host", 0, 1),
            row("Any later job, within `max_age`", 0, 0)};
}

} // namespace

Summary Summary::of(std::vector<double> rounds)
{
    if (rounds.empty())
        return {};
    std::ranges::sort(rounds);
    const size_t last = rounds.size() - 1;
    return {(rounds[last / 2] + rounds[(last + 1) / 2]) / 2, rounds[last / 4], rounds[last - last / 4]};
}

std::vector<double> Results::rounds(const std::string& name) const
{
    const auto found = rounds_.find(name);
    return found == rounds_.end() ? std::vector<double>{} : found->second;
}

Summary Results::ratio(const std::string& first, const std::string& second) const
{
    std::vector<double> ratios = rounds(first);
    const std::vector<double> divisors = rounds(second);
    ratios.resize(std::min(ratios.size(), divisors.size()));
    for (size_t round = 0; round < ratios.size(); ++round)
        ratios[round] /= divisors[round];
    return Summary::of(ratios);
}

void Results::report(const std::string& directory) const
{
    const std::pair<const char*, std::vector<Row>> tables[] = {
        {"lookups", lookup_table(*this)}, {"ratios", hit_ratio_table(*this)},      {"other", other_build_table(*this)},
        {"job", job_table(*this)},        {"projection", projection_table(*this)}, {"costs", cost_table(*this)}};
    for (const auto& [name, rows] : tables) {
        if (rows.size() < 2)
            continue;
        fmt::print("\n{}", markdown(rows));
        write_file(fmt::format("{}/{}.md", directory, name), markdown(rows));
    }
    write_file(directory + "/lookups.tsv", lookup_chart(*this));
    write_file(directory + "/job.tsv", job_chart(*this));
}

} // namespace sacache::test
