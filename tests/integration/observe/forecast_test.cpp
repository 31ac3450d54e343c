// The parts of the forecast that depend on time, and the bounds on the agent's counts.
#include "agent/activity/forecast.hpp"
#include "agent/activity/request_counts.hpp"
#include "proto/request_log.hpp"

#include <doctest/doctest.h>
#include <nlohmann/json.hpp>

namespace sacache {
namespace {

constexpr ForecastConditions usual{.max_age = 900'000, .audit_age = 30'000, .capacity = 1'000, .replicas = 8};

QueryForecast::Query query_to_lid(unsigned lid)
{
    return {.key = key_of(PathQuery().from(Lid{1}).to(Lid(lid)), UMAD_METHOD_GET, {PKey{0xffff}}),
            .max_age = usual.max_age};
}

} // namespace

TEST_CASE("the forecast audits a class once in an interval, and lets answers expire and be flushed")
{
    QueryForecast forecast;
    const auto ask = [&](unsigned lid, Millis now) { return forecast.ask(query_to_lid(lid), usual, now); };
    CHECK(ask(2, 0) == Reason::first_asked);
    CHECK(ask(3, 0) == Reason::first_asked);
    CHECK(ask(2, 29'999) == Reason::none);
    CHECK(ask(2, 30'000) == Reason::audit);
    CHECK(ask(3, 59'999) == Reason::none);
    CHECK(ask(3, 900'000) == Reason::expired);
    forecast.flush(900'001);
    CHECK(ask(3, 900'002) == Reason::dropped);
    // Two traps, before the flush and after it.
    CHECK(forecast.own_queries() == 4);
}

TEST_CASE("the forecast has a table after 64 misses, but only where RMPP can carry it")
{
    for (const bool has_rmpp : {true, false}) {
        ForecastConditions conditions = usual;
        conditions.has_rmpp = has_rmpp;
        conditions.subscribes = false;
        QueryForecast forecast;
        int misses = 0;
        for (unsigned lid = 2; lid < 302; ++lid)
            misses += forecast.ask(query_to_lid(lid), conditions, lid) != Reason::none;
        CHECK(misses == (has_rmpp ? 65 : 300));
        CHECK(forecast.own_queries() == 1);
    }
}

TEST_CASE("one user's flood of names pushes out no other user's program")
{
    RequestCounts counts;
    counts.add({.program = "quiet", .user = 1}, RequestCounts::Counts::of(Verdict::hit));
    for (int i = 0; i < 3'000; ++i) {
        Caller caller{.user = 2};
        copy_text(caller.program, std::to_string(i).c_str());
        counts.add(caller, RequestCounts::Counts::of(Verdict::hit, 5));
    }
    nlohmann::json report;
    counts.describe(report, 1);
    REQUIRE(report["programs"].size() == 1);
    CHECK(report["programs"][0]["program"] == "quiet");
}

TEST_CASE("a request log gives its newest entries in order, and shows how many were overwritten")
{
    const auto log = std::make_unique<RequestLog>();
    std::uint64_t next = 1;
    LogEntry entry;
    CHECK_FALSE(log->read(next, entry));
    constexpr std::uint64_t written = 3 * RequestLog::capacity + 5;
    for (std::uint64_t number = 1; number <= written; ++number)
        log->write(number, {.transaction = number});
    for (std::uint64_t number = written - RequestLog::capacity + 1; number <= written; ++number) {
        REQUIRE(log->read(next, entry));
        REQUIRE(entry.transaction == number);
        REQUIRE(next == number + 1);
    }
    CHECK_FALSE(log->read(next, entry));
}

} // namespace sacache
