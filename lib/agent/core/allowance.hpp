#pragma once

#include "base/clock.hpp"

#include <algorithm>
#include <map>
#include <sys/types.h>

namespace sacache {

// Lets each user do something `burst` times at once, and from then on once in each `interval`.
class UserAllowance {
public:
    UserAllowance(unsigned burst, Millis interval) : interval_(interval), capacity_(burst * interval) {}

    bool take(uid_t user, Millis now)
    {
        std::erase_if(refilled_at_, [&](const auto& entry) { return entry.second <= now; });
        Millis& refilled_at = refilled_at_.try_emplace(user, now).first->second;
        if (refilled_at + interval_ - now > capacity_)
            return false;
        refilled_at += interval_;
        return true;
    }

    void give_back(uid_t user)
    {
        if (const auto found = refilled_at_.find(user); found != refilled_at_.end())
            found->second -= interval_;
    }

private:
    Millis interval_;
    Millis capacity_;
    // When the user's allowance will be full again.
    std::map<uid_t, Millis> refilled_at_;
};

} // namespace sacache
