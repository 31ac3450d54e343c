// Reads the agent's answer to `status`, to which each of its services adds fields of its own.
#pragma once

#include <nlohmann/json.hpp>

namespace sacache {

// Throws NoAgent.
nlohmann::json ask_status();

// Null if there is none.
const nlohmann::json& field(const nlohmann::json& object, const char* name);
// Zero if there is none.
double figure(const nlohmann::json& object, const char* name);

// One line: its version, its process and its age.
std::string agent_summary(const nlohmann::json& status);
std::string port_label(const nlohmann::json& port);
// Empty if there was no lookup.
std::string hit_rate_text(double hits, double misses);

} // namespace sacache
