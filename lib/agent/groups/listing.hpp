#pragma once

#include "agent/groups/mcast_state.hpp"

#include <nlohmann/json_fwd.hpp>

namespace sacache {

// An array with an object for each group, as `sacache groups` starts from. MTU and rate are the wire's codes.
nlohmann::json list_groups(const McastState& facts, Millis now);

} // namespace sacache
