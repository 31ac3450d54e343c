// The part of Ledger that asks the SA, and learns from its answers.
#include "agent/groups/ledger.hpp"

#include <bit>

namespace sacache {
namespace {

constexpr Millis first_patience = 1'000;
constexpr Millis longest_patience = 8'000;
constexpr Millis first_repair_pause = 250;
constexpr Millis longest_pause_after_silence = 4'000;
constexpr Millis longest_pause_after_refusal = 60'000;
// A program that would wait longer is carried from one exchange to the next.
constexpr Millis longest_exchange = 60'000;

Millis doubled_for(unsigned failures, Millis first, Millis longest)
{
    return std::min(first << std::min(failures, 16U), longest);
}

} // namespace

void Ledger::fly(Group& group, Flight::Purpose purpose, const MemberRequest& request, const Queued* on_behalf_of)
{
    const JoinState state = request.member.state();
    group.flight = {purpose, state};
    if (request.is_join()) {
        // If we die before the answer, the next agent knows that there may be something to leave.
        group.flight->added = state - group.ours;
        group.ours |= state;
        save(group);
    }
    counts_.sa_joins += purpose == Flight::Purpose::join;
    counts_.rejoins += purpose == Flight::Purpose::rejoin;
    counts_.sa_leaves += request.is_leave();

    // Our own go once, so that each repetition is decided anew.
    const Backoff& backoff = request.is_join() ? group.rejoining : group.cleaning;
    const Millis patience = doubled_for(backoff.failures, first_patience, longest_patience);
    Exchange exchange{group.key, request, group.route, patience, patience, true};
    if (on_behalf_of) {
        exchange.on_behalf_of = on_behalf_of->id;
        exchange.route = on_behalf_of->route;
        exchange.timeout = on_behalf_of->timeout;
        // Only the answer names an anonymous group, so it is worth having even when the program has given up.
        exchange.budget =
            group.is_anonymous() ? longest_exchange : std::min(on_behalf_of->deadline - world_.now(), longest_exchange);
        exchange.send_only_once = group.is_anonymous();
    }
    world_.ask(exchange);
}

// Brings the SA in line with the holds. Returns when there is more to try.
Millis Ledger::repair(Group& group)
{
    if (!group.lacks_holds()) {
        group.refused = false;
        group.rejoining = {};
    }
    const Millis rejoin_due = group.lacks_holds() && !group.is_beyond_repair() ? group.rejoining.due : forever;
    const Millis clean_up_due = group.surplus() ? group.cleaning.due : forever;
    if (rejoin_due <= world_.now())
        rejoin(group);
    else if (clean_up_due <= world_.now())
        clean_up(group);
    return group.flight ? forever : std::min(rejoin_due, clean_up_due);
}

void Ledger::rejoin(Group& group)
{
    // The present MLID if anybody uses it; else the one that they are still waiting for.
    Lid mlid{};
    for (const auto& [holder, hold] : group.holds)
        if (hold.state && (mlid == Lid{} || hold.mlid == group.record.mlid()))
            mlid = hold.mlid;
    Member record = group.record.with_port(world_.port_gid()).with_state(group.wanted()).with_mlid(mlid);
    record.wire.proxy_join = 0;
    // A limited P_Key can make a group, but not join it once it is there.
    if (group.refused)
        record = record.with_pkey(PKey(raw(record.pkey()) | 0x8000));
    fly(group, Flight::Purpose::rejoin, {UMAD_METHOD_SET, member_mask::whole, record}, nullptr);
}

void Ledger::clean_up(Group& group)
{
    // The SA refuses the whole of a leave if it lacks one bit, so those in doubt go singly. The highest goes first,
    // because OpenSM leaks the group of a sole member that leaves bit 1 before bit 8.
    const JoinState certain = group.surplus() & group.joined;
    const JoinState state = certain ? certain : JoinState(std::bit_floor(group.surplus().bits()));
    fly(group, Flight::Purpose::clean_up,
        {UMAD_SA_METHOD_DELETE, member_mask::change, Member::of(group.key, world_.port_gid(), state)}, nullptr);
}

void Ledger::landed(const Gid& key, const GroupOutcome& outcome)
{
    Group& group = groups_.at(key);
    const Flight flight = std::exchange(group.flight, {}).value_or(Flight{});
    wake(group);
    switch (flight.purpose) {
    case Flight::Purpose::probe:
        return probe_landed(group, outcome);
    case Flight::Purpose::join:
        return join_landed(group, flight, outcome);
    case Flight::Purpose::relay:
        group.joined = {};
        if (outcome.kind != GroupOutcome::Kind::timed_out)
            answer(group.queue.front(), outcome);
        return;
    case Flight::Purpose::rejoin:
        return rejoin_landed(group, flight, outcome);
    case Flight::Purpose::clean_up:
        return clean_up_landed(group, flight, outcome);
    }
}

void Ledger::confirm(Group& group, const Flight& flight, JoinState state)
{
    if (flight.is_stale)
        return;
    group.joined = state;
    group.confirmation = ++confirmations_;
    group.ours &= state | group.claimed();
    group.owed &= state;
}

void Ledger::back_off(Backoff& backoff, Millis longest)
{
    const Millis pause = doubled_for(backoff.failures++, first_repair_pause, longest);
    backoff.due = world_.now() + world_.jitter(pause / 2, pause);
}

void Ledger::probe_landed(Group& group, const GroupOutcome& outcome)
{
    if (outcome.kind == GroupOutcome::Kind::timed_out)
        return;
    if (!outcome.succeeded() && !outcome.is_refusal())
        return answer(group.queue.front(), outcome);
    // If a join on the wire has come to light meanwhile, that is the member which the SA has.
    if (!std::exchange(group.is_probed, true))
        group.shared = outcome.status != status_no_records;
}

void Ledger::join_landed(Group& group, const Flight& flight, const GroupOutcome& outcome)
{
    Queued& join = group.queue.front();
    const bool names_group =
        outcome.record.mgid().is_multicast() && (group.is_anonymous() || outcome.record.mgid() == group.key);
    if (!outcome.succeeded() || !names_group) {
        const bool may_have_worked = outcome.kind == GroupOutcome::Kind::timed_out || outcome.succeeded();
        if (group.is_anonymous() || (!may_have_worked && !flight.is_stale))
            group.ours -= flight.added;
        if (outcome.kind != GroupOutcome::Kind::timed_out || group.is_anonymous())
            answer(join, outcome);
        return;
    }

    Group& joined = group.is_anonymous() ? group_of(outcome.record.mgid()) : group;
    if (group.is_anonymous()) {
        group.ours = {};
        save_hold(group, join.holder);
        joined.is_probed = true;
        joined.ours |= flight.state;
        wake(joined);
    }
    joined.record = outcome.record;
    joined.route = join.route;
    if (joined.flight)
        doubt(joined, 0);
    else
        confirm(joined, flight, outcome.record.state());
    grant(joined, join, outcome.record);
    save(joined);
}

void Ledger::rejoin_landed(Group& group, const Flight& flight, const GroupOutcome& outcome)
{
    if (outcome.succeeded() && outcome.record.state().includes(flight.state)) {
        group.record = outcome.record.with_mgid(group.key);
        group.refused = false;
        confirm(group, flight, outcome.record.state());
    } else if (!flight.is_stale) {
        const bool is_refused = outcome.is_refusal() || outcome.succeeded();
        group.refused = group.refused || is_refused;
        back_off(group.rejoining, is_refused ? longest_pause_after_refusal : longest_pause_after_silence);
    }
}

void Ledger::clean_up_landed(Group& group, const Flight& flight, const GroupOutcome& outcome)
{
    const bool was_certain = group.joined.includes(flight.state);
    if (!outcome.succeeded() && !outcome.is_refusal()) {
        // If it has worked, it may have taken more than it named.
        if (outcome.kind == GroupOutcome::Kind::timed_out)
            group.joined = {};
        return back_off(group.cleaning, longest_pause_after_silence);
    }
    group.cleaning = {};
    if (flight.is_stale)
        return;
    if (outcome.succeeded()) {
        const JoinState remaining = outcome.record.state() - flight.state;
        confirm(group, flight, remaining);
        group.shared = group.shared && remaining;
        return;
    }

    if (was_certain) {
        group.joined = {};
        // The port had been evicted, and the leaver is told what it would have been told without us.
        if (!group.queue.empty() && group.queue.front().involves_sa)
            answer(group.queue.front(), outcome);
    }
    if (std::has_single_bit(flight.state.bits())) {
        group.ours -= flight.state;
        group.owed -= flight.state;
    }
}

} // namespace sacache
