#include "inspect/diagnosis.hpp"

#include "agent/agent.hpp"
#include "agent/config/config.hpp"
#include "output.hpp"
#include "status_report.hpp"

namespace sacache {
namespace {

// An idle host asks nothing, so old timeouts must lapse: a node that was drained for them would never come back.
constexpr double silence_remembered_s = 300;
// Fewer may be requests that a busy SA has dropped.
constexpr double critical_timeouts = 3;

void diagnose_active_port(const nlohmann::json& port, std::vector<Problem>& problems)
{
    const auto add = [&](Check check, Severity severity, const std::string& text) {
        problems.push_back({check, severity, port_label(port) + ": " + text});
    };
    if (const double timeouts = figure(port, "sa_timeouts_in_a_row");
        timeouts > 0 && figure(port, "sa_last_timeout_age_s") < silence_remembered_s)
        add(Check::sa_silent, timeouts >= critical_timeouts ? Severity::critical : Severity::warning,
            fmt::format("the SA is silent ({} timed out since its last answer)",
                        counted(static_cast<std::uint64_t>(timeouts), "request", "requests")));
    if (const double holds = figure(field(port, "multicast"), "broken_holds"); holds > 0)
        add(Check::broken_holds, Severity::critical,
            counted(static_cast<std::uint64_t>(holds), "multicast hold is", "multicast holds are") +
                " broken (see `sacache groups`)");

    const nlohmann::json& signals = field(port, "signals");
    if (field(signals, "notices") == "off" && field(port, "notices_enabled") != false)
        add(Check::notices, Severity::warning, text_field(signals, "warning"));
    if (const std::string problem = text_field(field(port, "relay"), "problem"); !problem.empty())
        add(Check::notices, Severity::warning, "notices are not relayed: " + problem);

    if (const nlohmann::json& published = field(port, "published"); field(published, "stale") == true)
        add(Check::publisher, Severity::warning,
            "the publisher is stale" + (published.contains("problem") ? ": " + text_field(published, "problem") : ""));
}

} // namespace

std::vector<Problem> diagnose(const nlohmann::json& status, bool named)
{
    std::vector<Problem> problems;
    const nlohmann::json& agent = field(status, "agent");
    const nlohmann::json& ports = field(status, "ports");
    const nlohmann::json& unserved = field(agent, "unserved_ports");
    if (ports.empty())
        problems.push_back(
            {Check::no_port, Severity::critical, unserved.empty() ? no_port_message : "no port is served"});
    for (const nlohmann::json& port : named ? nlohmann::json() : unserved)
        problems.push_back(field(port, "removed") == true
                               ? Problem{Check::port_removed, Severity::critical,
                                         text_field(port, "name") + ": the device was removed"}
                               : Problem{Check::port_unserved, Severity::warning,
                                         text_field(port, "name") + " is not served: " + text_field(port, "cause")});

    // Many adapters have a second port with no cable, which is no fault while another port is up.
    const auto is_active = [](const nlohmann::json& port) { return field(port, "active") == true; };
    const bool needs_all = named || std::none_of(ports.begin(), ports.end(), is_active);
    for (const nlohmann::json& port : ports)
        if (is_active(port))
            diagnose_active_port(port, problems);
        else if (needs_all || field(port, "was_active") == true)
            problems.push_back({Check::port_down, Severity::critical, port_label(port) + ": the port is down"});

    if (const std::string error = text_field(agent, "config_error"); !error.empty())
        problems.push_back(
            {Check::config, Severity::warning, "the config was rejected, and the old one is in force: " + error});
    if (const nlohmann::json& netlink = field(agent, "netlink"); field(netlink, "state") == "failed")
        problems.push_back({Check::netlink, Severity::warning,
                            "the kernel's queries are not answered: " + text_field(netlink, "error")});
    return problems;
}

std::vector<Problem> diagnose_missing_agent(const std::string& cause)
{
    std::vector<Problem> problems{{Check::agent, Severity::critical, cause}};
    try {
        load_config("");
    } catch (const InputError& error) {
        // The agent may be allowed to read what we are not.
        const bool is_told = cause.ends_with(error.what());
        if (error.code != EACCES)
            problems.push_back(
                {Check::config, Severity::critical,
                 is_told ? "the config is rejected" : fmt::format("the config is rejected: {}", error.what())});
    }
    return problems;
}

} // namespace sacache
