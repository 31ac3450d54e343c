#include "fake_io.hpp"

#include <doctest/doctest.h>

namespace sacache::test {
namespace {

// Processes that join, leave, fork and die at random, around an agent and an SA that fail at random.
class RandomHost {
public:
    explicit RandomHost(unsigned seed) : io_(seed)
    {
        restart_sa();
        io_.on_answer = [this](std::uint64_t id, const GroupOutcome& outcome) { answered(id, outcome); };
        io_.delivery_of = [this](const GroupTransaction& transaction) {
            check_no_eviction(transaction.request);
            return is_lossy_ ? static_cast<FakeIo::Delivery>(below(4)) : FakeIo::Delivery::answered;
        };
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
            is_lossy_ = below(3) == 0;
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
        io_.pass(120'000);
        REQUIRE(pending_.empty());
        std::size_t held_groups = 0;
        for (unsigned number = 0; number < group_count; ++number) {
            CAPTURE(number);
            const unsigned held = union_held(model_mgid(number)).bits();
            REQUIRE(io_.sa.state(model_mgid(number)) == held);
            held_groups += held != 0;
        }
        REQUIRE(io_.state.groups.size() == held_groups);
        memberships_checked += held_groups;
    }

    std::size_t memberships_checked = 0;

private:
    static constexpr unsigned group_count = 6;

    // A process and those that it has forked. It has one request out at a time.
    struct ProcessTree {
        HolderId id{};
        unsigned processes = 1;
        Serial serial = 0;
        Serial imported = 0;
        std::map<Gid, HoldNote> notes;
        bool is_waiting = false;
    };

    unsigned below(std::size_t limit) { return io_.random() % limit; }
    // Odd groups have a full member elsewhere. In the others, only the two sustaining bits can be relied on.
    static bool is_sustained(const Gid& mgid) { return raw(mgid.guid()) % 2 != 0; }

    JoinState union_held(const Gid& mgid) const
    {
        JoinState all;
        for (const ProcessTree& tree : trees_)
            if (const auto found = tree.notes.find(mgid); found != tree.notes.end())
                all |= found->second.held;
        return all;
    }

    void check_no_eviction(const MemberRequest& request) const
    {
        if (request.is_leave())
            REQUIRE_FALSE((request.member.state() & union_held(request.member.mgid())));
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
        const auto request = model_join(mgid, is_sustained(mgid) ? 1 + below(15) : std::array{1, 8, 9}[below(3)]);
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
        if (!io_.ledger)
            return bypass(tree, request);
        tree.is_waiting = true;
        pending_[++last_id_] = {tree.id, request};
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
        const auto& [holder, request] = entry.mapped();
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
        if (io_.ledger)
            io_.ledger->reap(dead.id, true);
        else
            unreaped_.push_back(std::move(dead));
    }

    void kill_agent()
    {
        io_.kill_agent();
        for (const auto& [id, entry] : std::exchange(pending_, {}))
            if (ProcessTree* tree = find(entry.first)) {
                tree->is_waiting = false;
                bypass(*tree, entry.second);
            }
    }

    void start_agent()
    {
        io_.start_agent();
        const auto import_note = [this](ProcessTree& tree) {
            for (const auto& [mgid, note] : tree.notes)
                io_.ledger->import_note(tree.id, 0, note, note.stamp > tree.imported);
            tree.imported = tree.serial;
        };
        std::ranges::for_each(trees_, import_note);
        std::ranges::for_each(unreaped_, import_note);
        for (const ProcessTree& dead : std::exchange(unreaped_, {}))
            io_.ledger->reap(dead.id, true);
    }

    void restart_sa()
    {
        io_.sa.restart();
        for (unsigned number = 1; number < group_count; number += 2)
            io_.sa.create(model_mgid(number), Lid(0xc100 + number));
        if (io_.ledger)
            io_.ledger->unconfirm_all();
    }

    FakeIo io_;
    std::array<ProcessTree, 6> trees_;
    std::vector<ProcessTree> unreaped_;
    std::map<std::uint64_t, std::pair<HolderId, MemberRequest>> pending_;
    std::uint64_t last_id_ = 0;
    bool is_lossy_ = false;
};

} // namespace

TEST_CASE("through 100,000 random steps the ledger evicts no holder, and the SA settles on the living holders' union")
{
    for (unsigned seed = 1; seed <= 10; ++seed) {
        CAPTURE(seed);
        RandomHost host(seed);
        for (int step = 1; step <= 10'000; ++step) {
            CAPTURE(step);
            host.step();
            if (step % 50 == 0)
                host.settle_and_check();
        }
        CHECK(host.memberships_checked > 500);
    }
}

} // namespace sacache::test
