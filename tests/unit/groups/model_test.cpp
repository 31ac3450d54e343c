#include "fake_io.hpp"

#include <doctest/doctest.h>

namespace sacache::test {
namespace {

// Processes that join, leave, fork and die at random, around an agent and an SA that fail at random. After every
// request that the SA gets, all who rely on a membership must still have it.
class RandomHost {
public:
    RandomHost(unsigned seed, bool loses_mads) : io_(seed), loses_mads_(loses_mads)
    {
        restart_sa();
        io_.on_answer = [this](std::uint64_t id, const GroupOutcome& outcome) { answered(id, outcome); };
        io_.read_notes = [this] { std::ranges::for_each(trees_, [this](ProcessTree& tree) { import(tree); }); };
        io_.delivery_of = [this](const GroupTransaction& transaction) {
            last_mgid_ = transaction.request.member.mgid();
            relied_on_ = relied_on(last_mgid_) & JoinState(io_.sa.state(last_mgid_));
            return is_lossy_ ? static_cast<FakeIo::Delivery>(below(4)) : FakeIo::Delivery::answered;
        };
        io_.after_send = [this] { REQUIRE(JoinState(io_.sa.state(last_mgid_)).includes(relied_on_)); };
    }

    void step()
    {
        const unsigned choice = below(100);
        ProcessTree& tree = trees_[below(trees_.size())];
        if (choice < 40)
            join(tree);
        else if (choice < 75)
            leave(tree);
        else if (choice < 84)
            kill(tree);
        else if (choice < 88)
            ++tree.processes;
        else if (choice < 92)
            change_sa();
        else if (choice < 95 && io_.ledger)
            kill_agent();
        else if (choice < 99 && !io_.ledger)
            start_agent();
        else if (choice == 99)
            restart_sa();
        io_.pass(below(8) ? below(4) : below(1'500));
    }

    void settle_and_check()
    {
        is_lossy_ = false;
        if (!io_.ledger)
            start_agent();
        io_.read_notes();
        io_.pass(120'000);
        REQUIRE(pending_.empty());
        std::size_t held_groups = 0;
        for (unsigned number = 0; number < group_count; ++number) {
            CAPTURE(number);
            check_settled(model_mgid(number));
            held_groups += static_cast<bool>(union_held(model_mgid(number)));
        }
        const auto is_in_use = [](const auto& entry) { return entry.second.is_in_use(); };
        REQUIRE(std::ranges::count_if(io_.state.groups, is_in_use) == held_groups);
        memberships_checked += held_groups;
    }

    std::size_t memberships_checked = 0;
    std::size_t leaks = 0;

private:
    static constexpr unsigned group_count = 6;
    static constexpr Millis slow_latency = 300;
    static constexpr Millis slow_queue_time = 30;

    // A process and those that it has forked. It has one request out at a time.
    struct ProcessTree {
        HolderId id{};
        unsigned processes = 1;
        Serial serial = 0;
        Serial imported = 0;
        std::map<Gid, HoldNote> notes;
        bool is_waiting = false;
    };

    struct Sent {
        HolderId holder;
        MemberRequest request;
        Millis at;
    };

    unsigned below(std::size_t limit) { return io_.random() % limit; }
    // Odd groups have a full member elsewhere. The port is in group 0 for a program that sacache does not see.
    static bool is_sustained(const Gid& mgid) { return raw(mgid.guid()) % 2 != 0; }
    static bool has_unseen_member(const Gid& mgid) { return mgid == model_mgid(0); }

    JoinState union_held(const Gid& mgid) const
    {
        JoinState all;
        for (const ProcessTree& tree : trees_)
            if (const auto found = tree.notes.find(mgid); found != tree.notes.end())
                all |= found->second.held;
        return all;
    }

    JoinState relied_on(const Gid& mgid) const { return union_held(mgid) | JoinState(has_unseen_member(mgid)); }

    void check_settled(const Gid& mgid)
    {
        const JoinState held = union_held(mgid);
        const JoinState at_sa(io_.sa.state(mgid));
        // After an SM restart, non-members cannot make their group again.
        if (is_sustained(mgid) || (held & JoinState::sustaining()))
            REQUIRE(at_sa.includes(held));
        if (has_unseen_member(mgid))
            return;
        if (io_.is_shared[mgid]) {
            // Left by hand, or the group would stay shared for the rest of the run.
            if (!held && at_sa && ++leaks)
                io_.sa.serve(model_leave(mgid, at_sa.bits()));
        } else if (!held) {
            REQUIRE_FALSE(at_sa);
            REQUIRE((is_sustained(mgid) || io_.sa.mlid(mgid) == Lid{}));
        } else if (at_sa & JoinState::sustaining()) {
            REQUIRE(JoinState::sustaining().includes(at_sa - held));
        }
    }

    void change_sa()
    {
        is_lossy_ = loses_mads_ && below(3) == 0;
        io_.latency = below(3) == 0 ? slow_latency : 1;
        io_.max_queue_time = below(3) == 0 ? slow_queue_time : 0;
    }

    void import(ProcessTree& tree, bool all = false)
    {
        for (const auto& [mgid, note] : tree.notes)
            if (all || note.stamp > tree.imported)
                io_.ledger->import_note(tree.id, 0, note, note.stamp > tree.imported);
        tree.imported = tree.serial;
    }

    HoldNote& note_of(ProcessTree& tree, const Gid& mgid)
    {
        if (tree.id == HolderId{})
            tree.id = HolderId{++last_id_};
        return tree.notes.try_emplace(mgid, HoldNote{Member().with_mgid(mgid)}).first->second;
    }

    void join(ProcessTree& tree)
    {
        if (tree.is_waiting)
            return;
        const Gid mgid = model_mgid(below(group_count));
        const auto request = model_join(mgid, below(2) ? 1 + below(15) : std::array{1, 8, 9}[below(3)]);
        note_of(tree, mgid).asked = request.member.state();
        send(tree, request);
    }

    void leave(ProcessTree& tree)
    {
        const Gid mgid = model_mgid(below(group_count));
        HoldNote& note = note_of(tree, mgid);
        const JoinState state = below(2) ? note.held : note.held & JoinState(below(16));
        if (tree.is_waiting || !state)
            return;
        note.held -= state;
        send(tree, model_leave(mgid, state.bits()));
    }

    void send(ProcessTree& tree, const MemberRequest& request)
    {
        // An agent that stands still is bypassed as well, and reads the note later.
        if (!io_.ledger || below(10) == 0)
            return bypass(tree, request);
        import(tree);
        tree.is_waiting = true;
        pending_[++last_id_] = {tree.id, request, io_.now()};
        io_.ledger->submit({.id = last_id_,
                            .asked = request,
                            .holder = tree.id,
                            .serial = ++tree.serial,
                            .timeout = 500,
                            .deadline = io_.now() + 500 * (1 + below(4)),
                            .was_held = request.is_leave()});
    }

    // With no agent, a join goes to the wire and a leave is left to the next one.
    void bypass(ProcessTree& tree, const MemberRequest& request)
    {
        HoldNote& note = note_of(tree, request.member.mgid());
        note.asked = {};
        // With no agent to ask the SA first, a member that was there before cannot be known.
        if (request.is_join() && has_unseen_member(request.member.mgid()))
            return;
        note.stamp = ++tree.serial;
        if (request.is_leave()) {
            note.owed |= request.member.state();
            return;
        }
        const GroupOutcome outcome = io_.sa.serve(request);
        if (is_lossy_ && below(2)) {
            note.unsure |= request.member.state();
        } else if (outcome.succeeded()) {
            note.record = outcome.record;
            note.held |= request.member.state();
        }
    }

    ProcessTree* find(HolderId id)
    {
        const auto found = std::ranges::find(trees_, id, &ProcessTree::id);
        return found == trees_.end() ? nullptr : &*found;
    }

    void answered(std::uint64_t id, const GroupOutcome& outcome)
    {
        const auto entry = pending_.extract(id);
        REQUIRE(entry);
        const auto& [holder, request, sent_at] = entry.mapped();
        if (!loses_mads_) {
            REQUIRE(outcome.kind != GroupOutcome::Kind::timed_out);
            REQUIRE(io_.now() - sent_at <= max_delay + slow_queue_time + slow_latency + 4);
        }
        ProcessTree* tree = find(holder);
        if (!tree)
            return;
        tree->is_waiting = false;
        HoldNote& note = note_of(*tree, request.member.mgid());
        note.asked = {};
        if (request.is_join() && outcome.succeeded()) {
            REQUIRE(outcome.record.state().includes(request.member.state()));
            note.record = outcome.record;
            note.held |= request.member.state();
        }
    }

    void kill(ProcessTree& tree)
    {
        if (--tree.processes > 0)
            return;
        ProcessTree dead = std::exchange(tree, {});
        if (!io_.ledger)
            return unreaped_.push_back(std::move(dead));
        import(dead);
        io_.ledger->reap(dead.id);
    }

    void kill_agent()
    {
        io_.kill_agent();
        for (const auto& [id, entry] : std::exchange(pending_, {}))
            if (ProcessTree* tree = find(entry.holder)) {
                tree->is_waiting = false;
                bypass(*tree, entry.request);
            }
    }

    void start_agent()
    {
        io_.start_agent();
        for (ProcessTree& tree : trees_)
            import(tree, true);
        for (ProcessTree& dead : std::exchange(unreaped_, {})) {
            import(dead, true);
            io_.ledger->reap(dead.id);
        }
    }

    void restart_sa()
    {
        io_.sa.restart();
        io_.sa.serve(model_join(model_mgid(0)));
        for (unsigned number = 1; number < group_count; number += 2)
            io_.sa.create(model_mgid(number), Lid(0xc100 + number));
        if (io_.ledger)
            io_.ledger->unconfirm_all();
    }

    FakeIo io_;
    std::array<ProcessTree, 6> trees_;
    std::vector<ProcessTree> unreaped_;
    std::map<std::uint64_t, Sent> pending_;
    std::uint64_t last_id_ = 0;
    bool loses_mads_;
    bool is_lossy_ = false;
    Gid last_mgid_;
    JoinState relied_on_;
};

} // namespace

TEST_CASE("through 100,000 random steps the ledger evicts nobody, delays no request, and leaves what nobody holds")
{
    for (unsigned seed = 1; seed <= 10; ++seed) {
        CAPTURE(seed);
        RandomHost host(seed, seed % 3 != 0);
        for (int step = 1; step <= 10'000; ++step) {
            CAPTURE(step);
            host.step();
            if (step % 50 == 0)
                host.settle_and_check();
        }
        CHECK(host.memberships_checked > 500);
        CHECK(host.leaks < host.memberships_checked / 20);
    }
}

} // namespace sacache::test
