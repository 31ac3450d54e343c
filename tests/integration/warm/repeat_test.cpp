// A prolog warms before every job, so most warm-ups repeat an earlier one.
#include "integration/warm/warm_fixture.hpp"

namespace sacache::test {
namespace {

size_t path_queries_of(WarmFixture& rig, const Arguments& arguments, int status = 0)
{
    rig.gate().take_traffic();
    rig.ends_with(status, arguments);
    return rig.gate().take_traffic().paths();
}

} // namespace

TEST_CASE("the same warm twice asks the SA nothing the second time, unless it is forced")
{
    for (const Arguments& warm : {Arguments{"warm"}, {"warm", "h[1-10]"}, {"warm", "h[1-150]"}}) {
        WarmFixture rig({.hosts = 200});
        const size_t first = path_queries_of(rig, warm);
        REQUIRE(first > 0);
        CHECK(path_queries_of(rig, warm) == 0);
        CHECK(rig.is_hit(10));

        Arguments forced = warm;
        forced.push_back("--force");
        rig.with_sa([](ModelSa& sa) { sa.set_sl(10, 9); });
        CHECK(path_queries_of(rig, forced) == first);
        CHECK(rig.is_hit(10));
    }
}

TEST_CASE("warm fetches only the destinations that an earlier one has not")
{
    WarmFixture rig({.hosts = 200});
    rig.ends_with(0, {"warm", "h[1-10]"});
    CHECK(contains(rig.ends_with(0, {"warm", "h[6-13]"}), "Warmed 8 paths with 3 path queries"));
    CHECK(contains(rig.ends_with(0, {"warm"}), "Warmed 201 paths with 1 path query"));
    CHECK(contains(rig.ends_with(0, {"warm", "h[100-199]"}), "Warmed 100 paths with 0 path queries"));
    CHECK(path_queries_of(rig, {"warm", "--service-id", "5", "h6"}) == 1);
}

TEST_CASE("destinations that a fresh table lacked do not cost another table")
{
    WarmFixture rig({.hosts = 200});
    CHECK(path_queries_of(rig, {"warm", "[100-400]"}, 1) == 1);
    CHECK(path_queries_of(rig, {"warm", "[100-400]"}, 1) == 0);
}

TEST_CASE("warm fetches again what has had half of its life, or has been flushed")
{
    WarmFixture rig({.hosts = 16}, "max_age = '8s'\n");
    rig.ends_with(0, {"warm", "5"});
    CHECK(eventually([&] { return path_queries_of(rig, {"warm", "5"}) == 1; }, 7s));
    rig.ends_with(0, {"warm"});
    rig.ends_with(0, {"flush"});
    rig.ends_with(0, {"warm", "5"});
    CHECK(contains(rig.ends_with(0, {"warm"}), "Warmed 17 paths with 1 path query"));
}

TEST_CASE("warming the whole fabric again finds a port that has come up since")
{
    WarmFixture rig({.hosts = 16});
    rig.with_sa([](ModelSa& sa) { sa.set_up(5, false); });
    rig.ends_with(0, {"warm"});
    REQUIRE(eventually([&] { return rig.is_subscribed(UMAD_SM_GID_IN_SERVICE_TRAP); }));
    rig.with_sa([](ModelSa& sa) { sa.set_up(5, true); });
    CHECK(eventually([&] { return contains(rig.ends_with(0, {"warm"}), "Warmed 17 paths"); }));
    CHECK(rig.is_hit(5));
}

} // namespace sacache::test
