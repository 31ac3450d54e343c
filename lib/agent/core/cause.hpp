#pragma once

#include "proto/trace_messages.hpp"

#include <optional>

namespace sacache {

// Why, and for whom, a request goes to the SA.
struct Cause {
    Reason reason = Reason::none;
    // In the port's policy, if a rule is the reason.
    std::int16_t rule = Decision::no_rule;
    // Empty for the agent's own requests.
    std::optional<uid_t> user;
};

} // namespace sacache
