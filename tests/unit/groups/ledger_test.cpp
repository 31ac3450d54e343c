#include "fake_io.hpp"

#include <doctest/doctest.h>

namespace sacache::test {
namespace {

using Kind = GroupOutcome::Kind;
using Delivery = FakeIo::Delivery;

struct LedgerFixture {
    LedgerFixture()
    {
        io.on_answer = [this](std::uint64_t id, const GroupOutcome& outcome) { outcomes[id] = outcome; };
    }

    std::uint64_t submit(unsigned holder, const MemberRequest& request, bool was_held = false, uid_t user = 0)
    {
        ++last;
        io.ledger->submit({last, request, {}, HolderId{holder}, user, last, 1'000, io.now() + 1'000, false, was_held});
        return last;
    }
    GroupOutcome ask(unsigned holder, const MemberRequest& request, uid_t user = 0)
    {
        const std::uint64_t id = submit(holder, request, false, user);
        io.pass(1'001);
        return outcomes.at(id);
    }
    void kill(unsigned holder)
    {
        io.ledger->reap(HolderId{holder});
        io.pass(100);
    }
    void restart_sa(const std::function<void()>& meanwhile = [] {})
    {
        io.sa.restart();
        meanwhile();
        io.ledger->unconfirm_all();
        io.pass(1'100);
    }

    unsigned state() const { return io.sa.state(group); }
    long sent(std::uint8_t method) const { return std::ranges::count(io.sent, method, &MemberRequest::method); }
    bool is_broken(unsigned holder) const
    {
        return io.state.holds.at({group, HolderId{holder}}).is_broken_in(io.state.groups.at(group));
    }

    FakeIo io;
    Gid group = model_mgid(1);
    std::map<std::uint64_t, GroupOutcome> outcomes;
    std::uint64_t last = 0;
};

} // namespace

TEST_CASE_FIXTURE(LedgerFixture, "a join whose response is lost is left again")
{
    io.delivery_of = [](const GroupTransaction& sent) {
        return sent.request.is_join() ? Delivery::response_lost : Delivery::answered;
    };
    submit(1, model_join(group));
    io.pass(500);
    REQUIRE(state() == 1);
    io.pass(1'000);
    CHECK(outcomes.at(1).kind == Kind::timed_out);
    CHECK(state() == 0);
    CHECK(io.ledger->is_empty());
}

TEST_CASE_FIXTURE(LedgerFixture, "the full member's bit is kept until the group's last holder has gone")
{
    for (const unsigned bit : {2, 4, 8}) {
        CAPTURE(bit);
        ask(1, model_join(group, 1));
        ask(2, model_join(group, bit));
        CHECK(ask(1, model_leave(group, 1)).record.state().bits() == bit);
        CHECK(state() == (1 | bit));
        kill(2);
        CHECK(io.sa.group_count() == 0);
    }
}

TEST_CASE_FIXTURE(LedgerFixture, "a bit whose join may have worked is left before the full member's")
{
    ask(1, model_join(group, 1));
    io.delivery_of = [](const GroupTransaction& sent) {
        return sent.request.is_join() ? Delivery::response_lost : Delivery::answered;
    };
    submit(2, model_join(group, 8));
    io.pass(10);
    kill(1);
    io.pass(2'000);
    CHECK(io.sa.group_count() == 0);
}

TEST_CASE_FIXTURE(LedgerFixture, "a leave with the state of the join's response ends only the leaver's bits")
{
    ask(1, model_join(group, 1));
    REQUIRE(ask(2, model_join(group, 2)).record.state().bits() == 3);
    CHECK(ask(2, model_leave(group, 3)).succeeded());
    CHECK(state() == 1);
}

TEST_CASE_FIXTURE(LedgerFixture, "a leave of a bit that the port lacks is refused, and changes nothing")
{
    ask(1, model_join(group, 1));
    CHECK(ask(1, model_leave(group, 3)).status == status_invalid_request);
    CHECK(state() == 1);
    CHECK(sent(UMAD_SA_METHOD_DELETE) == 0);
}

TEST_CASE_FIXTURE(LedgerFixture, "a group that the port was in before is never left, even when the SA is slow")
{
    for (const Millis latency : {1, 600}) {
        io.latency = latency;
        io.sa.serve(model_join(group));
        CHECK(ask(1, model_join(group)).succeeded());
        kill(1);
        CHECK(ask(2, model_join(group)).succeeded());
        CHECK(ask(2, model_leave(group)).succeeded());
        CHECK(sent(UMAD_SA_METHOD_DELETE) == 0);
    }
}

TEST_CASE_FIXTURE(LedgerFixture, "a shared group stays shared after its last hold, until a probe finds no member")
{
    io.sa.serve(model_join(group));
    const Member record = ask(1, model_join(group)).record;
    ask(1, model_leave(group));
    io.kill_agent();
    io.start_agent();
    // The leaver never got its answer, so it has noted the leave for the next agent.
    io.ledger->import_note(HolderId{1}, 0, {.record = record, .owed = JoinState(1), .stamp = 9}, true);
    io.pass(2'000);
    CHECK(state() == 1);

    io.sa.serve(model_leave(group));
    ask(2, model_join(group));
    kill(2);
    CHECK(state() == 0);
    CHECK(io.state.size() == 0);
}

TEST_CASE_FIXTURE(LedgerFixture, "a group is shared once a response shows a bit that nobody counted has joined")
{
    ask(1, model_join(group, 1));
    io.sa.serve(model_join(group, 3));
    ask(2, model_join(group, 8));
    kill(1);
    kill(2);
    CHECK(state() == 11);
}

TEST_CASE_FIXTURE(LedgerFixture, "when the probe is lost, the join succeeds and only a program's own leave is sent")
{
    io.delivery_of = [](const GroupTransaction& sent) {
        return sent.request.method == UMAD_METHOD_GET ? Delivery::request_lost : Delivery::answered;
    };
    CHECK(ask(1, model_join(group)).succeeded());
    CHECK(ask(1, model_leave(group)).succeeded());
    CHECK(state() == 0);
    ask(1, model_join(group));
    kill(1);
    CHECK(state() == 1);
}

TEST_CASE_FIXTURE(LedgerFixture, "equal joins share their transactions when the SA is slow")
{
    io.latency = 600;
    for (unsigned holder = 1; holder <= 100; ++holder)
        submit(holder, model_join(group));
    io.pass(600 + max_delay + 5);
    CHECK(std::ranges::count_if(outcomes, [](const auto& entry) { return entry.second.succeeded(); }) == 100);
    CHECK(sent(UMAD_METHOD_SET) == 1);
}

TEST_CASE_FIXTURE(LedgerFixture, "a leave that overtakes its sender's own join leaves no hold")
{
    io.latency = 600;
    const std::uint64_t join = submit(1, model_join(group));
    const std::uint64_t leave = submit(1, model_leave(group));
    io.pass(3'000);
    CHECK(outcomes.at(join).succeeded());
    CHECK(outcomes.at(leave).succeeded());
    CHECK(state() == 0);
    CHECK(io.ledger->is_empty());
}

TEST_CASE_FIXTURE(LedgerFixture, "a join on the wire that is past its user's limit is not evicted")
{
    io.ledger->set_max_holds(1);
    const Member record = ask(1, model_join(group)).record;
    io.ledger->import_note(HolderId{2}, 0, {.record = record, .held = JoinState(1), .stamp = 1}, true);
    kill(1);
    CHECK(state() == 1);
}

TEST_CASE_FIXTURE(LedgerFixture, "a join of a new bit makes a lost group again with the holders' MLID")
{
    io.sa.create(model_mgid(2), {});
    const Lid mlid = ask(1, model_join(group)).record.mlid();
    io.sa.restart();
    CHECK(ask(2, model_join(group, 8)).record.mlid() == mlid);
    CHECK(state() == 9);
}

TEST_CASE_FIXTURE(LedgerFixture, "a port that is told to register again rejoins at once")
{
    ask(1, model_join(group));
    io.sa.restart();
    io.ledger->unconfirm_all();
    io.pass(0);
    CHECK(state() == 1);
}

TEST_CASE_FIXTURE(LedgerFixture, "a join right after an SM restart cannot give the group another MLID")
{
    io.sa.create(model_mgid(2), {});
    const Lid mlid = ask(1, model_join(group)).record.mlid();
    io.sa.restart();
    io.ledger->unconfirm_all();
    CHECK(ask(2, model_join(group)).record.mlid() == mlid);
    CHECK_FALSE(is_broken(1));
}

TEST_CASE_FIXTURE(LedgerFixture, "a hold whose MLID has been taken is broken, and later joins go to the SA")
{
    const Lid old = ask(1, model_join(group)).record.mlid();
    restart_sa([&] { io.sa.create(model_mgid(2), old); });
    CHECK(is_broken(1));

    const long joins = sent(UMAD_METHOD_SET);
    CHECK(ask(2, model_join(group)).record.mlid() != old);
    CHECK(sent(UMAD_METHOD_SET) == joins + 1);
    CHECK_FALSE(is_broken(2));
    ask(1, model_join(group));
    CHECK_FALSE(is_broken(1));
}

TEST_CASE_FIXTURE(LedgerFixture, "a non-member is rejoined once somebody has made the group again")
{
    io.sa.create(group, Lid{0xc005});
    ask(1, model_join(group, 2));
    restart_sa();
    io.pass(600'000);
    CHECK(is_broken(1));
    CHECK(sent(UMAD_METHOD_SET) < 30);

    io.sa.create(group, Lid{0xc005});
    io.ledger->group_was_created(group);
    io.pass(1'100);
    CHECK(state() == 2);
    CHECK_FALSE(is_broken(1));
}

TEST_CASE_FIXTURE(LedgerFixture,
                  "a lost group whose MGID the SA assigned is not rejoined, since it may be another group by now")
{
    group = ask(1, model_join({})).record.mgid();
    const Lid mlid = io.sa.mlid(group);
    restart_sa();
    io.sa.create(group, mlid);
    io.ledger->group_was_created(group);
    io.pass(600'000);
    CHECK(is_broken(1));
    CHECK(state() == 0);
}

TEST_CASE_FIXTURE(LedgerFixture, "a join with no MGID is sent once, even if it gets no answer")
{
    io.delivery_of = [](const GroupTransaction& sent) {
        CHECK(sent.send_only_once);
        return Delivery::response_lost;
    };
    CHECK(ask(1, model_join({})).kind == Kind::timed_out);
    io.pass(600'000);
    CHECK(io.sent.size() == 1);
    CHECK(io.ledger->is_empty());
}

TEST_CASE_FIXTURE(LedgerFixture, "a group with no MGID whose creator has died meanwhile is left")
{
    submit(1, model_join({}));
    io.pass(0);
    REQUIRE(io.sa.group_count() == 1);
    kill(1);
    CHECK(io.sa.group_count() == 0);
}

TEST_CASE_FIXTURE(LedgerFixture,
                  "joins that are under way count against their user's limit, and against no other user's")
{
    io.ledger->set_max_holds(2);
    for (unsigned number = 1; number <= 3; ++number)
        submit(1, model_join(model_mgid(number)), false, 1000);
    CHECK(ask(2, model_join(group), 1001).succeeded());
    CHECK(outcomes.at(2).succeeded());
    CHECK(outcomes.at(3).status == status_no_resources);
}

TEST_CASE_FIXTURE(LedgerFixture, "a leave that times out takes effect all the same, with growing pauses")
{
    ask(1, model_join(group));
    io.delivery_of = [](const GroupTransaction&) { return Delivery::request_lost; };
    CHECK(ask(1, model_leave(group)).kind == Kind::timed_out);
    io.pass(600'000);
    CHECK(sent(UMAD_SA_METHOD_DELETE) < 70);
    io.delivery_of = [](const GroupTransaction&) { return Delivery::answered; };
    io.pass(13'000);
    CHECK(state() == 0);
}

TEST_CASE_FIXTURE(LedgerFixture, "a queued leave is cancelled once its sender has joined again on the wire")
{
    const Member record = ask(1, model_join(group)).record;
    const std::uint64_t leave = submit(1, model_leave(group), true);
    io.ledger->import_note(HolderId{1}, 0, {.record = record, .held = JoinState(1), .stamp = leave + 1}, true);
    io.pass(2'000);
    CHECK(outcomes.at(leave).kind == Kind::declined);
    CHECK(sent(UMAD_SA_METHOD_DELETE) == 0);
}

TEST_CASE_FIXTURE(LedgerFixture,
                  "a hold that only its holder's file remembers is counted, and its group is taken as shared")
{
    const Member record = io.sa.serve(model_join(group)).record;
    io.ledger->import_note(HolderId{1}, 0, {.record = record, .held = JoinState(1)}, false);
    ask(2, model_join(group));
    ask(2, model_leave(group));
    CHECK(state() == 1);
    kill(1);
    CHECK(state() == 1);
}

} // namespace sacache::test
