#include "trace/trace_line.hpp"

#include "agent/activity/tracers.hpp"
#include "base/text/text.hpp"
#include "mad/member_record.hpp"
#include "mad/text.hpp"
#include "path_text.hpp"
#include "report/report.hpp"

#include <infiniband/umad_str.h>
#include <nlohmann/json.hpp>

namespace sacache {
namespace {

constexpr Nanos nanos_in_a_second = 1'000'000'000;

std::string columns(const std::array<std::string, 8>& cells)
{
    return fmt::format("{:<15}  {:<9}  {:<20}  {:<8}  {:<6}  {:<10}  {:>7}  {}", cells[0], cells[1], cells[2], cells[3],
                       cells[4], cells[5], cells[6], cells[7]);
}

template <std::size_t size>
std::string text_in_field(const char (&field)[size])
{
    return {field, strnlen(field, size)};
}

std::string clock_text(Nanos time)
{
    const std::time_t seconds = time / nanos_in_a_second;
    std::tm parts{};
    localtime_r(&seconds, &parts);
    return fmt::format("{:02}:{:02}:{:02}.{:06}", parts.tm_hour, parts.tm_min, parts.tm_sec,
                       std::abs(time % nanos_in_a_second) / 1000);
}

std::string latency_text(Nanos latency)
{
    const auto nanos = static_cast<double>(latency);
    return latency < 0    ? "-"
           : nanos < 1e4  ? fmt::format("{}ns", latency)
           : nanos < 1e7  ? fmt::format("{:.0f}us", nanos / 1e3)
           : nanos < 1e10 ? fmt::format("{:.0f}ms", nanos / 1e6)
                          : fmt::format("{:.0f}s", nanos / 1e9);
}

std::optional<QueryKey> path_query_in(const TracedRequest& line)
{
    QueryKey key;
    return KeyMaker().make(MadView(line.request), line.route, key) && key.is_path() ? std::optional(key) : std::nullopt;
}

std::string question_text(const TracedRequest& line)
{
    const MadView mad(line.request);
    const std::string attribute = attribute_name(mad.attribute());
    if (const auto key = path_query_in(line)) {
        const std::string destination = key->mask & path_mask::dgid ? ", dgid=" + to_string(key->path().dgid())
                                        : key->mask & path_mask::dlid
                                            ? fmt::format(", dlid={}", raw(key->path().dlid()))
                                            : "";
        return fmt::format("{} {}{}", attribute, query_text(*key), destination);
    }
    const std::string start = attribute + ' ' + umad_method_str(UMAD_CLASS_SUBN_ADM, mad.method());
    if (mad.attribute() != UMAD_SA_ATTR_MCMEMBER_REC || !(mad.component_mask() & UMAD_SA_MCM_COMP_MASK_MGID))
        return fmt::format("{}, mask={}", start, to_hex(mad.component_mask(), 1));
    const auto member = mad.record<Member>();
    const bool has_state = mad.component_mask() & UMAD_SA_MCM_COMP_MASK_JOIN_STATE;
    return fmt::format("{}, mgid={}{}", start, to_string(member.mgid()),
                       has_state ? fmt::format(", join_state={}", member.state().bits()) : "");
}

// Empty for a success, and if the end was not seen.
std::string failure_text(const TracedRequest& line)
{
    const std::uint16_t status = line.response_length > 0 ? MadView(line.response).status() : 0;
    if (line.error != 0)
        return line.error == ETIMEDOUT ? "timed out" : std::strerror(line.error);
    if (status == 0)
        return "";
    const __be16 on_wire = htobe16(status);
    return fmt::format("status {}, {}", to_hex(status, 4),
                       status >> 8 ? umad_sa_mad_status_str(on_wire) : umad_common_mad_status_str(on_wire));
}

const char* reason_name(const TracedRequest& line)
{
    return reason_texts.at(raw(line.reason)).name;
}

} // namespace

std::string trace_heading()
{
    return columns({"TIME", "PORT", "PROGRAM[PID]", "USER", "ORIGIN", "VERDICT", "LATENCY", "QUESTION (REASON)"});
}

std::string trace_text(const TracedRequest& line, const std::string& port, const std::string& user)
{
    std::string question = question_text(line);
    if (line.reason != Reason::none && line.reason != Reason::observed)
        question += fmt::format(" ({})", reason_text(reason_name(line), text_in_field(line.rule)));
    if (const std::string failure = failure_text(line); !failure.empty())
        question += ": " + failure;
    const std::string process = text_in_field(line.program) + (line.pid ? fmt::format("[{}]", line.pid) : "");
    return columns({clock_text(line.time), printable(port), process.empty() ? "-" : printable(process), printable(user),
                    line.verdict == Verdict::own ? "-" : origin_names.at(raw(line.origin)),
                    verdict_names.at(raw(line.verdict)), latency_text(line.latency), printable(question)});
}

nlohmann::json trace_json(const TracedRequest& line, const std::string& port, const std::string& user)
{
    const auto seconds = [](Nanos nanos) { return static_cast<double>(nanos) / nanos_in_a_second; };
    const MadView mad(line.request);
    nlohmann::json fields = {
        {"time_s", seconds(line.time)},
        {"port", port},
        {"program", text_in_field(line.program)},
        {"pid", line.pid},
        {"user", user},
        {"attribute", attribute_name(mad.attribute())},
        {"method", umad_method_str(UMAD_CLASS_SUBN_ADM, mad.method())},
        {"question", question_text(line)},
        {"verdict", verdict_names.at(raw(line.verdict))},
    };
    if (line.verdict != Verdict::own)
        fields["origin"] = origin_names.at(raw(line.origin));
    if (const auto key = path_query_in(line))
        fields["query"] = query_json(*key);
    if (line.reason != Reason::none)
        fields["reason"] = reason_name(line);
    if (line.rule[0])
        fields["rule"] = text_in_field(line.rule);
    if (line.latency >= 0)
        fields["latency_s"] = seconds(line.latency);
    if (line.response_length > 0)
        fields["status"] = MadView(line.response).status();
    if (const std::string failure = failure_text(line); !failure.empty())
        fields["failure"] = failure;
    return fields;
}

} // namespace sacache
