#pragma once

#include "base/clock.hpp"

#include <poll.h>
#include <span>

namespace sacache {

// What an object that never blocks asks its owner to wait for.
struct Wait {
    // Its fd is negative if there is nothing to poll.
    pollfd descriptor{-1, 0, 0};
    // On the precise clock.
    Millis until = forever;
};

// Returns what poll() does.
inline int poll_until(std::span<pollfd> fds, Millis until)
{
    const timespec timeout = to_timespec(until - precise_now());
    return ppoll(fds.data(), fds.size(), until == forever ? nullptr : &timeout, nullptr);
}

inline int poll_until(Wait wait)
{
    return poll_until({&wait.descriptor, 1}, wait.until);
}

} // namespace sacache
