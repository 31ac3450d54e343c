// The directory where an agent and its clients meet. Failures leave their cause in errno.
#pragma once

#include "base/clock.hpp"
#include "base/fd.hpp"

#include <climits>

namespace sacache {

class RunDirectory {
public:
    static constexpr const char* system_path = "/run/sacache";
    static constexpr const char* socket_name = "socket";
    static constexpr const char* lock_name = "lock";

    // SACACHE_DIR; else the system's directory, if it exists or we are root; else the user's own under /tmp.
    RunDirectory();

    // Absolute. Empty if it would be too long.
    const char* path() const { return path_; }

    // EPERM if it belongs to somebody other than root or us, or if others may write to it.
    Fd open() const;
    // The same, after making it and its parents if they are missing.
    Fd create() const;

    // A non-blocking connection to the agent. EPERM if whoever listens is neither root nor us.
    Fd connect(int directory) const;

    // Held by the agent, and by a client while it starts one. EWOULDBLOCK if it is taken.
    static Fd lock(int directory);
    // Needs the lock.
    Fd listen(int directory) const;

    // A start is marked on the lock file until the agent is ready, so the mark of a failed one stays.
    static bool mark_start(int lock, Millis now);
    static void clear_start_mark(int lock);
    static bool started_lately(int directory, Millis now);

private:
    char path_[PATH_MAX] = {};
};

} // namespace sacache
