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

// What became of requests. Each is counted under one heading.
struct Stats {
    std::uint64_t hits = 0;
    // It caused a query to the SA.
    std::uint64_t misses = 0;
    // It shared another's query.
    std::uint64_t merged = 0;
    // It went to the wire.
    std::uint64_t passed = 0;

    Stats& operator+=(const Stats& other)
    {
        return *this = {hits + other.hits, misses + other.misses, merged + other.merged, passed + other.passed};
    }
};

struct PortCounters : Stats {
    std::uint64_t entries = 0;
};

} // namespace sacache
