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
    // For one try, and the end of all of them.
    Millis timeout = 0;
    Millis deadline = 0;
    // A join goes to the SA even if the port is a member.
    bool refresh = false;
    // A leave is of something that its sender was granted.
    bool was_held = false;
};

// One request to the SA.
struct Exchange {
    // For Ledger::landed().
    Gid key;
    MemberRequest request;
    Route route;
    Millis timeout = 0;
    Millis budget = 0;
    bool send_only_once = false;
    // A GroupRequest's id. Zero for the agent's own.
    std::uint64_t on_behalf_of = 0;
};

// How an Exchange or a GroupRequest has ended.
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
    // The SA has said no, as opposed to "not now".
    bool is_refusal() const { return kind == Kind::answered && status != 0 && !(status & UMAD_STATUS_BUSY); }
};

// Who holds which group of one port, and what the SA is to be asked next. It does no I/O, and has no clock of its own.
// A group has at most one Exchange under way, and serves its requests in order. Calls only take note; run() acts.
// ledger.cpp has the holds; ledger_requests.cpp the programs' requests; ledger_exchanges.cpp the dealings with the SA.
class Ledger {
public:
    // None of these may call back.
    class World {
    public:
        virtual Millis now() const = 0;
        virtual Millis jitter(Millis shortest, Millis longest) = 0;
        virtual Gid port_gid() const = 0;
        // What an exchange or an answer depends on is recorded before it.
        virtual void record(const StateChange& fact) = 0;
        // To be ended by one call of landed().
        virtual void ask(const Exchange& exchange) = 0;
        // Once for each request.
        virtual void answer(std::uint64_t request, const GroupOutcome& outcome) = 0;

    protected:
        ~World() = default;
    };

    // A membership that the SA has confirmed, and when.
    struct Witness {
        Gid mgid;
        Route route;
        std::uint64_t confirmation = 0;

        bool operator==(const Witness&) const = default;
    };

    // Goes on from what an earlier agent recorded.
    Ledger(World& world, const McastState& recorded);

    void set_max_holds(std::size_t for_each_user) { max_holds_ = for_each_user; }

    void submit(const GroupRequest& request);
    void on_response(const Gid& key, const GroupOutcome& outcome);

    // Counts what a holder has noted in its file. A note `is_news` if its stamp has not been seen before.
    void adopt(HolderId holder, uid_t user, const HoldNote& note, bool is_news);
    // Unless `may_leave`, the memberships that it held alone stay as they are.
    void reap(HolderId holder, bool may_leave);
    // Some holder may have been overlooked: no group that is known now is ever left unasked.
    void share_all();

    // The SA may have forgotten the port.
    void doubt_all();
    void group_was_created(const Gid& mgid);
    void group_was_deleted(const Gid& mgid);

    // Returns when to call it again, should nothing else happen.
    Millis run();

    bool is_empty() const { return groups_.empty(); }
    // The membership that was confirmed longest ago: if the SA has restarted since any, it has since this one.
    std::optional<Witness> oldest_membership() const;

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
        // Its holder has gone, or has dealt with it behind our back.
        bool is_void = false;
        // Of a leave: its hold has ended, and the SA was asked because of it.
        bool is_applied = false;
        bool involves_sa = false;
    };

    struct PendingQuery {
        // The first three are for the request at the head of the queue.
        enum class Purpose { probe, join, relay, rejoin, clean_up };

        Purpose purpose;
        JoinState state;
        // What became `ours` by it.
        JoinState added;
        // The SA's state may have changed since it set off, so its answer proves nothing.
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
        std::optional<PendingQuery> pending;
        Backoff rejoining;
        Backoff cleaning;
        // It is settled whether the port was a member before us.
        bool is_probed = false;
        std::uint64_t confirmation = 0;
        Millis next_deadline = forever;
        Millis wake_at = forever;

        bool is_anonymous() const { return !key.is_multicast(); }
        JoinState wanted() const;
        JoinState claimed() const;
        JoinState surplus() const;
        bool lacks_holds() const { return !joined.includes(wanted()); }
        bool is_beyond_repair() const { return refused && is_assigned_by_sa(key); }
        bool is_broken() const;
    };

    Group& group_of(const Gid& key);
    void wake(Group& group, Millis when = 0);
    void advance(Group& group);
    void save(const Group& group);
    void doubt(Group& group, Millis delay);
    HoldState* find_or_add_hold(Group& group, HolderId holder, uid_t user);
    void save_hold(Group& group, HolderId holder);
    void void_requests(Group& group, HolderId holder, Serial before, bool leaves_too);

    void expire_requests(Group& group);
    void answer(Queued& request, const GroupOutcome& outcome);
    void end_first_request(Group& group);
    bool serve_join(Group& group, Queued& join);
    bool serve_leave(Group& group, Queued& leave);
    void release(Group& group, const Queued& leave);
    void grant(Group& group, Queued& join, const Member& record);

    void fly(Group& group, PendingQuery::Purpose purpose, const MemberRequest& request, const Queued* on_behalf_of);
    Millis repair(Group& group);
    void rejoin(Group& group);
    void clean_up(Group& group);
    void confirm(Group& group, const PendingQuery& pending, JoinState state);
    void back_off(Backoff& backoff, Millis longest);
    void on_probe_response(Group& group, const GroupOutcome& outcome);
    void on_join_response(Group& group, const PendingQuery& pending, const GroupOutcome& outcome);
    void on_rejoin_response(Group& group, const PendingQuery& pending, const GroupOutcome& outcome);
    void on_clean_up_response(Group& group, const PendingQuery& pending, const GroupOutcome& outcome);

    World& world_;
    std::map<Gid, Group> groups_;
    std::set<std::pair<Millis, Gid>> agenda_;
    std::map<uid_t, std::size_t> holds_of_user_;
    std::size_t max_holds_ = SIZE_MAX;
    std::uint64_t anonymous_joins_ = 0;
    std::uint64_t confirmations_ = 0;
    Counts counts_;
};

} // namespace sacache
