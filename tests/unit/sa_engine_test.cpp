#include "umad/sa_engine.hpp"

#include <doctest/doctest.h>
#include <list>
#include <vector>

namespace sacache {
namespace {

struct EngineFixture {
    struct Call final : SaTransaction {
        explicit Call(EngineFixture& of) : fixture(of) {}
        int transmit(const SaRequest& request, Millis /*timeout*/) override
        {
            fixture.sent.push_back(request);
            return fixture.send_error;
        }
        void on_reply(SaReply given) override { reply = given; }

        EngineFixture& fixture;
        std::optional<SaReply> reply;
    };

    Call& start(SaRequest request = {})
    {
        request.mad = make_sa_request(UMAD_METHOD_GET, UMAD_SA_ATTR_PATH_REC, 0, {});
        engine.start(calls.emplace_back(*this), request, now);
        return calls.back();
    }

    void respond_to(std::size_t index, std::uint16_t status = 0)
    {
        response = make_sa_refusal(sent.at(index).mad, status);
        engine.received({}, MadView(response), now);
    }

    void run_until(Millis end)
    {
        while (engine.next_due() <= end)
            engine.advance(now = std::max(now, engine.next_due()));
        now = end;
    }

    SaEngine engine{4};
    Millis now = 1'000;
    int send_error = 0;
    SaPacket response{};
    std::vector<SaRequest> sent;
    std::list<Call> calls;
};

} // namespace

TEST_CASE("a late response to an earlier try ends the transaction")
{
    EngineFixture sa;
    const auto& call = sa.start({.timeout = 100});
    sa.run_until(1'130);
    REQUIRE(sa.sent.size() == 2);
    CHECK(MadView(sa.sent[0].mad).tid() != MadView(sa.sent[1].mad).tid());
    sa.respond_to(0);
    CHECK(call.reply.value_or(SaReply{}).times_sent == 2);
    CHECK(sa.engine.is_idle());
}

TEST_CASE("a transaction with no response backs off, and ends exactly at its deadline")
{
    EngineFixture sa;
    const auto& call = sa.start({.timeout = 100, .budget = 1'000});
    const auto& once = sa.start({.timeout = 100, .budget = 1'000, .send_only_once = true});
    sa.run_until(1'999);
    CHECK(!call.reply);
    sa.run_until(2'000);
    CHECK(call.reply.value_or(SaReply{}).error == -ETIMEDOUT);
    CHECK(call.reply.value_or(SaReply{}).times_sent == 4);
    CHECK(once.reply.value_or(SaReply{}).times_sent == 1);
}

TEST_CASE("lanes take turns for the window, and destroying a transaction frees its place")
{
    EngineFixture sa;
    for (const std::uint64_t lane : {1, 1, 1, 1, 1, 1, 2})
        sa.start({.lane = lane});
    CHECK(sa.sent.size() == 4);
    sa.calls.pop_front();
    sa.run_until(sa.now);
    REQUIRE(sa.sent.size() == 5);
    CHECK(sa.sent[4].lane == 2);
    sa.respond_to(0);
    CHECK(sa.sent.size() == 5);
}

TEST_CASE("BUSY is retried after a pause, or passed on if the request says so")
{
    EngineFixture sa;
    const auto& retried = sa.start();
    const auto& passed_on = sa.start({.retry_when_busy = false});
    sa.respond_to(0, UMAD_STATUS_BUSY);
    sa.respond_to(1, UMAD_STATUS_BUSY);
    CHECK(passed_on.reply.value_or(SaReply{-EIO}).is_answered());
    CHECK(!retried.reply);
    CHECK(sa.sent.size() == 2);
    sa.run_until(1'050);
    CHECK(sa.sent.size() == 3);
}

TEST_CASE("the agent's own unanswered requests hold a caller's back for less than 100 ms")
{
    EngineFixture sa;
    for (int i = 0; i < 4; ++i)
        sa.start({.timeout = 5'000});
    sa.start({.timeout = 30'000, .budget = 30'000, .for_caller = true});
    CHECK(sa.sent.size() == 4);
    sa.run_until(1'099);
    CHECK(sa.sent.size() == 5);
}

TEST_CASE("a caller's request waits for its turn while the SA answers, and is given back in time for the wire")
{
    for (const bool sa_answers : {false, true}) {
        EngineFixture sa;
        for (int i = 0; i < 99; ++i)
            sa.start({.for_caller = true});
        const auto& last = sa.start({.for_caller = true});
        for (std::size_t next = 0; !last.reply; sa.run_until(sa.now + 10))
            if (sa_answers)
                sa.respond_to(next++);
        CHECK(last.reply.value_or(SaReply{}).error == -EAGAIN);
        CHECK(sa.now - 1'000 > (sa_answers ? 300 : 99));
        CHECK(sa.now - 1'000 < (sa_answers ? 500 : 200));
    }
}

TEST_CASE("a failed send is reported with its cause, and not from within the start")
{
    EngineFixture sa;
    sa.send_error = -ENETDOWN;
    const auto& call = sa.start();
    CHECK(!call.reply);
    sa.run_until(sa.now);
    CHECK(call.reply.value_or(SaReply{}).error == -ENETDOWN);
}

} // namespace sacache
