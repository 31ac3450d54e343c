// The groups, holds and holders that outlive an agent. The journal stores these structs as they are.
#pragma once

#include "base/clock.hpp"
#include "mad/port_state.hpp"
#include "proto/hold_file.hpp"

#include <map>
#include <variant>

namespace sacache {

// Whether a member that sacache does not count uses the port's membership too.
enum class GroupSharing : std::uint8_t {
    none = 0,
    // No leave is ever sent.
    known = 1,
    // Only the leaves that programs ask for are sent, as they would be without sacache.
    possible = 2,
};

struct GroupState {
    // As the SA last gave it. Until then it has only the MGID.
    Member record;
    // The route of its joins. Empty for the port's default.
    Route route;
    // The bits that the SA has confirmed.
    JoinState joined;
    // The bits that the SA may have because of joins made through sacache.
    JoinState ours;
    // The bits that a program has asked to leave, and the SA may still have.
    JoinState owed;
    GroupSharing shared = GroupSharing::none;
    Millis since = 0;
    // Nonzero if the SA has refused a rejoin.
    std::uint8_t refused = 0;
    std::uint8_t unused[7] = {};

    Gid mgid() const { return record.mgid(); }
    // Otherwise it says at most that the group was shared when its last hold ended.
    bool is_in_use() const { return (joined | ours | owed) || since != 0; }
    bool is_empty() const { return !is_in_use() && shared == GroupSharing::none; }
};

struct HoldState {
    Gid mgid;
    HolderId holder{};
    Millis since = 0;
    uid_t user = 0;
    // The MLID that the holder was given.
    Lid mlid{};
    JoinState state;
    // Joins on the wire whose outcome is not known. They prevent a leave, but cause no rejoin.
    JoinState tentative;

    bool is_empty() const { return !(state | tentative); }
    // The holder believes in a membership or an MLID that the SA does not have.
    bool is_broken_in(const GroupState& group) const
    {
        return state && (mlid != group.record.mlid() || (group.refused && !group.joined.includes(state)));
    }
};

struct HolderState {
    HolderId id{};
    // The stamp up to which its notes have been imported.
    Serial imported = 0;
    pid_t pid = 0;
    uid_t user = 0;
    char program[55] = {};
    std::uint8_t has_ended = 0;

    bool is_empty() const { return has_ended; }
};

// Replaces the entry with the same key, or removes it if it is empty.
using StateChange = std::variant<GroupState, HoldState, HolderState>;

struct McastState {
    std::map<Gid, GroupState> groups;
    std::map<std::pair<Gid, HolderId>, HoldState> holds;
    std::map<HolderId, HolderState> holders;

    // False if it changes nothing.
    bool apply(const StateChange& change)
    {
        if (const auto* group = std::get_if<GroupState>(&change))
            return replace(groups, group->mgid(), *group);
        if (const auto* hold = std::get_if<HoldState>(&change))
            return replace(holds, {hold->mgid, hold->holder}, *hold);
        const auto& holder = std::get<HolderState>(change);
        return replace(holders, holder.id, holder);
    }
    std::size_t size() const { return groups.size() + holds.size() + holders.size(); }

private:
    template <class Key, class Value>
    static bool replace(std::map<Key, Value>& entries, const Key& key, const Value& value)
    {
        static_assert(std::has_unique_object_representations_v<Value>);
        if (value.is_empty())
            return entries.erase(key) > 0;
        const auto [place, is_new] = entries.try_emplace(key, value);
        return is_new || !std::ranges::equal(bytes_of(std::exchange(place->second, value)), bytes_of(value));
    }
};

} // namespace sacache
