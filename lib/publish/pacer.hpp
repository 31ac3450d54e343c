#pragma once

#include "base/clock.hpp"

#include <algorithm>

namespace sacache::publish {

// Keeps a publisher to a tenth of the SA's time, after a first burst in which a short pass runs at full speed.
class Pacer {
public:
    static constexpr Millis burst = 3'000;

    // Time far beyond what the records can have cost is not ours: the SA answers nothing while the SM computes routes,
    // and the pass after that is the one that must not be late.
    void charge(Millis sent_at, Millis answered_at, std::size_t records)
    {
        const Millis longest = 50 + static_cast<Millis>(records / 50);
        paid_until_ = std::max(paid_until_, sent_at) + share * std::min(answered_at - sent_at, longest);
    }
    Millis next_query_at() const { return paid_until_ - share * burst; }

private:
    static constexpr Millis share = 10;

    Millis paid_until_ = 0;
};

} // namespace sacache::publish
