// Decides what is wrong with a host. `health` and `metrics` share it, so that a check and its alert agree.
#pragma once

#include "base/clock.hpp"

#include <array>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

namespace sacache {

// The values are Nagios's exit statuses.
enum class Severity { ok, warning, critical, unknown };
inline constexpr std::array severity_names{"OK", "WARNING", "CRITICAL", "UNKNOWN"};

enum class Check {
    agent,
    no_port,
    port_down,
    port_removed,
    port_unserved,
    sa_silent,
    broken_holds,
    notices,
    config,
    publisher,
    netlink,
};
inline constexpr std::array check_names{"agent",         "no_port",   "port_down",    "port_removed",
                                        "port_unserved", "sa_silent", "broken_holds", "notices",
                                        "config",        "publisher", "netlink"};

struct Problem {
    Check check;
    Severity severity;
    std::string text;
};

// From the agent's status. `named` is true if the user has chosen the ports in it: each must then be active, and the
// host's other ports are of no concern.
std::vector<Problem> diagnose(const nlohmann::json& status, bool named);
// `cause` is why no agent answers.
std::vector<Problem> diagnose_missing_agent(const std::string& cause);

} // namespace sacache
