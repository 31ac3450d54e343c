#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

namespace sacache::test {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Duration = std::chrono::milliseconds;

// How long to wait for what should happen at once. Only a failing test waits this long, so it can be generous.
inline constexpr Duration wait_limit = 60s;

// Whether the condition came true in time. It is always tried once more after the deadline has passed.
template <typename Condition>
[[nodiscard]] bool eventually(Condition&& condition, Duration limit = wait_limit)
{
    const auto deadline = Clock::now() + limit;
    for (auto pause = 200us;; pause = std::min(pause * 2, 50'000us)) {
        const bool last_try = Clock::now() >= deadline;
        if (condition())
            return true;
        if (last_try)
            return false;
        std::this_thread::sleep_for(pause);
    }
}

// Whether the condition held every time it was tried during the period.
template <typename Condition>
[[nodiscard]] bool throughout(Duration period, Condition&& condition)
{
    return !eventually([&] { return !condition(); }, period);
}

} // namespace sacache::test
