// The part of Ledger that serves the programs' joins and leaves.
#include "agent/groups/ledger.hpp"

namespace sacache {

void Ledger::submit(const GroupRequest& request)
{
    const Gid mgid = request.asked.member.mgid();
    Group& group = group_of(mgid.is_multicast() ? mgid : Gid::of(0, Guid{++joins_without_mgid_}));
    group.queue.push_back({request});
    group.next_deadline = std::min(group.next_deadline, request.deadline);
    wake(group);
}

// They stay in the queue, since a leave takes effect in its turn whether or not anybody still waits for it.
void Ledger::expire_requests(Group& group)
{
    if (io_.now() < group.next_deadline)
        return;
    group.next_deadline = forever;
    for (Queued& request : group.queue) {
        if (request.deadline <= io_.now())
            answer(request, {GroupOutcome::Kind::timed_out});
        else
            group.next_deadline = std::min(group.next_deadline, request.deadline);
    }
}

void Ledger::answer(Queued& request, const GroupOutcome& outcome)
{
    if (!std::exchange(request.is_answered, true))
        io_.answer(request.id, outcome);
}

// These two are true if the request has ended.
bool Ledger::serve_join(Group& group, Queued& join)
{
    if (join.is_answered)
        return true;
    if (!find_or_add_hold(group, join.holder, join.user)) {
        answer(join, {.status = status_no_resources});
        return true;
    }
    // The rejoin goes first, or this join could create the group with a new MLID.
    if (group.needs_rejoin() && !group.refused) {
        if (group.rejoining.failures == 0)
            group.rejoining.due = 0;
        return false;
    }

    const JoinState state = join.asked.member.state();
    const bool is_member = (group.joined & group.wanted()).includes(state) && !group.is_broken();
    const Admission admission =
        is_member && !join.refresh ? admission_of(join.asked, group.record) : Admission::unknown;
    if (admission == Admission::unknown) {
        if (group.is_probed || group.lacks_mgid())
            send(group, Pending::Purpose::join, join.asked, &join);
        else
            send(group, Pending::Purpose::probe, MemberRequest::probe(group.key, io_.port_gid()), &join);
        return false;
    }
    ++counts_.local_joins;
    if (admission == Admission::granted)
        grant(group, join, joined_record(join.asked.member, group.record, group.joined));
    else
        answer(join, {.status = status_invalid_request});
    return true;
}

bool Ledger::serve_leave(Group& group, Queued& leave)
{
    const JoinState state = leave.asked.member.state();
    if (leave.is_cancelled)
        return true;
    if (!leave.is_applied) {
        // No process holds the group, so the leave is passed on.
        if (!leave.was_held && group.holds.empty()) {
            if (!leave.is_answered)
                send(group, Pending::Purpose::pass_on, leave.asked, &leave);
            return leave.is_answered;
        }
        if (!leave.was_held && !(group.joined | group.claimed()).includes(state)) {
            ++counts_.local_leaves;
            answer(leave, {.status = status_invalid_request});
            return true;
        }
        release(group, leave);
        leave.is_applied = true;
        leave.involves_sa = static_cast<bool>(group.leavable() & state);
        counts_.local_leaves += !leave.involves_sa;
    }
    // OpenSM may drop more bits than were left. Rejoin those before answering.
    const bool is_under_way = (group.leavable() & state) || (group.needs_rejoin() && !group.refused);
    if (leave.involves_sa && is_under_way && !leave.is_answered) {
        if (group.rejoining.failures == 0)
            group.rejoining.due = 0;
        return false;
    }
    const JoinState remaining = (group.refused ? group.joined : group.joined | group.wanted()) - state;
    const bool knows_scope = group.record.mlid() != Lid{};
    answer(leave,
           {.record = left_record(leave.asked.member, knows_scope ? group.record : leave.asked.member, remaining)});
    return true;
}

void Ledger::release(Group& group, const Queued& leave)
{
    const JoinState state = leave.asked.member.state();
    bool had_any = leave.was_held;
    if (const auto found = group.holds.find(leave.holder); found != group.holds.end()) {
        HoldState& hold = found->second;
        had_any = had_any || ((hold.state | hold.tentative) & state);
        hold.state -= state;
        hold.tentative -= state;
    }
    if (had_any) {
        group.owed |= state - group.claimed();
        group.is_probed = true;
        save(group);
    }
    save_hold(group, leave.holder);
}

void Ledger::grant(Group& group, Queued& join, const Member& record)
{
    HoldState* hold = join.is_answered ? nullptr : find_or_add_hold(group, join.holder, join.user);
    if (!hold)
        return answer(join, {.status = status_no_resources});
    hold->state |= join.asked.member.state();
    hold->mlid = record.mlid();
    group.owed -= hold->state;
    group.route = join.route;
    save(group);
    save_hold(group, join.holder);
    answer(join, {.record = record});
}

} // namespace sacache
