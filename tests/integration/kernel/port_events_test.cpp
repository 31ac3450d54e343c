// The agent and the preload under the events that a real port raises.
#include "support/qemu/guest_fabric.hpp"

#include <doctest/doctest.h>

namespace sacache::test {
namespace {

struct PortEventFixture : GuestFabric {
    PortEventFixture()
    {
        // With no notices and no audit, only a port event can tell the agent of a change.
        configure("notices = false\naudit_interval = \"1h\"\n");
        start_agent();
        client.emplace(cached());
        REQUIRE(path().ok());
        REQUIRE(path_queries_during([&] { path(); }) == 0);
    }

    Response path() { return client->ask(path_by_gid(gid(0), gid(1))); }

    std::optional<Client> client;
};

} // namespace

TEST_CASE_FIXTURE(PortEventFixture, "client-reregister from a restarted SM flushes the cache")
{
    CHECK(port_status()["signals"]["port_events"] == "verbs");
    const uint16_t fresh = move_to_new_lid(1);
    CHECK(eventually([&] { return be16toh(path().path().dlid) == fresh; }, 2s));
}

TEST_CASE_FIXTURE(PortEventFixture, "a new LID of the local port is in the next path")
{
    const uint16_t fresh = move_to_new_lid(0);
    CHECK(eventually([&] { return be16toh(path().path().slid) == fresh; }, 2s));
    CHECK(port_status()["lid"] == fresh);
}

TEST_CASE_FIXTURE(PortEventFixture, "nothing is served while the local cable is out, and paths are cached again after")
{
    unplug(0);
    auto request = path_by_gid(gid(0), gid(1));
    request.timeout_ms = 100;
    CHECK(eventually([&] { return !client->ask(request.again()).ok(); }, 2s));
    CHECK(port_status()["active"] == false);

    plug(0);
    CHECK(eventually([&] { return path_queries_during([&] { path(); }) == 0 && path().ok(); }));
    CHECK(port_status()["active"] == true);
}

TEST_CASE_FIXTURE(PortEventFixture, "a change of the port's P_Key table flushes the cache")
{
    REQUIRE(be16toh(path().path().pkey) == 0xffff);
    // OpenSM prefers the lowest P_Key that both ends have.
    change_partitions("Default=0x7fff, ipoib : ALL=full;\nLow=0x0010 : ALL=full;\n");
    CHECK(eventually([&] { return be16toh(path().path().pkey) == 0x8010; }, 10s));
}

TEST_CASE_FIXTURE(PortEventFixture, "the agent serves an adapter that is removed and comes back")
{
    client.reset();
    remove_devices();
    restore_devices();
    CHECK(eventually([&] {
        client.emplace(cached());
        return path().ok() && path_queries_during([&] { path(); }) == 0;
    }));
}

} // namespace sacache::test
