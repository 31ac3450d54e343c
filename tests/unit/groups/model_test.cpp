#include "fake_io.hpp"

#include <doctest/doctest.h>

namespace sacache::test {
namespace {

// Processes that join, leave, fork and die at random, around an agent and an SA that fail at random.
class RandomHost {
public:
    explicit RandomHost(unsigned seed) : world_(seed)
    {
        restart_sa();
        world_.on_answer = [this](std::uint64_t id, const GroupOutcome& outcome) { answered(id, outcome); };
        world_.fate_of = [this](const Exchange& exchange) {
            check_no_eviction(exchange.request);
            return is_lossy_ ? static_cast<ModelWorld::Fate>(below(4)) : ModelWorld::Fate::answered;
        };
    }

    void step()
    {
        const unsigned choice = below(100);
        Family& family = families_[below(families_.size())];
        if (choice < 40)
            join(family);
        else if (choice < 75)
            leave(family);
        else if (choice < 84)
            kill(family);
        else if (choice < 88)
            ++family.processes;
        else if (choice < 92)
            is_lossy_ = below(3) == 0;
        else if (choice < 95 && world_.ledger)
            kill_agent();
        else if (choice < 99 && !world_.ledger)
            start_agent();
        else if (choice == 99)
            restart_sa();
        world_.pass(below(8) ? below(4) : below(1'500));
    }

    void settle_and_check()
    {
        is_lossy_ = false;
        if (!world_.ledger)
            start_agent();
        world_.pass(120'000);
        REQUIRE(pending_.empty());
        std::size_t held_groups = 0;
        for (unsigned number = 0; number < group_count; ++number) {
            CAPTURE(number);
            const unsigned held = union_held(model_mgid(number)).bits();
            REQUIRE(world_.sa.state(model_mgid(number)) == held);
            held_groups += held != 0;
        }
        REQUIRE(world_.facts.groups.size() == held_groups);
        memberships_checked += held_groups;
    }

    std::size_t memberships_checked = 0;

private:
    static constexpr unsigned group_count = 6;

    // A process and those that it has forked. It has one request out at a time.
    struct Family {
        HolderId id{};
        unsigned processes = 1;
        Serial serial = 0;
        Serial adopted = 0;
        std::map<Gid, HoldNote> notes;
        bool is_waiting = false;
    };

    unsigned below(std::size_t limit) { return world_.random() % limit; }
    // Odd groups have a full member elsewhere. In the others, only the two sustaining bits can be relied on.
    static bool is_sustained(const Gid& mgid) { return raw(mgid.guid()) % 2 != 0; }

    JoinState union_held(const Gid& mgid) const
    {
        JoinState all;
        for (const Family& family : families_)
            if (const auto found = family.notes.find(mgid); found != family.notes.end())
                all |= found->second.held;
        return all;
    }

    void check_no_eviction(const MemberRequest& request) const
    {
        if (request.is_leave())
            REQUIRE_FALSE((request.member.state() & union_held(request.member.mgid())));
    }

    HoldNote& note_of(Family& family, const Gid& mgid)
    {
        if (family.id == HolderId{})
            family.id = HolderId{++last_id_};
        return family.notes.try_emplace(mgid, HoldNote{Member().with_mgid(mgid)}).first->second;
    }

    void join(Family& family)
    {
        if (family.is_waiting)
            return;
        const Gid mgid = model_mgid(below(group_count));
        const auto request = model_join(mgid, is_sustained(mgid) ? 1 + below(15) : std::array{1, 8, 9}[below(3)]);
        note_of(family, mgid).asked = request.member.state();
        send(family, request);
    }

    void leave(Family& family)
    {
        const Gid mgid = model_mgid(below(group_count));
        HoldNote& note = note_of(family, mgid);
        const JoinState state = below(2) ? note.held : note.held & JoinState(below(16));
        if (family.is_waiting || !state)
            return;
        note.held -= state;
        send(family, model_leave(mgid, state.bits()));
    }

    void send(Family& family, const MemberRequest& request)
    {
        if (!world_.ledger)
            return bypass(family, request);
        family.is_waiting = true;
        pending_[++last_id_] = {family.id, request};
        world_.ledger->submit({.id = last_id_,
                               .asked = request,
                               .holder = family.id,
                               .serial = ++family.serial,
                               .timeout = 500,
                               .deadline = world_.now() + 500 * (1 + below(4)),
                               .was_held = request.is_leave()});
    }

    // With no agent, a join goes to the wire and a leave is left to the next one.
    void bypass(Family& family, const MemberRequest& request)
    {
        HoldNote& note = note_of(family, request.member.mgid());
        note.asked = {};
        note.stamp = ++family.serial;
        if (request.is_leave()) {
            note.owed |= request.member.state();
            return;
        }
        const GroupOutcome outcome = world_.sa.serve(request);
        if (is_lossy_ && below(2)) {
            note.unsure |= request.member.state();
        } else if (outcome.succeeded()) {
            note.record = outcome.record;
            note.held |= request.member.state();
        }
    }

    Family* find(HolderId id)
    {
        const auto found = std::ranges::find(families_, id, &Family::id);
        return found == families_.end() ? nullptr : &*found;
    }

    void answered(std::uint64_t id, const GroupOutcome& outcome)
    {
        const auto entry = pending_.extract(id);
        REQUIRE(entry);
        const auto& [holder, request] = entry.mapped();
        Family* family = find(holder);
        if (!family)
            return;
        family->is_waiting = false;
        HoldNote& note = note_of(*family, request.member.mgid());
        note.asked = {};
        if (request.is_join() && outcome.succeeded()) {
            REQUIRE(outcome.record.state().includes(request.member.state()));
            note.record = outcome.record;
            note.held |= request.member.state();
        }
    }

    void kill(Family& family)
    {
        if (--family.processes > 0)
            return;
        Family dead = std::exchange(family, {});
        if (world_.ledger)
            world_.ledger->reap(dead.id, true);
        else
            unburied_.push_back(std::move(dead));
    }

    void kill_agent()
    {
        world_.kill_agent();
        for (const auto& [id, entry] : std::exchange(pending_, {}))
            if (Family* family = find(entry.first)) {
                family->is_waiting = false;
                bypass(*family, entry.second);
            }
    }

    void start_agent()
    {
        world_.start_agent();
        const auto adopt = [this](Family& family) {
            for (const auto& [mgid, note] : family.notes)
                world_.ledger->adopt(family.id, 0, note, note.stamp > family.adopted);
            family.adopted = family.serial;
        };
        std::ranges::for_each(families_, adopt);
        std::ranges::for_each(unburied_, adopt);
        for (const Family& dead : std::exchange(unburied_, {}))
            world_.ledger->reap(dead.id, true);
    }

    void restart_sa()
    {
        world_.sa.restart();
        for (unsigned number = 1; number < group_count; number += 2)
            world_.sa.create(model_mgid(number), Lid(0xc100 + number));
        if (world_.ledger)
            world_.ledger->doubt_all();
    }

    ModelWorld world_;
    std::array<Family, 6> families_;
    std::vector<Family> unburied_;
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
