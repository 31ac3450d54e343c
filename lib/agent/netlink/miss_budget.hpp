#pragma once

#include "base/clock.hpp"

#include <algorithm>
#include <cstdint>

namespace sacache {

// Decides whether the agent may ask the SA for a path that the kernel wants.
//
// If the SA's answer is late or is an error, the kernel asks again itself, and the agent's query was one too many. Such
// queries must be paid for by those that the cache has saved. While they are not, misses are left to the kernel, but
// for one trial after each of a series of growing pauses.
class MissBudget {
public:
    static constexpr Millis first_pause = 1'000;
    static constexpr Millis max_pause = 64'000;
    // So that yesterday's hits do not pay for today's overload.
    static constexpr std::int64_t max_balance = 1'024;

    bool may_ask(Millis now) const { return balance_ >= 0 || now >= next_trial_; }

    void asked(Millis now)
    {
        if (balance_ < 0)
            next_trial_ = now + pause_;
    }

    // A hit, or a request that shared another's query.
    void saved_query()
    {
        balance_ = std::min(balance_ + 1, max_balance);
        if (balance_ > 0)
            pause_ = first_pause;
    }

    // The SA is quick again, so the debt is dropped. The pause stays long until the cache has shown a gain.
    void answered_in_time() { balance_ = std::max<std::int64_t>(balance_, 0); }

    void wasted_queries(std::int64_t count, Millis now)
    {
        balance_ -= count;
        if (balance_ >= 0)
            return;
        next_trial_ = now + pause_;
        pause_ = std::min(2 * pause_, max_pause);
    }

private:
    std::int64_t balance_ = 0;
    Millis pause_ = first_pause;
    Millis next_trial_ = 0;
};

} // namespace sacache
