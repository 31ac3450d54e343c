#pragma once

#include "agent/groups/mcast_state.hpp"

#include <nlohmann/json_fwd.hpp>

namespace sacache {

// An array with an object for each group, for `sacache groups`. MTU and rate are the wire's codes.
nlohmann::json list_groups(const McastState& recorded, Millis now);

} // namespace sacache
