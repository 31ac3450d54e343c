#pragma once

#include "base/clock.hpp"

#include <algorithm>

namespace sacache {

// The longest that our own queries keep a caller's request from the SA. The promise is 100 ms, and the rest is for the
// scheduler.
inline constexpr Millis max_delay = 80;

// A pause or timeout that doubles with each failure, up to `longest`.
constexpr Millis doubled(Millis first, unsigned failures, Millis longest)
{
    return std::min(first << std::min(failures, 16U), longest);
}

} // namespace sacache
