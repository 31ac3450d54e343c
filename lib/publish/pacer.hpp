#pragma once

#include "base/clock.hpp"

#include <algorithm>

namespace sacache::publish {

// Keeps a publisher to a tenth of the SA's time, after a first burst in which a short pass runs at full speed.
class Pacer {
public:
    static constexpr Millis burst = 3'000;

    // The SA worked on a query from `sent_at` until `answered_at`.
    void charge(Millis sent_at, Millis answered_at)
    {
        paid_until_ = std::max(paid_until_, sent_at) + share * (answered_at - sent_at);
    }
    Millis next_query_at() const { return paid_until_ - share * burst; }

private:
    static constexpr Millis share = 10;

    Millis paid_until_ = 0;
};

} // namespace sacache::publish
