#include "report/report.hpp"

#include "base/text/text_file.hpp"
#include "status_report.hpp"

#include <numeric>
#include <unistd.h>

namespace sacache {
namespace {

constexpr std::uint64_t report_format = 1;
// Sums stop here, so that none can wrap around and every difference has a sign.
constexpr std::uint64_t max_count = std::uint64_t{1} << 59;

void add_count(std::uint64_t& sum, std::uint64_t count)
{
    sum = std::min(sum + std::min(count, max_count), max_count);
}

const nlohmann::json& field_of_kind(const nlohmann::json& object, const char* name,
                                    bool (nlohmann::json::*is_kind)() const noexcept, const char* kind)
{
    const nlohmann::json& value = field(object, name);
    if (!(value.*is_kind)())
        throw InputError(fmt::format("expected {} for \"{}\"", kind, name));
    return value;
}

std::uint64_t count_in(const nlohmann::json& object, const char* name)
{
    return field_of_kind(object, name, &nlohmann::json::is_number_unsigned, "a whole number from 0 up");
}

const nlohmann::json& list_in(const nlohmann::json& object, const char* name)
{
    return field_of_kind(object, name, &nlohmann::json::is_array, "a list");
}

// Null stands for an empty one.
std::string text_in(const nlohmann::json& object, const char* name)
{
    if (field(object, name).is_null())
        return "";
    return field_of_kind(object, name, &nlohmann::json::is_string, "a string");
}

nlohmann::json text_or_null(const std::string& text)
{
    return text.empty() ? nlohmann::json() : nlohmann::json(text);
}

// The part that the agent's reply and our own output have in common.
Report counts_in(const nlohmann::json& document)
{
    Report report;
    report.has_all_users = field_of_kind(document, "all_users", &nlohmann::json::is_boolean, "true or false");
    add_count(report.would_add, count_in(document, "would_add"));
    std::map<uid_t, std::string> user_names;
    for (const nlohmann::json& row : list_in(document, "programs")) {
        Report::Counts counts{.would_hit_unshared = count_in(row, "would_hit_unshared")};
        for (std::size_t verdict = 0; verdict < counts.verdicts.size(); ++verdict)
            counts.verdicts[verdict] = count_in(row, verdict_names[verdict]);
        const nlohmann::json& user = field(row, "user");
        // A look-up may go over the network.
        if (user.is_number_unsigned() && !user_names.contains(user))
            user_names[user] = user_label(user);
        const std::string user_name = user.is_number_unsigned() ? user_names[user] : text_in(row, "user");
        report.programs[{text_in(row, "program"), text_in(row, "origin"), user_name}] += counts;
    }
    for (const nlohmann::json& row : list_in(document, "at_sa"))
        add_count(report.at_sa[{text_in(row, "attribute"), text_in(row, "reason"), text_in(row, "rule")}],
                  count_in(row, "requests"));
    return report;
}

nlohmann::json counts_json(const Report::Counts& counts)
{
    nlohmann::json row = {{"requests", counts.requests()}, {"would_hit_unshared", counts.would_hit_unshared}};
    for (std::size_t verdict = 0; verdict < counts.verdicts.size(); ++verdict)
        row[verdict_names[verdict]] = counts.verdicts[verdict];
    return row;
}

std::size_t reason_named(std::string_view name)
{
    const auto is_named = [&](const ReasonText& text) { return name == text.name; };
    return std::ranges::find_if(reason_texts, is_named) - reason_texts.begin();
}

} // namespace

std::uint64_t Report::Counts::requests() const
{
    return std::accumulate(verdicts.begin(), verdicts.end(), std::uint64_t{0});
}

Report::Counts& Report::Counts::operator+=(const Counts& other)
{
    for (std::size_t verdict = 0; verdict < verdicts.size(); ++verdict)
        add_count(verdicts[verdict], other.verdicts[verdict]);
    add_count(would_hit_unshared, other.would_hit_unshared);
    return *this;
}

Report Report::from_agent(const nlohmann::json& reply)
{
    std::array<char, 256> host{};
    gethostname(host.data(), host.size() - 1);
    Report report = counts_in(reply);
    report.sources[{host.data(), text_in(reply, "guid"), count_in(reply, "started_ns")}] = count_in(reply, "seconds");
    return report;
}

Report Report::parse(std::string_view text, const std::string& file_name)
{
    std::string decoded;
    for_each_line(text, file_name, text.size() * 2, [&](std::string_view line, std::size_t) {
        decoded += line;
        decoded += '\n';
    });
    try {
        const nlohmann::json document = nlohmann::json::parse(decoded);
        if (!field(document, "report").is_number_unsigned())
            throw InputError("expected the output of `sacache report --json`");
        if (count_in(document, "report") != report_format)
            throw InputError(fmt::format("it has format {}, and this version of sacache reads format {}",
                                         count_in(document, "report"), report_format));
        Report report = counts_in(document);
        for (const nlohmann::json& row : list_in(document, "sources")) {
            const auto started_ns = parse_number(text_in(row, "started_ns"));
            if (!started_ns)
                throw InputError("expected the digits of a time for \"started_ns\"");
            add_count(report.sources[{text_in(row, "host"), text_in(row, "guid"), *started_ns}],
                      count_in(row, "seconds"));
        }
        return report;
    } catch (const nlohmann::json::exception& error) {
        // The message starts with an id in brackets, and may end with much of the file.
        const std::string_view message = error.what();
        throw InputError(fmt::format("{}: it is not one JSON document: {}", printable(file_name),
                                     printable(message.substr(message.find("] ") + 2, 200))));
    } catch (const InputError& error) {
        throw InputError(fmt::format("{}: {}", printable(file_name), error.what()));
    }
}

void Report::merge(const Report& other)
{
    // Each report counts from its agent's start, so two from one start overlap.
    for (const auto& [source, seconds] : other.sources)
        if (!sources.emplace(source, seconds).second)
            throw InputError(
                fmt::format("port {} of {} is in an earlier report, from the same start of its agent (give "
                            "only the later one)",
                            printable(source.guid), printable(source.host)));
    has_all_users = has_all_users && other.has_all_users;
    add_count(would_add, other.would_add);
    for (const auto& [program, counts] : other.programs)
        programs[program] += counts;
    for (const auto& [reason, count] : other.at_sa)
        add_count(at_sa[reason], count);
}

Report::Totals Report::totals() const
{
    Totals totals;
    for (const auto& [program, counts] : programs)
        totals.counts += counts;
    for (const auto& [row, count] : at_sa) {
        add_count(totals.reached_sa, count);
        if (const std::size_t reason = reason_named(row.reason);
            reason >= raw(Reason::retry) && reason < reason_texts.size())
            add_count(totals.own, count);
    }
    const auto difference = [](std::uint64_t one, std::uint64_t other) {
        return static_cast<std::int64_t>(one - other);
    };
    totals.saved = difference(totals.counts.requests(), totals.reached_sa);
    totals.would_save = difference(totals.counts[Verdict::would_hit], would_add);
    totals.would_save_unshared = difference(totals.counts.would_hit_unshared, would_add);
    return totals;
}

std::vector<std::pair<Report::Program, Report::Counts>> Report::ranked_programs() const
{
    std::vector<std::pair<Program, Counts>> ranked(programs.begin(), programs.end());
    std::ranges::stable_sort(ranked, std::greater<>(), [](const auto& entry) { return entry.second.requests(); });
    return ranked;
}

nlohmann::json Report::to_json() const
{
    nlohmann::json document = {{"report", report_format}, {"all_users", has_all_users}, {"would_add", would_add}};
    for (const char* list : {"sources", "programs", "at_sa"})
        document[list] = nlohmann::json::array();
    // The time is a string, since tools such as jq round so long a number.
    for (const auto& [source, seconds] : sources)
        document["sources"].push_back({{"host", source.host},
                                       {"guid", source.guid},
                                       {"started_ns", std::to_string(source.started_ns)},
                                       {"seconds", seconds}});
    for (const auto& [program, counts] : ranked_programs()) {
        nlohmann::json row = counts_json(counts);
        row.update(nlohmann::json{{"program", text_or_null(program.name)},
                                  {"origin", text_or_null(program.origin)},
                                  {"user", text_or_null(program.user)}});
        document["programs"].push_back(std::move(row));
    }
    for (const auto& [row, count] : at_sa)
        document["at_sa"].push_back({{"attribute", row.attribute},
                                     {"reason", row.reason},
                                     {"rule", text_or_null(row.rule)},
                                     {"requests", count}});

    const Totals sums = totals();
    document["totals"] = counts_json(sums.counts);
    document["totals"].update(nlohmann::json{{"reached_sa", sums.reached_sa},
                                             {"own", sums.own},
                                             {"saved", sums.saved},
                                             {"would_save", sums.would_save},
                                             {"would_save_unshared", sums.would_save_unshared}});
    return document;
}

std::string reason_text(std::string_view name, std::string_view rule)
{
    const std::size_t reason = reason_named(name);
    const std::string text(reason < reason_texts.size() ? reason_texts[reason].explanation : name);
    return rule.empty() ? text : fmt::format("{}, by the rule \"{}\"", text, rule);
}

} // namespace sacache
