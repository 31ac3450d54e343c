#pragma once

#include "agent/config/config.hpp"

namespace sacache {

// A sentence for each rule of the file that can never match, or that serves what a built-in storage rule would have
// refreshed. Ports are checked only if the host has some, since a config is often written elsewhere.
std::vector<std::string> rule_warnings(const Config& config, const std::vector<PortState>& local_ports);

} // namespace sacache
