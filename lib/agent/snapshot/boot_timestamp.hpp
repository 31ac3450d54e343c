#pragma once

#include "base/clock.hpp"

#include <array>
#include <optional>

namespace sacache {

// A point in time that can be compared with one of another boot.
struct BootTimestamp {
    // Since 1970, and since the boot.
    Millis wall = 0;
    Millis uptime = 0;
    // The kernel's, as text. Zero if it is unknown.
    std::array<char, 36> boot_id{};

    static BootTimestamp now();

    // The longest that any clock gives. Empty if the clocks contradict each other.
    std::optional<Millis> since(const BootTimestamp& earlier) const;
};

} // namespace sacache
