#pragma once

#include "base/clock.hpp"

#include <algorithm>
#include <vector>

namespace sacache {

// When one audit class is known not to have changed. If the SA repeats at time T an answer that it gave at time A, the
// class was stable from A to T, and so all its answers from that period were still right at T. Older ones are not
// vouched for: they may predate a change that came before A.
class StablePeriods {
public:
    struct Period {
        Millis from = forever;
        Millis until = -forever;
    };

    // Joins the periods that it overlaps.
    void add(Period period)
    {
        for (; !periods_.empty() && periods_.back().until >= period.from; periods_.pop_back())
            period = {std::min(period.from, periods_.back().from), std::max(period.until, periods_.back().until)};
        if (periods_.size() == max_periods)
            periods_.erase(periods_.begin());
        periods_.push_back(period);
    }

    Period latest() const { return periods_.empty() ? Period{} : periods_.back(); }

private:
    static constexpr std::size_t max_periods = 8;

    // In order, and apart.
    std::vector<Period> periods_;
};

} // namespace sacache
