// The bodies of the messages that only the C API uses.
#pragma once

#include "mad/types.hpp"

namespace sacache {

// What a connection watches. It replaces the connection's earlier one.
struct Interest {
    std::uint8_t paths = 0;
    std::uint8_t groups = 0;

    bool operator==(const Interest&) const = default;
};

// A `dropped` message lists no more GIDs than this. An empty one stands for everything.
inline constexpr std::size_t max_dropped_named = 256;

struct InvalidateResult {
    // Zero or an errno.
    std::int32_t error = 0;
};

struct PortCounters {
    std::uint64_t hits = 0;
    std::uint64_t misses = 0;
    std::uint64_t merged = 0;
    std::uint64_t passed = 0;
    std::uint64_t entries = 0;
};

} // namespace sacache
