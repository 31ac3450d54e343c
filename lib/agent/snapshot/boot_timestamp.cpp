#include "agent/snapshot/boot_timestamp.hpp"

#include "base/fd.hpp"

#include <algorithm>

namespace sacache {

BootTimestamp BootTimestamp::now()
{
    BootTimestamp moment{read_clock(CLOCK_REALTIME), read_clock(CLOCK_BOOTTIME)};
    const Fd file(open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC));
    if (!file || read(file.get(), moment.boot_id.data(), moment.boot_id.size()) != std::ssize(moment.boot_id))
        moment.boot_id = {};
    return moment;
}

std::optional<Millis> BootTimestamp::since(const BootTimestamp& earlier) const
{
    const Millis by_wall = wall - earlier.wall;
    if (boot_id == earlier.boot_id && boot_id[0] != 0)
        return uptime >= earlier.uptime ? std::optional(std::max(uptime - earlier.uptime, by_wall)) : std::nullopt;
    // It was before this boot, so a wall clock that says otherwise is wrong.
    return by_wall >= uptime ? std::optional(by_wall) : std::nullopt;
}

} // namespace sacache
