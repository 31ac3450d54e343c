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

const std::pair<const char*, const char*> contenders[] = {{"floor", "Floor"},
                                                          {"api", "sacache, C API"},
                                                          {"replica", "sacache, umad, warmed"},
                                                          {"exact", "sacache, umad, asked before"},
                                                          {"opasadb", "opasadb"},
                                                          {"opensm", "OpenSM on ibsim"}};

std::vector<Row> lookup_table(const Results& results)
{
    std::vector<Row> rows{{"One lookup", "2,000 paths", "48,000 paths"}};
    for (const auto& [key, name] : contenders)
        rows.push_back(
            {name, time_text(results[key + std::string(" 2000")]), time_text(results[key + std::string(" 48000")])});
    return rows;
}

std::string lookup_chart(const Results& results)
{
    std::string data;
    for (const auto& [key, name] : contenders)
        if (const double small = results[key + std::string(" 2000")]; !std::isnan(small)) {
            const double large = results[key + std::string(" 48000")];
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
    return rows;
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

class Targets {
public:
    explicit Targets(const Results& results) : results_(results) {}

    void at_most(const std::string& measure, double value, double limit, const std::string& detail = "")
    {
        add(measure, value, detail, (limit == 0 ? "" : "≤ ") + number(limit), value <= limit);
    }
    // How many times as long the first takes as the second.
    void slower(const std::string& measure, const std::string& first, const std::string& second, double limit)
    {
        at_most(measure, results_[first] / results_[second], limit, both(first, second));
    }
    void faster(const std::string& measure, const std::string& first, const std::string& second, double limit)
    {
        const double value = results_[second] / results_[first];
        add(measure, value, both(first, second), "≥ " + number(limit), value >= limit);
    }

    std::vector<Row> rows{{"Measure", "Result", "From", "Target", "Met"}};
    int missed = 0;

private:
    std::string both(const std::string& first, const std::string& second) const
    {
        return time_text(results_[first]) + " against " + time_text(results_[second]);
    }

    void add(const std::string& measure, double value, const std::string& detail, const std::string& target, bool met)
    {
        const bool measured = !std::isnan(value);
        rows.push_back({measure, number(value), measured ? detail : "", target,
                        !measured ? "not run"
                        : met     ? "yes"
                                  : "**no**"});
        missed += measured && !met;
    }

    const Results& results_;
};

Targets targets_of(const Results& results)
{
    Targets targets(results);
    targets.faster("Hit, times faster than OpenSM", "hit on ibsim", "opensm 2000", 300);
    for (const auto& [size, paths] : {std::pair<std::string, std::string>{" 2000", "2,000"}, {" 48000", "48,000"}}) {
        targets.faster("Hit, times faster than opasadb, " + paths + " warmed", "replica" + size, "opasadb" + size, 10);
        targets.faster("The same, " + paths + " asked before", "exact" + size, "opasadb" + size, 10);
        targets.slower("C API hit over the floor, " + paths + " paths", "api" + size, "floor" + size, 3);
    }
    targets.at_most("System calls in 2,000 hits", results["system calls"], 0);
    targets.at_most("Allocations in 2,000 hits", results["allocations"], 0);
    targets.slower("Hit with a process a core, over one alone", "hit in processes", "hit alone", 1.25);
    targets.slower("Hit with a thread a core, over one alone", "hit in threads", "hit alone", 1.25);
    targets.slower("Cold miss over the plain query", "miss", "opensm 2000", 2);
    targets.slower("The same, 32 in flight", "pipelined miss", "pipelined opensm", 1.1);
    targets.at_most("Replica, bytes a path", results["replica bytes 48000"] / 48000, 80,
                    "and " + number(results["agent bytes 48000"] / 48000) + " in the agent");
    targets.at_most("Replica size, 48,000 over 4,800", results["replica bytes 48000"] / results["replica bytes 4800"],
                    11);
    targets.slower("Agent's CPU for warm, 48,000 over 4,800", "warm 48000", "warm 4800", 12);
    targets.at_most("Job start, warmed: path queries", results["job warm queries"], 1);
    targets.at_most("Job start, not warmed: path queries", results["job cold queries"], 100);
    targets.slower("`/bin/true`, over an empty library", "true cached", "true empty", 1.3);
    targets.slower("Other MADs on a real fd, over no preload", "others cached", "others plain", 1.05);
    targets.slower("SMPs on ibsim, over no preload", "smps cached", "smps plain", 1.05);
    return targets;
}

// One core of an SA that spends on each query and each record what OpenSM did here.
std::vector<Row> projection_table(const Results& results)
{
    constexpr double hosts = 40'000, processes = 256, peers = 2'048;
    const double get = results["opensm cpu a get"], record = results["opensm cpu a record"];
    const auto row = [&](const char* name, double gets, double tables) -> Row {
        return {name, number(hosts * (gets + tables)), time_text(hosts * (gets * get + tables * hosts * record))};
    };
    return {{"40,000 hosts, at " + time_text(get) + " a query and " + time_text(record) + " a record", "Path queries",
             "SA CPU time"},
            row("Without sacache", processes * peers, 0),
            row("With sacache, each peer asked once a host", peers, 0),
            row("With `sacache warm`: a table of 40,000 a host", 0, 1),
            row("Any later job, within `max_age`", 0, 0)};
}

} // namespace

double Results::operator[](const std::string& name) const
{
    const auto found = values_.find(name);
    return found == values_.end() ? NAN : found->second;
}

int Results::report(const std::string& directory) const
{
    const auto targets = targets_of(*this);
    const std::pair<const char*, std::vector<Row>> tables[] = {{"lookups", lookup_table(*this)},
                                                               {"job", job_table(*this)},
                                                               {"projection", projection_table(*this)},
                                                               {"targets", targets.rows}};
    for (const auto& [name, rows] : tables) {
        fmt::print("\n{}", markdown(rows));
        write_file(fmt::format("{}/{}.md", directory, name), markdown(rows));
    }
    write_file(directory + "/lookups.tsv", lookup_chart(*this));
    write_file(directory + "/job.tsv", job_chart(*this));
    return targets.missed;
}

} // namespace sacache::test
