#include "support/ibsim/varied_queries.hpp"

namespace sacache::test {
namespace {

void compare_cold_and_warm(const Waiting& waiting)
{
    for (const int lmc : {0, 2}) {
        CAPTURE(lmc);
        FabricFixture scene(varied_fabric(16, lmc));
        const VariedQueries queries(scene, lmc, 20 + lmc);
        auto client = scene.host.cached_client();
        client.wait_with(waiting);
        CHECK(queries.compare(client) > queries.uncacheable());
        CHECK(queries.compare(client) <= queries.uncacheable());
        check_quiet_exit(client);
    }
}

} // namespace

TEST_CASE("varied queries get OpenSM's own responses, cold and warm, in umad_recv")
{
    compare_cold_and_warm({"umad_recv"});
}

TEST_CASE("varied queries get OpenSM's own responses, cold and warm, in umad_poll")
{
    compare_cold_and_warm({"umad_poll"});
}

TEST_CASE("varied queries get OpenSM's own responses, cold and warm, in poll")
{
    compare_cold_and_warm({"poll"});
}

TEST_CASE("varied queries get OpenSM's own responses, cold and warm, in select")
{
    compare_cold_and_warm({"select"});
}

TEST_CASE("varied queries get OpenSM's own responses, cold and warm, in epoll")
{
    compare_cold_and_warm({"epoll"});
}

TEST_CASE("varied queries get OpenSM's own responses, cold and warm, in a thread that already waits in umad_recv")
{
    compare_cold_and_warm({.call = "umad_recv", .in_other_thread = true});
}

TEST_CASE("varied queries get OpenSM's own responses, cold and warm, in a thread that already waits in poll")
{
    compare_cold_and_warm({.call = "poll", .in_other_thread = true});
}

} // namespace sacache::test
