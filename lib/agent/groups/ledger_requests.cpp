// The part of Ledger that serves the programs' joins and leaves.
#include "agent/groups/ledger.hpp"

namespace sacache {

void Ledger::submit(const GroupRequest& request)
{
    const Gid mgid = request.asked.member.mgid();
    Group& group = group_of(mgid.is_multicast() ? mgid : Gid::of(0, Guid{++joins_without_mgid_}));
    const Millis delay = std::min(max_delay, (request.deadline - io_.now()) / 8);
    group.queue.push_back({request, io_.now() + delay, last_transaction_, request.asked.member.state()});
    wake(group);
}

void Ledger::expire_waiters(Group& group)
{
    if (io_.now() < group.next_deadline)
        return;
    group.next_deadline = forever;
    for (auto& [id, pending] : group.pending)
        for (Request& waiter : pending.waiters) {
            if (waiter.deadline <= io_.now())
                answer(waiter, {GroupOutcome::Kind::timed_out});
            else
                group.next_deadline = std::min(group.next_deadline, waiter.deadline);
        }
}

void Ledger::answer(Request& request, const GroupOutcome& outcome)
{
    if (!std::exchange(request.is_answered, true))
        io_.answer(request.id, outcome);
}

void Ledger::wait_for(Group& group, Pending& pending, const Request& request)
{
    pending.waiters.push_back(request);
    holds_of_user_[request.user] += request.asked.is_join();
    group.next_deadline = std::min(group.next_deadline, request.deadline);
}

// False if the join stays in the queue, which an overdue one never does.
bool Ledger::start_join(Group& group, Request& join, bool is_overdue)
{
    if (join.deadline <= io_.now()) {
        answer(join, {GroupOutcome::Kind::timed_out});
        return true;
    }
    if (!has_room_for(group, join.holder, join.user)) {
        answer(join, {.status = status_no_resources});
        return true;
    }
    // The rejoin goes first, so that a lost group is created again with the holders' parameters.
    if (group.needs_rejoin() && !group.refused && group.rejoining.failures == 0 && !is_overdue) {
        group.rejoining.due = 0;
        return false;
    }

    const bool is_member = (group.joined & group.holds.wanted()).includes(join.asked.member.state()) &&
                           !group.holds.is_any_broken_in(group);
    const Admission admission =
        is_member && !join.refresh ? admission_of(join.asked, group.record) : Admission::unknown;
    if (admission != Admission::unknown) {
        ++counts_.local_joins;
        if (admission == Admission::granted)
            grant(group, join, joined_record(join.asked.member, group.record, group.joined));
        else
            answer(join, {.status = status_invalid_request});
        return true;
    }

    if (group.probe == Group::Probe::needed) {
        group.probe = Group::Probe::sent;
        send(group, Purpose::probe, MemberRequest::probe(group.key, io_.port_gid()), &join);
    }
    // OpenSM serves queries and joins in different threads, so a join that follows the probe closely could overtake it.
    if (group.probe == Group::Probe::sent && !group.ours && !is_overdue)
        return false;
    send_join(group, join);
    return true;
}

void Ledger::send_join(Group& group, const Request& join)
{
    // Should the SA have lost the group, OpenSM takes this as the MLID to create it with. Otherwise it is ignored.
    MemberRequest request = join.asked;
    if (request.member.mlid() == Lid{})
        request.member = request.member.with_mlid(group.holds.mlid_in_use(group.record.mlid()));

    // An equal join that was sent after this one arrived fares as this one would.
    for (auto next = group.pending.upper_bound(join.last_transaction); next != group.pending.end(); ++next) {
        const GroupTransaction& sent = next->second.sent;
        if (next->second.purpose == Purpose::join && sent.request == request && sent.route == join.route &&
            sent.timeout == join.timeout && !next->second.waiters.front().is_answered)
            return wait_for(group, next->second, join);
    }
    wait_for(group, send(group, Purpose::join, request, &join), join);
}

// False if the leave stays in the queue, which an overdue one never does.
bool Ledger::start_leave(Group& group, Request& leave, bool is_overdue)
{
    const JoinState state = leave.asked.member.state();
    const bool has_time = io_.now() < leave.deadline;
    if (!leave.was_tried && !leave.was_held) {
        const bool is_unused = group.holds.empty() && !group.has_pending(Purpose::join);
        if (is_unused && group.sharing() != GroupSharing::known) {
            if (has_time)
                wait_for(group, send(group, Purpose::pass_on, leave.asked, &leave), leave);
            else
                answer(leave, {GroupOutcome::Kind::timed_out});
            return true;
        }
        if (!is_unused && !(group.joined | group.ours | group.holds.claimed()).includes(state)) {
            ++counts_.local_leaves;
            answer(leave, {.status = status_invalid_request});
            return true;
        }
    }
    if (!leave.was_tried) {
        release(group, leave);
        if ((group.leavable() & state) && !group.is_busy() && has_time) {
            leave.was_tried = true;
            wait_for(group, clean_up(group, &leave), leave);
            return true;
        }
        ++counts_.local_leaves;
    } else if ((group.leavable() & state) && !is_overdue) {
        return false;
    }

    // What the SA still has is left later, or kept for others. The program is told what is held.
    const JoinState remaining = (group.refused ? group.joined : group.holds.wanted()) - state;
    const bool knows_scope = group.record.mlid() != Lid{};
    answer(leave,
           {.record = left_record(leave.asked.member, knows_scope ? group.record : leave.asked.member, remaining)});
    return true;
}

void Ledger::release(Group& group, const Request& leave)
{
    const JoinState state = leave.asked.member.state();
    HoldState hold = hold_of(group, leave.holder, leave.user);
    JoinState had = hold.state | hold.tentative;
    for (auto& [id, pending] : group.pending)
        for (Request& waiter : pending.waiters)
            if (waiter.holder == leave.holder && waiter.asked.is_join())
                had |= std::exchange(waiter.to_grant, waiter.to_grant - state);
    if (!leave.was_held && !(had & state))
        return;
    if (group.probe == Group::Probe::needed)
        group.probe = Group::Probe::done;
    group.owed |= state;
    hold.state -= state;
    hold.tentative -= state;
    put_hold(group, hold);
}

void Ledger::grant(Group& group, Request& join, const Member& record)
{
    if (join.is_answered)
        return;
    HoldState hold = hold_of(group, join.holder, join.user);
    hold.state |= join.to_grant;
    hold.mlid = record.mlid();
    group.route = join.route;
    put_hold(group, hold);
    answer(join, {.record = record});
}

} // namespace sacache
