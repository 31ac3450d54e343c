#include "agent/activity/reports.hpp"

#include "mad/text.hpp"

#include <nlohmann/json.hpp>

namespace sacache {
namespace {

constexpr Millis trace_interval = 20;

} // namespace

Reports::Reports(ServedPort& port, Recorder& recorder, WireRequests& wire, ClientLogs& logs)
    : port_(port), recorder_(recorder), wire_(wire), logs_(logs), feeding_(port.loop(), [this] { feed_tracers(); }),
      counting_since_(port.loop().now())
{
}

bool Reports::control(Connection& connection, std::uint64_t id, const nlohmann::json& request)
{
    const nlohmann::json& command = request.at("command");
    if (command != "report" && command != "trace")
        return false;
    logs_.read_all();
    if (command == "report") {
        connection.send_json(id, report_for(connection.peer()));
        return true;
    }
    recorder_.tracers().add(connection, request);
    feed_tracers();
    connection.send_json(id, {{"tracing", true}});
    return true;
}

void Reports::describe(nlohmann::json& port) const
{
    port["counted_s"] = seconds_counted();
}

nlohmann::json Reports::report_for(const Peer& peer) const
{
    const bool sees_all = peer.is_privileged();
    nlohmann::json report = {{"guid", to_string(port_.state().guid)},
                             {"started_ns", started_at_},
                             {"seconds", seconds_counted()},
                             {"all_users", sees_all},
                             {"would_add", sees_all ? wire_.own_queries() : 0}};
    recorder_.counts().describe(report, sees_all ? std::nullopt : std::optional(peer.user));
    return report;
}

void Reports::feed_tracers()
{
    logs_.read_all();
    Tracers& tracers = recorder_.tracers();
    tracers.flush();
    port_.trace_hits_of(tracers.traced_users());
    if (!tracers.empty())
        feeding_.start_in(trace_interval);
}

} // namespace sacache
