// The part of Ledger that asks the SA, and learns from its answers.
#include "agent/groups/ledger.hpp"

#include <bit>

namespace sacache {
namespace {

constexpr Millis first_timeout = 1'000;
constexpr Millis max_timeout = 8'000;
constexpr Millis first_repair_pause = 250;
constexpr Millis max_pause_after_silence = 4'000;
constexpr Millis max_pause_after_refusal = 60'000;
// A request with a longer budget takes several transactions.
constexpr Millis max_transaction = 60'000;

Millis doubled_for(unsigned failures, Millis first, Millis longest)
{
    return std::min(first << std::min(failures, 16U), longest);
}

} // namespace

void Ledger::send(Group& group, Pending::Purpose purpose, const MemberRequest& request, const Queued* on_behalf_of)
{
    const JoinState state = request.member.state();
    group.pending = {purpose, state};
    if (request.is_join()) {
        // If we die before the answer, the next agent knows that there may be something to leave.
        group.pending->added = state - group.ours;
        group.ours |= state;
        save(group);
    }
    counts_.sa_joins += purpose == Pending::Purpose::join;
    counts_.rejoins += purpose == Pending::Purpose::rejoin;
    counts_.sa_leaves += request.is_leave();

    // The agent's own requests are sent once, so that each retry is decided anew.
    const Backoff& backoff = request.is_join() ? group.rejoining : group.cleaning;
    const Millis timeout = doubled_for(backoff.failures, first_timeout, max_timeout);
    GroupTransaction transaction{group.key, request, group.route, timeout, timeout, true};
    if (on_behalf_of) {
        transaction.on_behalf_of = on_behalf_of->id;
        transaction.route = on_behalf_of->route;
        transaction.timeout = on_behalf_of->timeout;
        // Only the answer tells which MGID the SA assigned, so wait for it even after the program has given up.
        transaction.budget =
            group.lacks_mgid() ? max_transaction : std::min(on_behalf_of->deadline - io_.now(), max_transaction);
        transaction.send_only_once = group.lacks_mgid();
    }
    io_.ask(transaction);
}

// Brings the SA in line with the holds. Returns when there is more to try.
Millis Ledger::repair(Group& group)
{
    if (!group.needs_rejoin()) {
        group.refused = false;
        group.rejoining = {};
    }
    const Millis rejoin_due = group.needs_rejoin() && !group.cannot_rejoin() ? group.rejoining.due : forever;
    const Millis clean_up_due = group.leavable() ? group.cleaning.due : forever;
    if (rejoin_due <= io_.now())
        rejoin(group);
    else if (clean_up_due <= io_.now())
        clean_up(group);
    return group.pending ? forever : std::min(rejoin_due, clean_up_due);
}

void Ledger::rejoin(Group& group)
{
    // The present MLID if anybody uses it; else the one that they are still waiting for.
    Lid mlid{};
    for (const auto& [holder, hold] : group.holds)
        if (hold.state && (mlid == Lid{} || hold.mlid == group.record.mlid()))
            mlid = hold.mlid;
    Member record = group.record.with_port(io_.port_gid()).with_state(group.wanted()).with_mlid(mlid);
    record.wire.proxy_join = 0;
    // A limited P_Key can make a group, but not join it once it is there.
    if (group.refused)
        record = record.with_pkey(PKey(raw(record.pkey()) | 0x8000));
    send(group, Pending::Purpose::rejoin, {UMAD_METHOD_SET, member_mask::whole, record}, nullptr);
}

void Ledger::clean_up(Group& group)
{
    // The SA refuses the whole of a leave if it lacks one bit, so those in doubt go singly. The highest goes first,
    // because OpenSM leaks the group of a sole member that leaves bit 1 before bit 8.
    const JoinState certain = group.leavable() & group.joined;
    const JoinState state = certain ? certain : JoinState(std::bit_floor(group.leavable().bits()));
    send(group, Pending::Purpose::clean_up,
         {UMAD_SA_METHOD_DELETE, member_mask::change, Member::of(group.key, io_.port_gid(), state)}, nullptr);
}

void Ledger::on_response(const Gid& key, const GroupOutcome& outcome)
{
    Group& group = groups_.at(key);
    const Pending pending = std::exchange(group.pending, {}).value_or(Pending{});
    wake(group);
    switch (pending.purpose) {
    case Pending::Purpose::probe:
        return on_probe_response(group, outcome);
    case Pending::Purpose::join:
        return on_join_response(group, pending, outcome);
    case Pending::Purpose::pass_on:
        group.joined = {};
        if (outcome.kind != GroupOutcome::Kind::timed_out)
            answer(group.queue.front(), outcome);
        return;
    case Pending::Purpose::rejoin:
        return on_rejoin_response(group, pending, outcome);
    case Pending::Purpose::clean_up:
        return on_clean_up_response(group, pending, outcome);
    }
}

void Ledger::confirm(Group& group, const Pending& pending, JoinState state)
{
    if (pending.is_stale)
        return;
    group.joined = state;
    group.confirmation = ++confirmations_;
    group.ours &= state | group.claimed();
    group.owed &= state;
}

void Ledger::back_off(Backoff& backoff, Millis longest)
{
    const Millis pause = doubled_for(backoff.failures++, first_repair_pause, longest);
    backoff.due = io_.now() + io_.jitter(pause / 2, pause);
}

void Ledger::on_probe_response(Group& group, const GroupOutcome& outcome)
{
    if (outcome.kind == GroupOutcome::Kind::timed_out)
        return;
    if (!outcome.succeeded() && !outcome.is_refusal())
        return answer(group.queue.front(), outcome);
    // A join on the wire that was imported meanwhile explains the member that the SA has.
    if (!std::exchange(group.is_probed, true))
        group.shared = outcome.status != status_no_records;
}

void Ledger::on_join_response(Group& group, const Pending& pending, const GroupOutcome& outcome)
{
    Queued& join = group.queue.front();
    const bool names_group =
        outcome.record.mgid().is_multicast() && (group.lacks_mgid() || outcome.record.mgid() == group.key);
    if (!outcome.succeeded() || !names_group) {
        const bool may_have_worked = outcome.kind == GroupOutcome::Kind::timed_out || outcome.succeeded();
        if (group.lacks_mgid() || (!may_have_worked && !pending.is_stale))
            group.ours -= pending.added;
        if (outcome.kind != GroupOutcome::Kind::timed_out || group.lacks_mgid())
            answer(join, outcome);
        return;
    }

    Group& joined = group.lacks_mgid() ? group_of(outcome.record.mgid()) : group;
    if (group.lacks_mgid()) {
        group.ours = {};
        save_hold(group, join.holder);
        joined.is_probed = true;
        joined.ours |= pending.state;
        wake(joined);
    }
    joined.record = outcome.record;
    joined.route = join.route;
    if (joined.pending)
        unconfirm(joined, 0);
    else
        confirm(joined, pending, outcome.record.state());
    grant(joined, join, outcome.record);
    save(joined);
}

void Ledger::on_rejoin_response(Group& group, const Pending& pending, const GroupOutcome& outcome)
{
    if (outcome.succeeded() && outcome.record.state().includes(pending.state)) {
        group.record = outcome.record.with_mgid(group.key);
        group.refused = false;
        confirm(group, pending, outcome.record.state());
    } else if (!pending.is_stale) {
        const bool is_refused = outcome.is_refusal() || outcome.succeeded();
        group.refused = group.refused || is_refused;
        back_off(group.rejoining, is_refused ? max_pause_after_refusal : max_pause_after_silence);
    }
}

void Ledger::on_clean_up_response(Group& group, const Pending& pending, const GroupOutcome& outcome)
{
    const bool was_certain = group.joined.includes(pending.state);
    if (!outcome.succeeded() && !outcome.is_refusal()) {
        // If it reached the SA, it may have dropped more bits than it named.
        if (outcome.kind == GroupOutcome::Kind::timed_out)
            group.joined = {};
        return back_off(group.cleaning, max_pause_after_silence);
    }
    group.cleaning = {};
    if (pending.is_stale)
        return;
    if (outcome.succeeded()) {
        const JoinState remaining = outcome.record.state() - pending.state;
        confirm(group, pending, remaining);
        group.shared = group.shared && remaining;
        return;
    }

    if (was_certain) {
        group.joined = {};
        // The port had been evicted. The leaver gets the refusal, as it would on the wire.
        if (!group.queue.empty() && group.queue.front().involves_sa)
            answer(group.queue.front(), outcome);
    }
    if (std::has_single_bit(pending.state.bits())) {
        group.ours -= pending.state;
        group.owed -= pending.state;
    }
}

} // namespace sacache
