// The bodies of the messages that ask the agent to warm the cache, and that tell how it goes.
#pragma once

#include "base/clock.hpp"

namespace sacache {

// Followed by the destinations, one on each line: a GID, a GUID, a LID, a node name or a Slurm hostlist.
// With no text, the whole fabric is warmed. Hanging up ends the job.
struct WarmRequest {
    enum Flag : std::uint32_t {
        with_pkey = 1 << 0,
        with_service_id = 1 << 1,
        // Fetch even what is fresh. An agent of 0.1.0, which always does, refuses this flag.
        force = 1 << 2,
    };
    static constexpr Millis usual_timeout = 60'000;
    static constexpr Millis max_wait = 3'600'000;

    std::uint32_t flags = 0;
    std::uint16_t pkey = 0;
    std::uint16_t unused = 0;
    std::uint64_t service_id = 0;
    // The agent waits a random part of `stagger`, and `timeout` runs from then. Neither may exceed max_wait.
    Millis timeout = usual_timeout;
    Millis stagger = 0;
};

// At least once a second, and ten times at most. The total is zero while it is unknown.
struct WarmProgress {
    std::uint32_t done = 0;
    std::uint32_t total = 0;
};

// Followed by text, with one line for each problem.
struct WarmResult {
    // Zero or an errno. ENOENT: some destinations are unknown, ambiguous or have no path, and the rest are warm.
    // ETIMEDOUT: what had come by then is warm. EINVAL, E2BIG: the request is bad, or names too many.
    // EBUSY: the user is over a limit. EIO: the port is down, or the SA refused.
    std::int32_t error = 0;
    // Paths fetched or still fresh, and destinations that were left cold.
    std::uint32_t paths = 0;
    std::uint32_t failed = 0;
    // Path queries that the job made or shared.
    std::uint32_t queries = 0;
    // Without the stagger.
    Millis elapsed = 0;
};

} // namespace sacache
