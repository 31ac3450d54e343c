#pragma once

#include "agent/groups/hold_set.hpp"
#include "base/delays.hpp"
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
    // The ledger finds it by these two.
    Gid key;
    std::uint64_t id = 0;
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
// Calls only change state; run() acts on it. Two rules shape it:
// - Group::leavable() alone says which bits may be left, and may_send() asks it again just before each send.
// - A group's requests start in order, each when the group has nothing at the SA, but at most max_delay after arriving.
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
        // Each try needs may_send(). To be ended by one call of on_response().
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
    // False if the transaction is no longer needed, or no longer safe.
    bool may_send(const GroupTransaction& transaction) const;
    void on_response(const GroupTransaction& transaction, const GroupOutcome& outcome);

    // Imports a note from a holder's file. It `is_unread` if its stamp has not been seen before.
    void import_note(HolderId holder, uid_t user, const HoldNote& note, bool is_unread);
    // Ends the holds of a process that has exited, and raises its groups to that level of sharing.
    void reap(HolderId holder, GroupSharing sharing = GroupSharing::none);
    // For when a holder may have been missed: never leave the present groups.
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
    struct Request : GroupRequest {
        // From then on it waits for no other request's transaction.
        Millis start_by = 0;
        // Transactions with a higher id were started after it arrived.
        std::uint64_t last_transaction = 0;
        // Of a join: the bits that its holder has not left again meanwhile.
        JoinState to_grant;
        bool is_answered = false;
        // Of a leave: its hold has ended, and a transaction was started for it.
        bool was_tried = false;
    };

    // pass_on is the leave of a process that holds nothing. clean_up leaves what nobody holds any more.
    enum class Purpose { probe, join, rejoin, pass_on, clean_up };

    struct Pending {
        Purpose purpose;
        GroupTransaction sent;
        // The bits that it added to `ours`.
        JoinState added;
        // The SA's state may have changed since it was sent, so its answer confirms nothing.
        bool is_stale = false;
        // Another join was at the SA at the same time, so its answer may lack that one's bits.
        bool overlaps = false;
        std::vector<Request> waiters;
    };

    struct Backoff {
        Millis due = 0;
        unsigned failures = 0;
    };

    struct Group : GroupState {
        // The MGID, or for a join with none a number.
        Gid key;
        HoldSet holds;
        // Requests that have not started. The others are the waiters of a transaction.
        std::deque<Request> queue;
        std::map<std::uint64_t, Pending> pending;
        Backoff rejoining;
        Backoff cleaning;
        // The probe asks whether the port was a member before our first join.
        enum class Probe { needed, sent, done } probe = Probe::needed;
        std::uint64_t confirmation = 0;
        // The earliest of the waiters' deadlines.
        Millis next_deadline = forever;
        Millis wake_at = forever;

        bool lacks_mgid() const { return !key.is_multicast(); }
        bool has_pending(Purpose purpose) const;
        bool is_leaving() const { return has_pending(Purpose::clean_up) || has_pending(Purpose::pass_on); }
        // A join or a leave is at the SA.
        bool is_busy() const { return pending.size() > (probe == Probe::sent ? 1 : 0); }
        GroupSharing sharing() const;
        void share(GroupSharing level);
        JoinState leavable() const;
        bool needs_rejoin() const { return !joined.includes(holds.wanted()); }
        bool cannot_rejoin() const { return refused && is_assigned_by_sa(key); }
    };

    Group& group_of(const Gid& key);
    void wake(Group& group, Millis when = 0);
    void advance(Group& group);
    void forget(Group& group);
    void save(const Group& group);
    void unconfirm(Group& group, Millis delay);
    HoldState hold_of(const Group& group, HolderId holder, uid_t user) const;
    bool has_room_for(const Group& group, HolderId holder, uid_t user);
    void put_hold(Group& group, const HoldState& hold);
    void cancel_requests(Group& group, HolderId holder, Serial before, bool leaves_too);

    void expire_waiters(Group& group);
    void answer(Request& request, const GroupOutcome& outcome);
    void wait_for(Group& group, Pending& pending, const Request& request);
    bool start_join(Group& group, Request& join, bool is_overdue);
    void send_join(Group& group, const Request& join);
    bool start_leave(Group& group, Request& leave, bool is_overdue);
    void release(Group& group, const Request& leave);
    void grant(Group& group, Request& join, const Member& record);

    Pending& send(Group& group, Purpose purpose, const MemberRequest& request, const Request* on_behalf_of);
    Millis repair(Group& group);
    void rejoin(Group& group);
    Pending& clean_up(Group& group, const Request* on_behalf_of);
    void confirm(Group& group, const Pending& pending, JoinState state);
    void back_off(Backoff& backoff, Millis first, Millis longest);
    void on_join_response(Group& group, Pending& pending, const GroupOutcome& outcome);
    void on_rejoin_response(Group& group, const Pending& pending, const GroupOutcome& outcome);
    void on_clean_up_response(Group& group, Pending& pending, const GroupOutcome& outcome);

    Io& io_;
    std::map<Gid, Group> groups_;
    // Groups that were shared when their last hold ended. A note about one may come later, and cannot be probed for.
    std::map<Gid, GroupSharing> once_shared_;
    std::set<std::pair<Millis, Gid>> schedule_;
    // With the joins that are at the SA.
    std::map<uid_t, std::size_t> holds_of_user_;
    std::size_t max_holds_ = SIZE_MAX;
    std::uint64_t joins_without_mgid_ = 0;
    std::uint64_t last_transaction_ = 0;
    std::uint64_t confirmations_ = 0;
    Counts counts_;
};

} // namespace sacache
