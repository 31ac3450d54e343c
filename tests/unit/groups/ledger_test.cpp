#include "fake_io.hpp"

#include <doctest/doctest.h>

namespace sacache::test {
namespace {

using Kind = GroupOutcome::Kind;
using Fate = ModelWorld::Fate;

struct LedgerBench {
    LedgerBench()
    {
        world.on_answer = [this](std::uint64_t id, const GroupOutcome& outcome) { outcomes[id] = outcome; };
    }

    std::uint64_t submit(unsigned holder, const MemberRequest& request, bool was_held = false, uid_t user = 0)
    {
        ++last;
        world.ledger->submit(
            {last, request, {}, HolderId{holder}, user, last, 1'000, world.now() + 1'000, false, was_held});
        return last;
    }
    GroupOutcome ask(unsigned holder, const MemberRequest& request, uid_t user = 0)
    {
        const std::uint64_t id = submit(holder, request, false, user);
        world.pass(1'001);
        return outcomes.at(id);
    }
    void kill(unsigned holder)
    {
        world.ledger->reap(HolderId{holder}, true);
        world.pass(100);
    }
    void restart_sa(const std::function<void()>& meanwhile = [] {})
    {
        world.sa.restart();
        meanwhile();
        world.ledger->doubt_all();
        world.pass(1'100);
    }

    unsigned state() const { return world.sa.state(group); }
    long sent(std::uint8_t method) const { return std::ranges::count(world.sent, method, &MemberRequest::method); }
    bool is_broken(unsigned holder) const
    {
        return world.facts.holds.at({group, HolderId{holder}}).is_broken_in(world.facts.groups.at(group));
    }

    ModelWorld world;
    Gid group = model_mgid(1);
    std::map<std::uint64_t, GroupOutcome> outcomes;
    std::uint64_t last = 0;
};

} // namespace

TEST_CASE_FIXTURE(LedgerBench, "a join whose response is lost is left again")
{
    world.fate_of = [](const Exchange& sent) { return sent.request.is_join() ? Fate::response_lost : Fate::answered; };
    submit(1, model_join(group));
    world.pass(500);
    REQUIRE(state() == 1);
    world.pass(1'000);
    CHECK(outcomes.at(1).kind == Kind::timed_out);
    CHECK(state() == 0);
    CHECK(world.ledger->is_empty());
}

TEST_CASE_FIXTURE(LedgerBench, "the bit that OpenSM wrongly drops with another is joined again before the leaver hears")
{
    ask(1, model_join(group, 1));
    ask(2, model_join(group, 8));
    world.on_answer = [this](std::uint64_t, const GroupOutcome& outcome) {
        CHECK(state() == 8);
        outcomes[last] = outcome;
    };
    CHECK(ask(1, model_leave(group, 1)).record.state().bits() == 8);
}

TEST_CASE_FIXTURE(LedgerBench, "a leave with the state of the join's response ends only the leaver's bits")
{
    ask(1, model_join(group, 1));
    REQUIRE(ask(2, model_join(group, 2)).record.state().bits() == 3);
    CHECK(ask(2, model_leave(group, 3)).succeeded());
    CHECK(state() == 1);
}

TEST_CASE_FIXTURE(LedgerBench, "a leave of a bit that the port lacks is refused, and changes nothing")
{
    ask(1, model_join(group, 1));
    CHECK(ask(1, model_leave(group, 3)).status == status_invalid_request);
    CHECK(state() == 1);
    CHECK(sent(UMAD_SA_METHOD_DELETE) == 0);
}

TEST_CASE_FIXTURE(LedgerBench, "a group that the port was in before is left when a program asks, and only then")
{
    world.sa.serve(model_join(group));
    ask(1, model_join(group));
    kill(1);
    CHECK(state() == 1);
    ask(2, model_join(group));
    CHECK(ask(2, model_leave(group)).succeeded());
    CHECK(state() == 0);
}

TEST_CASE_FIXTURE(LedgerBench, "a join right after an SM restart cannot give the group another MLID")
{
    world.sa.create(model_mgid(2), {});
    const Lid mlid = ask(1, model_join(group)).record.mlid();
    world.sa.restart();
    world.ledger->doubt_all();
    CHECK(ask(2, model_join(group)).record.mlid() == mlid);
    CHECK_FALSE(is_broken(1));
}

TEST_CASE_FIXTURE(LedgerBench, "a hold whose MLID has been taken is broken, and later joins go to the SA")
{
    const Lid old = ask(1, model_join(group)).record.mlid();
    restart_sa([&] { world.sa.create(model_mgid(2), old); });
    CHECK(is_broken(1));

    const long joins = sent(UMAD_METHOD_SET);
    CHECK(ask(2, model_join(group)).record.mlid() != old);
    CHECK(sent(UMAD_METHOD_SET) == joins + 1);
    CHECK_FALSE(is_broken(2));
    ask(1, model_join(group));
    CHECK_FALSE(is_broken(1));
}

TEST_CASE_FIXTURE(LedgerBench, "a non-member is let in again once somebody has made the group again")
{
    world.sa.create(group, Lid{0xc005});
    ask(1, model_join(group, 2));
    restart_sa();
    world.pass(600'000);
    CHECK(is_broken(1));
    CHECK(sent(UMAD_METHOD_SET) < 30);

    world.sa.create(group, Lid{0xc005});
    world.ledger->group_was_created(group);
    world.pass(1'100);
    CHECK(state() == 2);
    CHECK_FALSE(is_broken(1));
}

TEST_CASE_FIXTURE(LedgerBench,
                  "a lost group whose MGID the SA assigned is not sought again, since it may be a stranger's")
{
    group = ask(1, model_join({})).record.mgid();
    const Lid mlid = world.sa.mlid(group);
    restart_sa();
    world.sa.create(group, mlid);
    world.ledger->group_was_created(group);
    world.pass(600'000);
    CHECK(is_broken(1));
    CHECK(state() == 0);
}

TEST_CASE_FIXTURE(LedgerBench, "a join with no MGID is sent once, even if it gets no answer")
{
    world.fate_of = [](const Exchange& sent) {
        CHECK(sent.send_only_once);
        return Fate::response_lost;
    };
    CHECK(ask(1, model_join({})).kind == Kind::timed_out);
    world.pass(600'000);
    CHECK(world.sent.size() == 1);
    CHECK(world.ledger->is_empty());
}

TEST_CASE_FIXTURE(LedgerBench, "a group with no MGID whose maker has died meanwhile is left")
{
    submit(1, model_join({}));
    world.pass(0);
    REQUIRE(world.sa.group_count() == 1);
    kill(1);
    CHECK(world.sa.group_count() == 0);
}

TEST_CASE_FIXTURE(LedgerBench, "joins that are under way count against their user's limit, and against no other user's")
{
    world.ledger->set_max_holds(2);
    for (unsigned number = 1; number <= 3; ++number)
        submit(1, model_join(model_mgid(number)), false, 1000);
    CHECK(ask(2, model_join(group), 1001).succeeded());
    CHECK(outcomes.at(2).succeeded());
    CHECK(outcomes.at(3).status == status_no_resources);
}

TEST_CASE_FIXTURE(LedgerBench, "a leave that times out takes effect all the same, at a slowing pace")
{
    ask(1, model_join(group));
    world.fate_of = [](const Exchange&) { return Fate::request_lost; };
    CHECK(ask(1, model_leave(group)).kind == Kind::timed_out);
    world.pass(600'000);
    CHECK(sent(UMAD_SA_METHOD_DELETE) < 70);
    world.fate_of = [](const Exchange&) { return Fate::answered; };
    world.pass(13'000);
    CHECK(state() == 0);
}

TEST_CASE_FIXTURE(LedgerBench, "a queued leave is void once its sender has joined again on the wire")
{
    const Member record = ask(1, model_join(group)).record;
    const std::uint64_t leave = submit(1, model_leave(group), true);
    world.ledger->adopt(HolderId{1}, 0, {.record = record, .held = JoinState(1), .stamp = leave + 1}, true);
    world.pass(2'000);
    CHECK(outcomes.at(leave).kind == Kind::declined);
    CHECK(sent(UMAD_SA_METHOD_DELETE) == 0);
}

TEST_CASE_FIXTURE(LedgerBench, "a hold that only its holder's file remembers is counted, but never left unasked")
{
    const Member record = world.sa.serve(model_join(group)).record;
    world.ledger->adopt(HolderId{1}, 0, {.record = record, .held = JoinState(1)}, false);
    ask(2, model_join(group));
    ask(2, model_leave(group));
    CHECK(state() == 1);
    kill(1);
    CHECK(state() == 1);
}

} // namespace sacache::test
