#include "agent/groups/ledger.hpp"

namespace sacache {
namespace {

// Every host of the cluster learns of a new SM at the same moment.
constexpr Millis max_rejoin_delay = 1'000;

} // namespace

JoinState Ledger::Group::union_of(JoinState HoldState::*field) const
{
    JoinState all;
    for (const auto& [holder, hold] : holds)
        all |= hold.*field;
    return all;
}

JoinState Ledger::Group::leavable() const
{
    return (shared || is_kernel_group(key) ? owed : owed | ours) - claimed();
}

bool Ledger::Group::is_broken() const
{
    return std::ranges::any_of(holds, [this](const auto& entry) { return entry.second.is_broken_in(*this); });
}

Ledger::Ledger(Io& io, const McastState& recorded) : io_(io)
{
    for (const auto& [mgid, state] : recorded.groups)
        static_cast<GroupState&>(group_of(mgid)) = state;
    for (const auto& [key, hold] : recorded.holds)
        if (recorded.groups.contains(hold.mgid)) {
            group_of(hold.mgid).holds[hold.holder] = hold;
            ++holds_of_user_[hold.user];
        } else {
            io_.record(HoldState{hold.mgid, hold.holder});
        }
    for (auto& [mgid, group] : groups_)
        group.is_probed = true;
    // The SM may have restarted while no agent ran.
    unconfirm_all();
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
    wake(group);
    HoldState* hold = find_or_add_hold(group, holder, user);
    if (!hold)
        return;
    // The journal has lost it, and with it whether the port was a member before.
    if (!is_known && !is_unread)
        group.shared = true;
    if (note.held && group.record.mlid() == Lid{})
        group.record = note.record;
    if (note.held)
        hold->mlid = note.record.mlid();
    const JoinState dropped = hold->state - note.claimed();
    hold->state = (hold->state & note.claimed()) | note.held;
    hold->tentative = note.on_wire - hold->state;
    group.ours |= touched;
    group.owed = (group.owed | dropped | (is_unread ? note.owed : JoinState())) - group.claimed();
    group.is_probed = group.is_probed || touched;
    if (is_unread) {
        cancel_requests(group, holder, note.stamp, true);
        // Its request on the wire may have raced with one of ours.
        unconfirm(group, 0);
    }
    save(group);
    save_hold(group, holder);
}

void Ledger::reap(HolderId holder, bool may_leave)
{
    for (auto& [key, group] : groups_) {
        cancel_requests(group, holder, UINT64_MAX, false);
        const auto found = group.holds.find(holder);
        if (found == group.holds.end())
            continue;
        HoldState& hold = found->second;
        const JoinState held = std::exchange(hold.state, {}) | std::exchange(hold.tentative, {});
        if (!may_leave)
            group.ours -= held - group.claimed();
        save(group);
        save_hold(group, holder);
        wake(group);
    }
}

void Ledger::share_all()
{
    for (auto& [key, group] : groups_) {
        group.shared = true;
        group.owed = {};
        save(group);
    }
}

void Ledger::unconfirm_all()
{
    const Millis delay = io_.jitter(0, max_rejoin_delay);
    for (auto& [key, group] : groups_)
        unconfirm(group, delay);
}

void Ledger::group_was_created(const Gid& mgid)
{
    // If the port is a full member, the notice is about our own join.
    const auto found = groups_.find(mgid);
    if (found != groups_.end() && !found->second.pending && !(found->second.joined & JoinState::sustaining()))
        unconfirm(found->second, io_.jitter(0, max_rejoin_delay));
}

void Ledger::group_was_deleted(const Gid& mgid)
{
    if (const auto found = groups_.find(mgid); found != groups_.end() && found->second.wanted())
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
    for (const auto& [key, group] : groups_) {
        const bool is_being_left = group.pending && group.pending->purpose == Pending::Purpose::clean_up;
        if (group.joined && !is_being_left && (!oldest || group.confirmation < oldest->confirmation))
            oldest = {key, group.route, group.confirmation};
    }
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
    expire_requests(group);
    while (!group.pending && !group.queue.empty()) {
        Queued& first = group.queue.front();
        if (!(first.asked.is_join() ? serve_join(group, first) : serve_leave(group, first)))
            break;
        save_hold(group, first.holder);
        group.queue.pop_front();
    }
    const Millis next_repair = group.pending ? forever : repair(group);

    if (group.pending || !group.queue.empty() || !group.holds.empty() || group.leavable()) {
        save(group);
        return wake(group, std::min(next_repair, group.next_deadline));
    }
    const Gid key = group.key;
    if (!group.lacks_mgid())
        io_.record(GroupState{Member().with_mgid(key)});
    schedule_.erase({group.wake_at, key});
    groups_.erase(key);
}

void Ledger::save(const Group& group)
{
    // The next agent takes every recorded group as probed.
    if (!group.lacks_mgid() && group.is_probed)
        io_.record(static_cast<const GroupState&>(group));
}

void Ledger::unconfirm(Group& group, Millis delay)
{
    group.joined = {};
    if (group.pending)
        group.pending->is_stale = true;
    group.rejoining = {io_.now() + delay};
    group.cleaning = {};
    wake(group);
}

// Null if the user has too many. A new one is empty, and save_hold() removes it unless it has been filled.
HoldState* Ledger::find_or_add_hold(Group& group, HolderId holder, uid_t user)
{
    if (const auto found = group.holds.find(holder); found != group.holds.end())
        return &found->second;
    if (holds_of_user_[user] >= max_holds_)
        return nullptr;
    ++holds_of_user_[user];
    return &(group.holds[holder] = {group.key, holder, io_.now(), user});
}

void Ledger::save_hold(Group& group, HolderId holder)
{
    const auto found = group.holds.find(holder);
    if (found == group.holds.end())
        return;
    const HoldState& hold = found->second;
    if (!group.lacks_mgid())
        io_.record(hold);
    if (hold.is_empty()) {
        --holds_of_user_[hold.user];
        group.holds.erase(found);
    }
}

void Ledger::cancel_requests(Group& group, HolderId holder, Serial before, bool leaves_too)
{
    for (Queued& request : group.queue) {
        if (request.holder != holder || request.serial >= before || (request.asked.is_leave() && !leaves_too))
            continue;
        request.is_cancelled = true;
        // The client sends a declined request on the wire, and a join with no MGID must not be sent twice.
        answer(request,
               {group.lacks_mgid() && group.pending ? GroupOutcome::Kind::timed_out : GroupOutcome::Kind::declined});
        wake(group);
    }
}

} // namespace sacache
