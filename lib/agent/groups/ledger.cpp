#include "agent/groups/ledger.hpp"

namespace sacache {
namespace {

// Every member of a group gets its notices at the same moment, and all agents of a cluster may start together.
constexpr Millis max_rejoin_delay = 1'000;
constexpr std::size_t max_once_shared = 4'096;

} // namespace

bool Ledger::Group::has_pending(Purpose purpose) const
{
    return std::ranges::any_of(pending, [&](const auto& entry) { return entry.second.purpose == purpose; });
}

GroupSharing Ledger::Group::sharing() const
{
    if (is_kernel_group(key))
        return GroupSharing::known;
    return shared == GroupSharing::none && probe == Probe::sent ? GroupSharing::possible : shared;
}

void Ledger::Group::share(GroupSharing level)
{
    if (shared == GroupSharing::none || level == GroupSharing::known)
        shared = level;
}

JoinState Ledger::Group::leavable() const
{
    const GroupSharing level = sharing();
    const JoinState ended = level == GroupSharing::none       ? ours | owed
                            : level == GroupSharing::possible ? owed
                                                              : JoinState();
    const JoinState unheld = ended - holds.claimed();
    if (!((holds.claimed() | joined | ours) - unheld))
        return unheld;
    // The port stays in the group, and may be its only full member, so it keeps one of those bits. Without either the
    // SA deletes the group. With only the send-only bit, OpenSM drops the port and never frees the MLID.
    const JoinState kept = joined & JoinState::full() ? JoinState::full() : joined & JoinState::send_only_full();
    return kept ? unheld - kept - JoinState::full() : JoinState();
}

Ledger::Ledger(Io& io, const McastState& recorded) : io_(io)
{
    // The SM may have restarted while no agent ran.
    const Millis delay = io_.jitter(0, max_rejoin_delay);
    for (const auto& [mgid, state] : recorded.groups) {
        if (!state.is_in_use()) {
            once_shared_[mgid] = state.shared;
            continue;
        }
        Group& group = group_of(mgid);
        static_cast<GroupState&>(group) = state;
        group.probe = Group::Probe::done;
        unconfirm(group, delay);
    }
    for (const auto& [key, hold] : recorded.holds)
        if (groups_.contains(hold.mgid))
            put_hold(group_of(hold.mgid), hold);
        else
            io_.record(HoldState{hold.mgid, hold.holder});
}

void Ledger::import_note(HolderId holder, uid_t user, const HoldNote& note, bool is_unread)
{
    const Gid mgid = note.record.mgid();
    if (!mgid.is_multicast()) {
        for (auto next = groups_.begin(); is_unread && next != groups_.end() && next->second.lacks_mgid(); ++next)
            cancel_requests(next->second, holder, note.stamp, true);
        return;
    }
    const JoinState touched = note.held | note.on_wire | (is_unread ? note.unsure | note.owed : JoinState());
    const bool is_known = groups_.contains(mgid);
    if (!is_known && !touched)
        return;

    Group& group = group_of(mgid);
    HoldState hold = hold_of(group, holder, user);
    const JoinState dropped = hold.state - note.claimed();
    hold.state = (hold.state & note.claimed()) | note.held;
    hold.tentative = note.on_wire - hold.state;
    if (note.held)
        hold.mlid = note.record.mlid();
    if (note.held && group.record.mlid() == Lid{})
        group.record = note.record;

    // A hold past the limit is not counted. A group that the journal has lost may have been shared.
    const bool is_counted = hold.is_empty() || has_room_for(group, holder, user);
    if (!is_counted || (!is_known && !is_unread))
        group.share(GroupSharing::known);
    group.ours |= touched;
    group.owed |= dropped | (is_unread ? note.owed : JoinState());
    if (touched && group.probe == Group::Probe::needed)
        group.probe = Group::Probe::done;
    if (is_unread) {
        cancel_requests(group, holder, note.stamp, true);
        // Its request on the wire may have raced with one of ours.
        unconfirm(group, 0);
    }
    if (is_counted)
        put_hold(group, hold);
    wake(group);
}

void Ledger::reap(HolderId holder, GroupSharing sharing)
{
    for (auto& [key, group] : groups_) {
        cancel_requests(group, holder, UINT64_MAX, false);
        if (const HoldState* hold = group.holds.find(holder)) {
            group.share(sharing);
            put_hold(group, {.mgid = key, .holder = holder, .user = hold->user});
            wake(group);
        }
    }
}

void Ledger::share_all()
{
    for (auto& [key, group] : groups_) {
        group.share(GroupSharing::known);
        save(group);
    }
}

void Ledger::unconfirm_all()
{
    // At once, as IPoIB does: a new SM gives each new group the lowest free MLID, which may be one of ours.
    for (auto& [key, group] : groups_)
        unconfirm(group, 0);
}

void Ledger::group_was_created(const Gid& mgid)
{
    // If the port is a full member, the notice is about our own join.
    const auto found = groups_.find(mgid);
    if (found != groups_.end() && found->second.pending.empty() && !(found->second.joined & JoinState::sustaining()))
        unconfirm(found->second, io_.jitter(0, max_rejoin_delay));
}

void Ledger::group_was_deleted(const Gid& mgid)
{
    if (const auto found = groups_.find(mgid); found != groups_.end() && found->second.holds.wanted())
        unconfirm(found->second, io_.jitter(0, max_rejoin_delay));
}

Millis Ledger::run()
{
    while (!schedule_.empty() && schedule_.begin()->first <= io_.now()) {
        Group& group = groups_.at(schedule_.extract(schedule_.begin()).value().second);
        group.wake_at = forever;
        advance(group);
    }
    return schedule_.empty() ? forever : schedule_.begin()->first;
}

std::optional<Ledger::Membership> Ledger::oldest_membership() const
{
    std::optional<Membership> oldest;
    for (const auto& [key, group] : groups_)
        if (group.joined && !group.is_leaving() && (!oldest || group.confirmation < oldest->confirmation))
            oldest = {key, group.route, group.confirmation};
    return oldest;
}

Ledger::Group& Ledger::group_of(const Gid& key)
{
    const auto [place, is_new] = groups_.try_emplace(key);
    Group& group = place->second;
    if (is_new) {
        group.key = key;
        group.record = Member().with_mgid(key);
        group.since = std::max<Millis>(io_.now(), 1);
        if (const auto before = once_shared_.extract(key))
            group.shared = before.mapped();
        if (group.lacks_mgid() || is_kernel_group(key))
            group.probe = Group::Probe::done;
    }
    return group;
}

void Ledger::wake(Group& group, Millis when)
{
    if (when >= group.wake_at)
        return;
    schedule_.erase({group.wake_at, group.key});
    schedule_.emplace(when, group.key);
    group.wake_at = when;
}

void Ledger::advance(Group& group)
{
    expire_waiters(group);
    for (; !group.queue.empty(); group.queue.pop_front()) {
        Request& first = group.queue.front();
        const bool is_overdue = io_.now() >= first.start_by;
        if (group.is_busy() && !is_overdue)
            break;
        if (!(first.asked.is_join() ? start_join(group, first, is_overdue) : start_leave(group, first, is_overdue)))
            break;
    }
    const Millis next_repair = group.is_busy() ? forever : repair(group);

    if (!group.pending.empty() || !group.queue.empty() || !group.holds.empty() || group.leavable()) {
        save(group);
        const Millis next_start = group.queue.empty() ? forever : group.queue.front().start_by;
        return wake(group, std::min({next_repair, next_start, group.next_deadline}));
    }
    forget(group);
}

void Ledger::forget(Group& group)
{
    const Gid key = group.key;
    const bool is_shared = group.shared != GroupSharing::none;
    if (is_shared && once_shared_.size() == max_once_shared)
        io_.record(GroupState{Member().with_mgid(once_shared_.extract(once_shared_.begin()).key())});
    if (is_shared)
        once_shared_[key] = group.shared;
    if (!group.lacks_mgid())
        io_.record(GroupState{.record = Member().with_mgid(key), .shared = group.shared});
    schedule_.erase({group.wake_at, key});
    groups_.erase(key);
}

void Ledger::save(const Group& group)
{
    // The next agent takes every recorded group as probed.
    if (group.lacks_mgid() || (group.probe != Group::Probe::done && !(group.ours | group.owed)))
        return;
    GroupState state = static_cast<const GroupState&>(group);
    state.shared = group.sharing();
    io_.record(state);
}

void Ledger::unconfirm(Group& group, Millis delay)
{
    group.joined = {};
    for (auto& [id, pending] : group.pending)
        pending.is_stale = true;
    group.rejoining = {io_.now() + delay};
    group.cleaning = {};
    wake(group);
}

// A copy to change and give to put_hold(). It is empty if the holder has none.
HoldState Ledger::hold_of(const Group& group, HolderId holder, uid_t user) const
{
    const HoldState* hold = group.holds.find(holder);
    return hold ? *hold : HoldState{group.key, holder, io_.now(), user};
}

bool Ledger::has_room_for(const Group& group, HolderId holder, uid_t user)
{
    return group.holds.find(holder) || holds_of_user_[user] < max_holds_;
}

// The group is recorded first, since the next agent drops a hold whose group it lacks.
void Ledger::put_hold(Group& group, const HoldState& hold)
{
    holds_of_user_[hold.user] += !hold.is_empty();
    holds_of_user_[hold.user] -= group.holds.find(hold.holder) != nullptr;
    group.holds.put(hold);
    group.owed -= group.holds.claimed();
    save(group);
    io_.record(hold);
}

// For a holder that has exited, or has since sent those requests on the wire.
void Ledger::cancel_requests(Group& group, HolderId holder, Serial before, bool leaves_too)
{
    const auto cancel = [&](Request& request, GroupOutcome::Kind kind) {
        if (request.holder != holder || request.serial >= before || (request.asked.is_leave() && !leaves_too))
            return false;
        answer(request, {kind});
        wake(group);
        return true;
    };
    std::erase_if(group.queue, [&](Request& request) { return cancel(request, GroupOutcome::Kind::declined); });
    // The client sends a declined request on the wire, and a join with no MGID must not be sent twice.
    for (auto& [id, pending] : group.pending)
        for (Request& waiter : pending.waiters)
            cancel(waiter, group.lacks_mgid() ? GroupOutcome::Kind::timed_out : GroupOutcome::Kind::declined);
}

} // namespace sacache
