#pragma once

#include <cstdint>
#include <ctime>
#include <limits>

namespace sacache {

// A span of time, or a moment on the host's monotonic clock.
using Millis = std::int64_t;

// Far enough away, and still safe to add to.
inline constexpr Millis forever = std::numeric_limits<Millis>::max() / 4;

inline Millis to_millis(const timespec& time)
{
    return time.tv_sec * 1000 + static_cast<std::uint32_t>(time.tv_nsec) / 1'000'000;
}

inline Millis read_clock(clockid_t clock)
{
    timespec time;
    clock_gettime(clock, &time);
    return to_millis(time);
}

// For ages. It lags by a scheduler tick, and never enters the kernel.
inline Millis coarse_now()
{
    return read_clock(CLOCK_MONOTONIC_COARSE);
}

// For timeouts.
inline Millis precise_now()
{
    return read_clock(CLOCK_MONOTONIC);
}

using Nanos = std::int64_t;

// Since 1970. For showing to people.
inline Nanos time_of_day()
{
    timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

inline timespec to_timespec(Millis span)
{
    return span > 0 ? timespec{span / 1000, span % 1000 * 1'000'000} : timespec{};
}

} // namespace sacache
