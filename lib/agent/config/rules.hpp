#pragma once

#include "agent/config/config.hpp"
#include "agent/config/section.hpp"

namespace sacache {

// The longest duration that any setting takes.
inline constexpr Millis max_setting = Millis{365} * 24 * 3'600'000;

// The file's [[rule]] tables, followed by the built-in rules.
std::vector<PortRule> read_rules(Section& file);

} // namespace sacache
