// Asks the agent for its reports, and reads them. Each of its services adds fields of its own to `status`.
#pragma once

#include "base/clock.hpp"
#include "mad/types.hpp"

#include <nlohmann/json.hpp>

namespace sacache {

// Throws NoAgent.
nlohmann::json ask_status();
// Sends `command` to each port that `port` names, and joins the lists of that name, adding "port" to each item.
nlohmann::json ask_each_port(const char* command, const std::string& port, Millis timeout);

// Node descriptions by port GUID. Empty if no agent answers, since a listing has to work without one.
using NodeNames = std::map<Guid, std::string>;
NodeNames ask_node_names(Guid local_port);

// Null if there is none.
const nlohmann::json& field(const nlohmann::json& object, const char* name);
// Empty if there is none.
std::string text_field(const nlohmann::json& object, const char* name);
// Zero if there is none.
double figure(const nlohmann::json& object, const char* name);

// One line: its version, its process and its age.
std::string agent_summary(const nlohmann::json& status);
std::string port_label(const nlohmann::json& port);
// The name for a user id, or else the number.
std::string user_label(const nlohmann::json& user);
// Empty if there was no lookup.
std::string hit_rate_text(double hits, double misses);

} // namespace sacache
