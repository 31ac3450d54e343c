#pragma once

#include "base/clock.hpp"
#include "mad/types.hpp"

#include <map>
#include <vector>

namespace sacache {

// Remembers what has been invalidated when, so that a response that was in flight meanwhile is not stored.
class Invalidations {
public:
    using Epoch = std::uint64_t;

    // A port is the same whatever prefix names it.
    static Gid identity_of(const Gid& gid) { return gid.is_multicast() ? gid : Gid::of(0, gid.guid()); }

    Epoch epoch() const { return epoch_; }

    void invalidate_all()
    {
        everything_ = ++epoch_;
        everything_at_ = precise_now();
        latest_.clear();
    }

    void invalidate(const Gid& gid)
    {
        // Forgetting is safe as long as it errs towards "changed".
        if (latest_.size() >= max_remembered)
            invalidate_all();
        latest_[identity_of(gid)] = ++epoch_;
    }

    bool all_invalidated_since(Epoch then) const { return everything_ > then; }
    Epoch all_invalidated_in() const { return everything_; }
    Millis all_invalidated_at() const { return everything_at_; }

    // The ports and groups that were invalidated after `then`, and after the last invalidate_all().
    std::vector<Gid> since(Epoch then) const
    {
        std::vector<Gid> gids;
        for (const auto& [gid, epoch] : latest_)
            if (epoch > then)
                gids.push_back(gid);
        return gids;
    }

    // A zero GID means the whole fabric.
    bool invalidated_since(Epoch then, const Gid& gid) const
    {
        if (epoch_ == then)
            return false;
        const auto found = latest_.find(identity_of(gid));
        return gid.is_zero() || all_invalidated_since(then) || (found != latest_.end() && found->second > then);
    }

private:
    static constexpr std::size_t max_remembered = 1 << 16;

    Epoch epoch_ = 0;
    Epoch everything_ = 0;
    Millis everything_at_ = -forever;
    std::map<Gid, Epoch> latest_;
};

} // namespace sacache
