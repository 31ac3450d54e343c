#pragma once

#include "agent/groups/mcast_state.hpp"

#include <algorithm>

namespace sacache {

// The holds of one group. Equal holds are also counted together, so that no question takes longer with more holders.
class HoldSet {
public:
    bool empty() const { return by_holder_.empty(); }

    const HoldState* find(HolderId holder) const
    {
        const auto found = by_holder_.find(holder);
        return found == by_holder_.end() ? nullptr : &found->second;
    }

    // Replaces its holder's hold, or removes it if `hold` is empty.
    void put(const HoldState& hold)
    {
        if (const auto old = by_holder_.extract(hold.holder); old && --counts_[kind_of(old.mapped())] == 0)
            counts_.erase(kind_of(old.mapped()));
        if (!hold.is_empty()) {
            by_holder_[hold.holder] = hold;
            ++counts_[kind_of(hold)];
        }
    }

    // The bits that have been granted.
    JoinState wanted() const
    {
        JoinState all;
        for (const auto& [kind, count] : counts_)
            all |= JoinState(kind.state);
        return all;
    }

    // Those, and the bits of joins on the wire.
    JoinState claimed() const
    {
        JoinState all;
        for (const auto& [kind, count] : counts_)
            all |= JoinState(kind.state | kind.tentative);
        return all;
    }

    // `present` if some holder uses it, else another that is in use, else zero.
    Lid mlid_in_use(Lid present) const
    {
        Lid mlid{};
        for (const auto& [kind, count] : counts_)
            if (kind.state && (mlid == Lid{} || kind.mlid == present))
                mlid = kind.mlid;
        return mlid;
    }

    bool is_any_broken_in(const GroupState& group) const
    {
        return std::ranges::any_of(counts_, [&](const auto& entry) {
            return HoldState{.mlid = entry.first.mlid, .state = JoinState(entry.first.state)}.is_broken_in(group);
        });
    }

private:
    struct Kind {
        Lid mlid;
        std::uint8_t state;
        std::uint8_t tentative;

        auto operator<=>(const Kind&) const = default;
    };

    static Kind kind_of(const HoldState& hold) { return {hold.mlid, hold.state.bits(), hold.tentative.bits()}; }

    std::map<HolderId, HoldState> by_holder_;
    std::map<Kind, std::size_t> counts_;
};

} // namespace sacache
