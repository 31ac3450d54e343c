#include "client/membership_change.hpp"

#include "base/lock.hpp"
#include "base/thread_guards.hpp"
#include "client/holder.hpp"

#include <new>
#include <sys/file.h>

namespace sacache {
namespace {

constinit Lock holders_lock;
// This process's and, after a fork, its ancestors'.
constinit Holder* first_holder = nullptr;

template <class Condition>
Holder* find_holder(Condition condition)
{
    Holder* holder = first_holder;
    while (holder && !condition(*holder))
        holder = holder->next;
    return holder;
}

JoinState claimed_by(Holder& holder, const Gid& mgid)
{
    const Holder::Entry* entry = holder.find(mgid);
    return entry ? entry->note.claimed() : JoinState();
}

// This process's holder on the port; the one that has the group, should there be several.
Holder* own_holder(Guid port, const Gid& mgid)
{
    const auto is_own = [&](const Holder& holder) { return holder.port() == port && holder.is_ours(); };
    Holder* having = find_holder([&](Holder& holder) { return is_own(holder) && claimed_by(holder, mgid); });
    return having ? having : find_holder(is_own);
}

// The process's holds, for one step of a change. Its holder is null in a signal handler that has interrupted another.
class HoldsAccess {
public:
    explicit HoldsAccess(const MembershipTicket& ticket)
    {
        if (lock_)
            holder = find_holder([&](const Holder& each) { return raw(each.id()) == ticket.token && each.is_ours(); });
    }

    Holder* holder = nullptr;

private:
    ErrnoCancelGuard errno_guard_;
    LockGuard lock_{holders_lock};
};

// The bits of `state` whose serial in `serials` meets the condition.
template <class Condition>
JoinState bits_where(JoinState state, const std::array<Serial, JoinState::bit_count>& serials, Condition condition)
{
    JoinState chosen;
    for (unsigned bit = 0; bit < JoinState::bit_count; ++bit)
        if (condition(serials[bit]))
            chosen |= JoinState::bit(bit);
    return chosen & state;
}

void set_serials(std::array<Serial, JoinState::bit_count>& serials, JoinState state, Serial serial)
{
    for (unsigned bit = 0; bit < JoinState::bit_count; ++bit)
        if (state & JoinState::bit(bit))
            serials[bit] = serial;
}

void release_bits(Holder::Entry& entry, JoinState state, Serial serial)
{
    const JoinState not_joined_since = bits_where(state, entry.joined_at, [&](Serial join) { return join < serial; });
    entry.note.held -= not_joined_since;
    entry.note.asked -= not_joined_since;
    entry.note.on_wire -= not_joined_since;
    set_serials(entry.left_at, state, serial);
}

Fd holds_directory_of(const Client& client)
{
    const Fd parent = client.directory().open();
    return parent ? open_holds_directory(parent.get(), client.port().guid) : Fd();
}

// See max_wait_for_leave.
bool lock_directory(int directory, int kind)
{
    const Millis deadline = precise_now() + max_wait_for_leave;
    while (flock(directory, kind | LOCK_NB) != 0) {
        if (errno != EWOULDBLOCK || precise_now() >= deadline)
            return false;
        const timespec pause{0, 100'000};
        nanosleep(&pause, nullptr);
    }
    return true;
}

// Call it between writing a join's note and sending the join.
void wait_for_leaves(const Client& client)
{
    Fd directory = holds_directory_of(client);
    if (!directory)
        directory = client.directory().open();
    if (directory)
        lock_directory(directory.get(), LOCK_SH);
}

// What the other processes have of a group.
struct OtherHolds {
    // By those that are alive.
    JoinState claimed;
    Member record;
    // The SA may have these too, though nobody needs them.
    JoinState left_over;
    // Some file could not be read.
    bool may_be_more = false;

    void read(int directory, HolderId own, const Gid& mgid)
    {
        HolderListing listing(directory);
        may_be_more = may_be_more || !listing;
        while (const auto holder = listing.next()) {
            if (*holder == own)
                continue;
            const Fd file = open_hold_file(directory, *holder, O_RDONLY);
            if (!file) {
                may_be_more = may_be_more || errno == EMFILE || errno == ENFILE;
                continue;
            }
            const bool is_alive = is_holder_alive(file.get());
            const bool is_whole = read_hold_notes(file.get(), [&](const HoldNote& note) {
                if (note.record.mgid() == mgid)
                    add(note, is_alive);
            });
            may_be_more = may_be_more || (is_alive && !is_whole);
        }
    }

    void add(const HoldNote& note, bool is_alive)
    {
        (is_alive ? claimed : left_over) |= note.claimed();
        left_over |= note.owed;
        if (note.held)
            record = note.record;
    }
};

bool is_turned_off(Client& client, const MemberRequest& request)
{
    return client.mode() == Mode::observe ||
           (client.cache() &&
            bypasses_cache(client.decide(policy_key_of(request, client.port().default_route())).mode));
}

} // namespace

std::optional<MembershipChange> MembershipChange::begin(Client& client, MadView request)
{
    if (request.method() != UMAD_METHOD_SET && request.method() != UMAD_SA_METHOD_DELETE)
        return {};
    const ErrnoCancelGuard errno_guard;
    client.sync(coarse_now());
    const auto asked = membership_change_in(request, client.port());
    const LockGuard held(holders_lock);
    if (!asked || !held)
        return {};

    MembershipChange change(*asked, {client.mode() == Mode::refresh ? std::uint32_t{Submission::refresh} : 0});
    if (asked->is_join())
        return !is_turned_off(client, *asked) && change.begin_join(client) ? std::optional(change) : std::nullopt;
    change.begin_leave(client);
    // What was counted before the policy changed is still left through the agent.
    return change.ticket_.token != 0 || !is_turned_off(client, *asked) ? std::optional(change) : std::nullopt;
}

bool MembershipChange::begin_join(const Client& client)
{
    const Gid mgid = request_.member.mgid();
    Holder* holder = own_holder(client.port().guid, mgid);
    if (!holder) {
        holder = new (std::nothrow) Holder(client.directory(), client.port().guid);
        if (!holder)
            return false;
        holder->next = std::exchange(first_holder, holder);
    }
    Holder::Entry* entry = holder->find_or_add(mgid);
    if (!entry)
        return false;
    ticket_.token = raw(holder->id());
    ticket_.serial = holder->next_serial();
    if (holder->is_acknowledged(entry->note))
        entry->note.owed = entry->note.unsure = {};
    entry->note.asked |= request_.member.state();
    set_serials(entry->joined_at, request_.member.state(), ticket_.serial);
    holder->publish(*entry);
    wait_for_leaves(client);
    return true;
}

void MembershipChange::begin_leave(const Client& client)
{
    const Gid mgid = request_.member.mgid();
    const JoinState state = request_.member.state();
    const auto has_it = [&](Holder& holder) {
        return holder.port() == client.port().guid && (claimed_by(holder, mgid) & state);
    };
    Holder* holder = find_holder([&](Holder& each) { return has_it(each) && each.is_ours(); });
    // A forked child's leave counts only if it has outlived the process that joined.
    if (!holder)
        holder = find_holder([&](Holder& each) { return has_it(each) && each.take_over(); });
    if (!holder)
        return;

    ticket_.token = raw(holder->id());
    ticket_.serial = holder->next_serial();
    Holder::Entry& entry = *holder->find(mgid);
    // Programs leave with the record that they were granted, whose state includes other holders' bits.
    // The SA may refuse any other leave, which then must change nothing.
    if (!(entry.note.claimed() | entry.note.record.state()).includes(state))
        return;
    if ((entry.note.held | entry.note.on_wire) & state)
        ticket_.flags |= MembershipTicket::was_held;
    release_bits(entry, state, ticket_.serial);
    holder->publish(entry);
}

MembershipChange::Detour MembershipChange::bypass(Client& client, bool agent_may_act, Fd& turn)
{
    const ErrnoCancelGuard errno_guard;
    // An agent is running or has just stopped, so one will soon read our notes.
    bool expects_agent = client.cache() || client.link().is_connected();
    if (!expects_agent) {
        client.retry_now();
        client.sync(coarse_now());
        expects_agent = client.cache();
    }
    const Detour detour =
        is_join() ? bypass_join(client, agent_may_act && expects_agent) : bypass_leave(client, expects_agent, turn);
    on_wire_ = detour == Detour::wire;
    // Start an agent to send the leave, since this process may never call again.
    if (detour == Detour::answered && expects_agent)
        client.reach_agent(true);
    return detour;
}

MembershipChange::Detour MembershipChange::bypass_join(const Client& client, bool agent_may_have_it)
{
    const HoldsAccess access(ticket_);
    const Gid mgid = request_.member.mgid();
    // A second one would create a second group.
    const Detour detour = mgid.is_zero() && agent_may_have_it ? Detour::timed_out : Detour::wire;
    if (Holder::Entry* entry = access.holder ? access.holder->find_or_add(mgid) : nullptr) {
        const JoinState state = request_.member.state();
        entry->note.asked -= bits_where(state, entry->joined_at, [&](Serial join) { return join == ticket_.serial; });
        if (detour == Detour::wire) {
            entry->note.on_wire |=
                bits_where(state, entry->left_at, [&](Serial left) { return left < ticket_.serial; });
            entry->note.unsure |= state - entry->note.on_wire;
        }
        access.holder->stamp_and_publish(*entry);
    }
    if (detour == Detour::wire)
        wait_for_leaves(client);
    return detour;
}

MembershipChange::Detour MembershipChange::bypass_leave(const Client& client, bool expects_agent, Fd& turn)
{
    const HoldsAccess access(ticket_);
    const Gid mgid = request_.member.mgid();
    const JoinState state = request_.member.state();
    Holder::Entry* entry = access.holder ? access.holder->find_or_add(mgid) : nullptr;
    const bool is_released =
        entry && bits_where(state, entry->left_at, [&](Serial left) { return left >= ticket_.serial; });
    if (is_released) {
        entry->note.owed |= state;
        access.holder->stamp_and_publish(*entry);
    }

    const Fd run_directory = client.directory().open();
    turn = holds_directory_of(client);
    OtherHolds others{.may_be_more = run_directory && !turn && errno != ENOENT};
    if (turn) {
        others.may_be_more = !lock_directory(turn.get(), LOCK_EX);
        others.read(turn.get(), HolderId{ticket_.token}, mgid);
    }
    // The kernel and the processes that have pinned the group may hold any bit.
    if (is_kernel_group(mgid) || (run_directory && is_group_pinned(run_directory.get(), client.port().guid, mgid)))
        others.claimed |= state;
    // OpenSM never frees the group of a port that leaves bit 1 before bit 8. The next agent leaves them in order.
    const bool is_out_of_order =
        (state & JoinState::full()) && ((others.left_over - state) & JoinState::send_only_full());
    // Leaving even another bit may evict the rest, since the SA deletes a group with its last full member.
    if (!others.claimed && !(is_released && ((expects_agent && turn) || others.may_be_more || is_out_of_order)))
        return Detour::wire;

    turn.reset();
    const JoinState present = others.claimed | (entry ? entry->note.claimed() : JoinState());
    group_ = (entry && entry->note.record.mlid() != Lid{} ? entry->note.record : others.record).with_state(present);
    local_status_ = is_released || present.includes(state) ? 0 : status_invalid_request;
    if (entry && !is_released && local_status_ == 0) {
        release_bits(*entry, state, ticket_.serial);
        entry->note.owed |= state;
        access.holder->stamp_and_publish(*entry);
    }
    return Detour::answered;
}

MemberResponse MembershipChange::local_response(MadView request, const PortState& port, bool padded) const
{
    const Member record = left_record(request_.member, group_, group_.state() - request_.member.state());
    return MemberResponse::to(request, port, local_status_, record, padded);
}

void MembershipChange::answered(MadView response)
{
    const bool succeeded = response.status() == 0;
    const auto record = response.record<Member>();
    if (is_join())
        end_join(succeeded && record.mgid().is_multicast() ? &record : nullptr, false);
    else
        end_leave(succeeded);
}

void MembershipChange::timed_out()
{
    // A leave stays in effect: the agent repeats it, or finds it in our notes.
    if (is_join())
        end_join(nullptr, on_wire_);
}

void MembershipChange::withdraw()
{
    if (is_join())
        end_join(nullptr, false);
}

void MembershipChange::end_join(const Member* granted, bool may_have_worked)
{
    const HoldsAccess access(ticket_);
    Holder* holder = access.holder;
    Holder::Entry* entry = holder ? holder->find_or_add(request_.member.mgid()) : nullptr;
    if (!entry)
        return;
    if (!on_wire_)
        holder->acknowledge(ticket_.serial);
    const JoinState state = request_.member.state();
    const JoinState last_asked =
        bits_where(state, entry->joined_at, [&](Serial join) { return join <= ticket_.serial; });
    entry->note.asked -= last_asked;
    entry->note.on_wire -= last_asked;
    if (may_have_worked)
        entry->note.unsure |= state;

    if (request_.member.mgid().is_zero()) {
        holder->publish(*entry);
        entry = granted ? holder->find_or_add(granted->mgid()) : nullptr;
        if (!entry)
            return;
    }
    if (granted) {
        entry->note.record = granted->with_mgid(entry->note.record.mgid());
        entry->note.held |= bits_where(state, entry->left_at, [&](Serial left) { return left < ticket_.serial; });
    }
    on_wire_ ? holder->stamp_and_publish(*entry) : holder->publish(*entry);
}

void MembershipChange::end_leave(bool succeeded)
{
    const HoldsAccess access(ticket_);
    Holder::Entry* entry = access.holder ? access.holder->find(request_.member.mgid()) : nullptr;
    if (!entry || !succeeded)
        return;
    const JoinState state = request_.member.state();
    const JoinState claimed = entry->note.claimed();
    release_bits(*entry, bits_where(state, entry->left_at, [&](Serial left) { return left <= ticket_.serial; }),
                 ticket_.serial);
    if (on_wire_) {
        entry->note.owed -= bits_where(state, entry->left_at, [&](Serial left) { return left == ticket_.serial; });
        access.holder->stamp_and_publish(*entry);
    } else {
        access.holder->acknowledge(ticket_.serial);
        if (entry->note.claimed() != claimed)
            access.holder->publish(*entry);
    }
}

} // namespace sacache
