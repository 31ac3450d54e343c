// What the agent must not forget about groups, holds and holders. The journal stores these structs as they are.
#pragma once

#include "base/clock.hpp"
#include "mad/port_state.hpp"
#include "proto/hold_file.hpp"

#include <map>
#include <variant>

namespace sacache {

struct GroupState {
    // As the SA last gave it. Until then it has only the MGID.
    Member record;
    // What its joins travel on. Empty for the port's default.
    Route route;
    // What the SA is known to have.
    JoinState joined;
    // What the SA may have because of us.
    JoinState ours;
    // What a program has asked to leave, and the SA may still have.
    JoinState owed;
    // Nonzero if somebody unseen may be a member too, so that only `owed` is ever left.
    std::uint8_t shared = 0;
    Millis since = 0;
    // Nonzero if the SA has refused to let the holders in again.
    std::uint8_t refused = 0;
    std::uint8_t unused[7] = {};

    Gid mgid() const { return record.mgid(); }
    bool is_empty() const { return !(joined | ours | owed) && since == 0; }
};

struct HoldState {
    Gid mgid;
    HolderId holder{};
    Millis since = 0;
    uid_t user = 0;
    // The one that the holder was told.
    Lid mlid{};
    JoinState state;
    // Joins on the wire whose outcome is not known. They keep the bits from being left, and nothing more.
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
    // The stamp up to which its notes have been counted.
    Serial adopted = 0;
    pid_t pid = 0;
    uid_t user = 0;
    char program[55] = {};
    std::uint8_t has_ended = 0;

    bool is_empty() const { return has_ended; }
};

// Each replaces the last about the same thing, and an empty one removes it.
using StateChange = std::variant<GroupState, HoldState, HolderState>;

struct McastState {
    std::map<Gid, GroupState> groups;
    std::map<std::pair<Gid, HolderId>, HoldState> holds;
    std::map<HolderId, HolderState> holders;

    // False if it changes nothing.
    bool apply(const StateChange& fact);
    std::size_t size() const { return groups.size() + holds.size() + holders.size(); }
};

} // namespace sacache
