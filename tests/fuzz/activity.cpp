// Report files, and the request logs that clients write.
#include "agent/activity/cacheability.hpp"
#include "agent/activity/forecast.hpp"
#include "base/text/text.hpp"
#include "fuzz/target.hpp"
#include "report/report.hpp"

#include <nlohmann/json.hpp>

namespace sacache::fuzz {
namespace {

void read_report(Bytes input)
try {
    const nlohmann::json written = Report::parse(text_of(input), "report").to_json();
    expect(Report::parse(written.dump(), "again").to_json() == written, "a report that is written reads back the same");
} catch (const InputError& error) {
    expect(error.what() == printable(error.what()), "an error is safe to print");
    expect(std::string_view(error.what()).starts_with("report"), "only the input is refused, and by its name");
}

std::vector<Input> report_seeds()
{
    Report report;
    report.sources[{"node1", "0x1", 5}] = 60;
    report.programs[{"mpi", "umad", "ann"}] = {{1, 2, 3, 4, 5, 6}, 4};
    report.at_sa[{"PathRecord", "refresh_rule", "storage"}] = 7;
    return {input_of(report.to_json().dump()), input_of(report.to_json().dump(1))};
}

constexpr PortState logging_port{.guid = Guid{1}, .prefix = link_local_prefix, .lid = Lid{2}, .active = 1};

// The input is the start of a log, from its first slot on.
void read_request_log(Bytes input)
{
    const auto log = std::make_unique<RequestLog>();
    std::copy_n(input.data(), std::min(input.size(), sizeof *log), reinterpret_cast<std::uint8_t*>(log.get()));
    QueryForecast forecast;
    std::uint64_t next = 1;
    LogEntry entry;
    for (std::uint64_t last = 0; log->read(next, entry) && next > last; last = next) {
        QueryKey key;
        const std::uint8_t method = MadView(entry.mad).method();
        if (why_not_cacheable(entry, logging_port, key) != Reason::none || method == UMAD_METHOD_SET ||
            method == UMAD_SA_METHOD_DELETE)
            continue;
        expect(key.is_cacheable(logging_port), "what has no reason to pass is cacheable");
        const ForecastConditions conditions{.max_age = 10, .capacity = 4};
        forecast.ask({.key = key, .max_age = 10}, conditions, 0);
        expect(forecast.ask({.key = key, .max_age = 10}, conditions, 1) == Reason::none, "a repeated query would hit");
    }
}

std::vector<Input> request_log_seeds()
{
    const auto log = std::make_unique<RequestLog>();
    std::uint64_t number = 0;
    for (const SaPacket& mad : {PathQuery().from(logging_port.lid).to(Lid{3}).request(UMAD_METHOD_GET),
                                MemberRequest::probe(Gid::of(0xff12ULL << 48, Guid{1}), logging_port.gid()).packet()}) {
        LogEntry entry{.route = {PKey{0xffff}}};
        entry.set_mad(MadView(mad));
        log->write(++number, entry);
    }
    return {joined({bytes_of(*log).first((number + 1) * (sizeof *log / RequestLog::capacity))})};
}

const Target report_target("report", read_report, report_seeds);
const Target request_log_target("log", read_request_log, request_log_seeds);

} // namespace
} // namespace sacache::fuzz
