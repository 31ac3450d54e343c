#pragma once

#include "agent/groups/mcast_state.hpp"
#include "mad/member_rules.hpp"

#include <deque>
#include <set>
#include <vector>

namespace sacache {

// A program's join or leave.
struct GroupRequest {
    std::uint64_t id = 0;
    MemberRequest asked;
    Route route;
    HolderId holder{};
    uid_t user = 0;
    Serial serial = 0;
    // The timeout of one try, and the deadline for all tries.
    Millis timeout = 0;
    Millis deadline = 0;
    // A join goes to the SA even if the port is a member.
    bool refresh = false;
    // Of a leave: its sender had been granted the bits.
    bool was_held = false;
};

// One request to the SA.
struct GroupTransaction {
    // For Ledger::on_response().
    Gid key;
    MemberRequest request;
    Route route;
    Millis timeout = 0;
    Millis budget = 0;
    bool send_only_once = false;
    // A GroupRequest's id. Zero for the agent's own.
    std::uint64_t on_behalf_of = 0;
};

// How a GroupTransaction or a GroupRequest has ended.
struct GroupOutcome {
    enum class Kind {
        answered,
        timed_out,
        // Nothing was sent.
        declined,
    };

    Kind kind = Kind::answered;
    std::uint16_t status = 0;
    Member record;

    bool succeeded() const { return kind == Kind::answered && status == 0; }
    // An error status other than BUSY.
    bool is_refusal() const { return kind == Kind::answered && status != 0 && !(status & UMAD_STATUS_BUSY); }
};

// Who holds which group of one port, and what the SA is to be asked next. It does no I/O, and has no clock of its own.
// A group has at most one transaction at the SA, and serves its requests in order. Calls only change state; run() acts.
// ledger.cpp has the holds; ledger_requests.cpp the programs' requests; ledger_transactions.cpp the requests to the SA.
class Ledger {
public:
    // The clock, the journal, the SA and the clients. None of these may call the ledger.
    class Io {
    public:
        virtual Millis now() const = 0;
        virtual Millis jitter(Millis shortest, Millis longest) = 0;
        virtual Gid port_gid() const = 0;
        // Called before any request or answer that depends on the change.
        virtual void record(const StateChange& change) = 0;
        // To be ended by one call of on_response().
        virtual void ask(const GroupTransaction& transaction) = 0;
        // Once for each request.
        virtual void answer(std::uint64_t request, const GroupOutcome& outcome) = 0;

    protected:
        ~Io() = default;
    };

    // A membership that the SA has confirmed, and when.
    struct Membership {
        Gid mgid;
        Route route;
        std::uint64_t confirmation = 0;

        bool operator==(const Membership&) const = default;
    };

    // Continues from what an earlier agent recorded.
    Ledger(Io& io, const McastState& recorded);

    void set_max_holds(std::size_t for_each_user) { max_holds_ = for_each_user; }

    void submit(const GroupRequest& request);
    void on_response(const Gid& key, const GroupOutcome& outcome);

    // Imports a note from a holder's file. It `is_unread` if its stamp has not been seen before.
    void import_note(HolderId holder, uid_t user, const HoldNote& note, bool is_unread);
    // Ends the holds of a process that has exited. Unless `may_leave`, no leave is sent for them.
    void reap(HolderId holder, bool may_leave);
    // For when a holder may have been missed: never leave the present groups unless a process asks for it.
    void share_all();

    // The SA may have forgotten the port.
    void unconfirm_all();
    void group_was_created(const Gid& mgid);
    void group_was_deleted(const Gid& mgid);

    // Returns when to call it again if nothing else happens.
    Millis run();

    bool is_empty() const { return groups_.empty(); }
    // The membership that was confirmed longest ago: if the SA has restarted since any, it has since this one.
    std::optional<Membership> oldest_membership() const;

    struct Counts {
        std::uint64_t local_joins = 0;
        std::uint64_t local_leaves = 0;
        std::uint64_t sa_joins = 0;
        std::uint64_t sa_leaves = 0;
        std::uint64_t rejoins = 0;
    };
    const Counts& counts() const { return counts_; }

private:
    struct Queued : GroupRequest {
        bool is_answered = false;
        // Its holder has exited, or has since sent it on the wire.
        bool is_cancelled = false;
        // Of a leave: its hold has ended, and the SA was asked because of it.
        bool is_applied = false;
        bool involves_sa = false;
    };

    struct Pending {
        // The first three are for the request at the head of the queue.
        enum class Purpose { probe, join, pass_on, rejoin, clean_up };

        Purpose purpose;
        JoinState state;
        // The bits that it added to `ours`.
        JoinState added;
        // The SA's state may have changed since it was sent, so its answer confirms nothing.
        bool is_stale = false;
    };

    struct Backoff {
        Millis due = 0;
        unsigned failures = 0;
    };

    struct Group : GroupState {
        // The MGID, or for a join with none a number.
        Gid key;
        std::map<HolderId, HoldState> holds;
        std::deque<Queued> queue;
        std::optional<Pending> pending;
        Backoff rejoining;
        Backoff cleaning;
        // We know whether the port was a member before our first join.
        bool is_probed = false;
        std::uint64_t confirmation = 0;
        Millis next_deadline = forever;
        Millis wake_at = forever;

        bool lacks_mgid() const { return !key.is_multicast(); }
        JoinState wanted() const { return union_of(&HoldState::state); }
        JoinState claimed() const { return wanted() | union_of(&HoldState::tentative); }
        JoinState union_of(JoinState HoldState::*field) const;
        JoinState leavable() const;
        bool needs_rejoin() const { return !joined.includes(wanted()); }
        bool cannot_rejoin() const { return refused && is_assigned_by_sa(key); }
        bool is_broken() const;
    };

    Group& group_of(const Gid& key);
    void wake(Group& group, Millis when = 0);
    void advance(Group& group);
    void save(const Group& group);
    void unconfirm(Group& group, Millis delay);
    HoldState* find_or_add_hold(Group& group, HolderId holder, uid_t user);
    void save_hold(Group& group, HolderId holder);
    void cancel_requests(Group& group, HolderId holder, Serial before, bool leaves_too);

    void expire_requests(Group& group);
    void answer(Queued& request, const GroupOutcome& outcome);
    bool serve_join(Group& group, Queued& join);
    bool serve_leave(Group& group, Queued& leave);
    void release(Group& group, const Queued& leave);
    void grant(Group& group, Queued& join, const Member& record);

    void send(Group& group, Pending::Purpose purpose, const MemberRequest& request, const Queued* on_behalf_of);
    Millis repair(Group& group);
    void rejoin(Group& group);
    void clean_up(Group& group);
    void confirm(Group& group, const Pending& pending, JoinState state);
    void back_off(Backoff& backoff, Millis longest);
    void on_probe_response(Group& group, const GroupOutcome& outcome);
    void on_join_response(Group& group, const Pending& pending, const GroupOutcome& outcome);
    void on_rejoin_response(Group& group, const Pending& pending, const GroupOutcome& outcome);
    void on_clean_up_response(Group& group, const Pending& pending, const GroupOutcome& outcome);

    Io& io_;
    std::map<Gid, Group> groups_;
    std::set<std::pair<Millis, Gid>> schedule_;
    std::map<uid_t, std::size_t> holds_of_user_;
    std::size_t max_holds_ = SIZE_MAX;
    std::uint64_t joins_without_mgid_ = 0;
    std::uint64_t confirmations_ = 0;
    Counts counts_;
};

} // namespace sacache
