// The part of Ledger that asks the SA, and learns from its answers.
#include "agent/groups/ledger.hpp"

#include <bit>

namespace sacache {
namespace {

constexpr Millis first_timeout = 1'000;
constexpr Millis max_timeout = 8'000;
constexpr Millis min_probe_timeout = 4'000;
constexpr Millis first_repair_pause = 250;
// A leave that could not be sent has cost the SA nothing, and mostly can be a moment later.
constexpr Millis first_pause_if_unsent = 2;
constexpr Millis max_pause_after_silence = 4'000;
constexpr Millis max_pause_after_refusal = 60'000;
// A request with a longer budget takes several transactions.
constexpr Millis max_transaction = 60'000;

} // namespace

Ledger::Pending& Ledger::send(Group& group, Purpose purpose, const MemberRequest& request, const Request* on_behalf_of)
{
    // The agent's own requests are sent once, so that each retry is decided anew.
    const Backoff& backoff = request.is_join() ? group.rejoining : group.cleaning;
    const Millis timeout = doubled(first_timeout, backoff.failures, max_timeout);
    Pending pending{purpose, {group.key, ++last_transaction_, request, group.route, timeout, timeout, true}};
    if (on_behalf_of) {
        GroupTransaction& sent = pending.sent;
        sent.on_behalf_of = on_behalf_of->id;
        sent.route = on_behalf_of->route;
        sent.timeout = on_behalf_of->timeout;
        // Only the answer tells which MGID the SA assigned, so wait for it even after the program has given up.
        sent.budget =
            group.lacks_mgid() ? max_transaction : std::min(on_behalf_of->deadline - io_.now(), max_transaction);
        sent.send_only_once = group.lacks_mgid();
    }
    // A second try would find our own join. The answer is of use even after the program has given up.
    if (purpose == Purpose::probe) {
        pending.sent.timeout = pending.sent.budget = std::max(pending.sent.budget, min_probe_timeout);
        pending.sent.send_only_once = true;
    }
    if (request.is_join()) {
        // OpenSM serves a leave and then a join in that order, but another SA may not. A rejoin will settle it.
        pending.is_stale = group.is_leaving();
        if (pending.is_stale)
            unconfirm(group, 0);
        pending.overlaps = group.is_busy();
        for (auto& [id, other] : group.pending)
            other.overlaps = true;
        // If we die before the answer, the next agent knows that there may be something to leave.
        pending.added = request.member.state() - group.ours;
        group.ours |= pending.added;
        save(group);
    }
    counts_.sa_joins += purpose == Purpose::join;
    counts_.rejoins += purpose == Purpose::rejoin;
    io_.ask(pending.sent);
    return group.pending[last_transaction_] = pending;
}

bool Ledger::may_send(const GroupTransaction& transaction) const
{
    const Group& group = groups_.at(transaction.key);
    const Pending& pending = group.pending.at(transaction.id);
    switch (pending.purpose) {
    case Purpose::probe:
        return !pending.is_stale;
    case Purpose::join:
        return !std::ranges::all_of(pending.waiters, &Request::is_answered);
    case Purpose::rejoin:
        return !group.holds.empty();
    case Purpose::pass_on:
        return !pending.is_stale && group.holds.empty();
    case Purpose::clean_up:
        return !pending.is_stale && group.leavable().includes(transaction.request.member.state());
    }
    return false;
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
        clean_up(group, nullptr);
    return group.is_busy() ? forever : std::min(rejoin_due, clean_up_due);
}

void Ledger::rejoin(Group& group)
{
    Member record = group.record.with_port(io_.port_gid())
                        .with_state(group.holds.wanted())
                        .with_mlid(group.holds.mlid_in_use(group.record.mlid()));
    record.wire.proxy_join = 0;
    // A limited P_Key can make a group, but not join it once it is there.
    if (group.refused)
        record = record.with_pkey(PKey(raw(record.pkey()) | 0x8000));
    send(group, Purpose::rejoin, {UMAD_METHOD_SET, member_mask::whole, record}, nullptr);
}

Ledger::Pending& Ledger::clean_up(Group& group, const Request* on_behalf_of)
{
    // The SA refuses the whole of a leave if it lacks one bit, so unconfirmed bits go singly. The highest goes first,
    // because OpenSM leaks the group of a sole member that leaves bit 1 before bit 8.
    const JoinState leavable = group.leavable();
    const JoinState state = group.joined.includes(leavable) ? leavable : JoinState(std::bit_floor(leavable.bits()));
    return send(group, Purpose::clean_up,
                {UMAD_SA_METHOD_DELETE, member_mask::change, Member::of(group.key, io_.port_gid(), state)},
                on_behalf_of);
}

void Ledger::on_response(const GroupTransaction& transaction, const GroupOutcome& outcome)
{
    Group& group = groups_.at(transaction.key);
    Pending pending = std::move(group.pending.extract(transaction.id).mapped());
    for (const Request& waiter : pending.waiters)
        holds_of_user_[waiter.user] -= waiter.asked.is_join();
    counts_.sa_leaves += transaction.request.is_leave() && outcome.kind != GroupOutcome::Kind::declined;

    switch (pending.purpose) {
    case Purpose::probe:
        group.probe = Group::Probe::done;
        // If it is stale, the member that it has found may come from our own join.
        if (outcome.status != status_no_records)
            group.share(outcome.succeeded() && !pending.is_stale ? GroupSharing::known : GroupSharing::possible);
        else if (!pending.is_stale)
            group.shared = GroupSharing::none;
        break;
    case Purpose::join:
        on_join_response(group, pending, outcome);
        break;
    case Purpose::rejoin:
        on_rejoin_response(group, pending, outcome);
        break;
    case Purpose::pass_on:
        group.joined = {};
        if (outcome.kind != GroupOutcome::Kind::timed_out)
            answer(pending.waiters.front(), outcome);
        break;
    case Purpose::clean_up:
        on_clean_up_response(group, pending, outcome);
        break;
    }

    // Waiters that are still unanswered start again, or time out.
    for (auto waiter = pending.waiters.rbegin(); waiter != pending.waiters.rend(); ++waiter) {
        if (waiter->deadline <= io_.now() && outcome.kind == GroupOutcome::Kind::timed_out)
            answer(*waiter, outcome);
        if (!waiter->is_answered)
            group.queue.push_front(*waiter);
    }
    wake(group);
}

void Ledger::confirm(Group& group, const Pending& pending, JoinState state)
{
    if (pending.is_stale)
        return;
    // Bits that no counted process has joined belong to a member that we do not see.
    if (state - (group.ours | group.owed | group.holds.claimed()))
        group.share(GroupSharing::known);
    group.joined = state;
    group.confirmation = ++confirmations_;
    if (!pending.overlaps) {
        group.ours &= state | group.holds.claimed();
        group.owed &= state;
    }
}

void Ledger::back_off(Backoff& backoff, Millis first, Millis longest)
{
    const Millis pause = doubled(first, backoff.failures++, longest);
    backoff.due = io_.now() + io_.jitter(pause / 2, pause);
}

void Ledger::on_join_response(Group& group, Pending& pending, const GroupOutcome& outcome)
{
    const bool names_group =
        outcome.record.mgid().is_multicast() && (group.lacks_mgid() || outcome.record.mgid() == group.key);
    if (!outcome.succeeded() || !names_group) {
        const bool may_have_worked = outcome.kind == GroupOutcome::Kind::timed_out || outcome.succeeded();
        if (group.lacks_mgid() || !(may_have_worked || pending.is_stale || pending.overlaps))
            group.ours -= pending.added;
        if (outcome.kind != GroupOutcome::Kind::timed_out || group.lacks_mgid())
            for (Request& join : pending.waiters)
                answer(join, outcome);
        return;
    }

    for (auto& [id, other] : group.pending)
        other.is_stale = other.is_stale || other.purpose == Purpose::probe;
    Group& joined = group.lacks_mgid() ? group_of(outcome.record.mgid()) : group;
    if (group.lacks_mgid()) {
        joined.ours |= std::exchange(group.ours, {});
        if (joined.probe == Group::Probe::needed)
            joined.probe = Group::Probe::done;
        pending.is_stale = pending.is_stale || !joined.pending.empty();
        if (pending.is_stale)
            unconfirm(joined, 0);
        wake(joined);
    }
    joined.record = outcome.record;
    joined.route = pending.sent.route;
    confirm(joined, pending, outcome.record.state());
    for (Request& join : pending.waiters)
        grant(joined, join, outcome.record);
    save(joined);
}

void Ledger::on_rejoin_response(Group& group, const Pending& pending, const GroupOutcome& outcome)
{
    if (outcome.succeeded() && outcome.record.state().includes(pending.sent.request.member.state())) {
        group.record = outcome.record.with_mgid(group.key);
        group.refused = false;
        confirm(group, pending, outcome.record.state());
    } else if (!pending.is_stale) {
        const bool is_refused = outcome.is_refusal() || outcome.succeeded();
        group.refused = group.refused || is_refused;
        back_off(group.rejoining, first_repair_pause, is_refused ? max_pause_after_refusal : max_pause_after_silence);
    }
}

void Ledger::on_clean_up_response(Group& group, Pending& pending, const GroupOutcome& outcome)
{
    const JoinState state = pending.sent.request.member.state();
    if (!outcome.succeeded() && !outcome.is_refusal()) {
        if (outcome.kind == GroupOutcome::Kind::timed_out)
            group.joined = {};
        const bool is_unsent = outcome.kind == GroupOutcome::Kind::declined;
        return back_off(group.cleaning, is_unsent ? first_pause_if_unsent : first_repair_pause,
                        max_pause_after_silence);
    }
    group.cleaning = {};
    if (pending.is_stale)
        return;
    if (outcome.succeeded()) {
        confirm(group, pending, outcome.record.state() - state);
        if (!group.joined && group.shared == GroupSharing::possible)
            group.shared = GroupSharing::none;
        return;
    }

    if (group.joined.includes(state)) {
        group.joined = {};
        // The port had been evicted. The leaver gets the refusal, as it would on the wire.
        for (Request& leave : pending.waiters)
            answer(leave, outcome);
    }
    if (std::has_single_bit(state.bits())) {
        group.ours -= state;
        group.owed -= state;
    }
}

} // namespace sacache
