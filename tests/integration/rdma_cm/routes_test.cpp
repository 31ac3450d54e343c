// What rdma_resolve_route costs the SA and what it gives, by each way in.
#include "integration/rdma_cm/rdma_cm_fixture.hpp"

namespace sacache::test {

TEST_CASE_TEMPLATE("300 routes to 300 ephemeral ports cost at most 3 queries, and none after warm", Way, EACH_WAY)
{
    RdmaCmFixture<Way> rig;
    const CmRoute to_first = rig.bare.resolve(rig.ip(1), ephemeral_port);
    const CmRoute to_second = rig.bare.resolve(rig.ip(2), ephemeral_port);
    REQUIRE(rig.cost_of(rig.bare, 1, ephemeral_port, 10, to_first) == 10);

    rig.start();
    CHECK(rig.cost_of(*rig.program, 1, ephemeral_port, 300, to_first) <= 3);
    CHECK(rig.count("hits") >= 297);

    REQUIRE(rig.sacache({"flush"}).status == 0);
    REQUIRE(rig.sacache({"warm"}).status == 0);
    CHECK(rig.cost_of(*rig.program, 2, ephemeral_port, 300, to_second) == 0);
}

TEST_CASE_TEMPLATE("routes to port 4420 and IPoIB's lookups cost what they cost without sacache", Way, EACH_WAY)
{
    RdmaCmFixture<Way> rig;
    const CmRoute expected = rig.bare.resolve(rig.ip(1), nvme_port);
    const auto cost_of_storage = [&](RouteClient& client) {
        unsigned queries = 0;
        for (int i = 0; i < 10; ++i)
            queries += rig.cost_of(client, 1, nvme_port, 1, expected);
        return queries;
    };
    // IPoIB forgets its paths when the interface goes down.
    const auto cost_of_ipoib = [&] {
        return rig.path_queries_during([&] {
            rig.shell("ip link set ib0 down; ip link set ib0 up; until busybox ping -c1 -W1 10.1.0.2; do :; done");
        });
    };
    rig.mark_changed();
    const unsigned storage = cost_of_storage(rig.bare);
    const unsigned ipoib = cost_of_ipoib();
    REQUIRE(storage == 10);
    REQUIRE(ipoib > 0);

    rig.start();
    REQUIRE(rig.sacache({"warm"}).status == 0);
    CHECK(cost_of_storage(*rig.program) == storage);
    CHECK(cost_of_ipoib() == ipoib);
}

TEST_CASE_TEMPLATE("a peer's new LID, an SM restart and an unplugged cable are followed within 2 s", Way, EACH_WAY)
{
    RdmaCmFixture<Way> rig;
    rig.start();
    rig.make_cached();
    const int new_lid = rig.move_to_new_lid(1);
    CHECK(eventually([&] { return rig.route().dlid == new_lid; }, 2s));

    // The new SM has another policy, which only a flush can bring out before the audit.
    rig.make_cached();
    rig.kill_sm();
    rig.restart_sm("qos-ulps\ndefault : 3\nend-qos-ulps\n");
    CHECK(eventually([&] { return rig.route().sl == 3; }, 2s));

    // With a fixed neighbour entry the address still resolves, and it is the route that fails.
    rig.make_cached();
    rig.mark_changed();
    rig.shell("ip neighbour change " + rig.ip(1) + " dev ib0 nud permanent");
    REQUIRE(eventually([&] { return rig.port_status()["signals"]["notices"] == "live"; }));
    rig.unplug(1);
    CmRoute failed;
    CHECK(eventually([&] { return (failed = rig.route()).error != 0; }, 2s));
    rig.stop();
    CHECK(rig.bare.resolve(rig.ip(1), ephemeral_port) == failed);
}

TEST_CASE("observed routes all reach the SA, and each is counted once, for its program or else for the kernel")
{
    RdmaCmFixture<ByNetlink> rig;
    const CmRoute expected = rig.bare.resolve(rig.ip(1), ephemeral_port);
    const auto totals = [&] { return nlohmann::json::parse(rig.sacache({"report", "--json"}).out).at("totals"); };

    // The kernel's own requests would be cached here.
    rig.start();
    RouteClient observed(rig.cached().with("SACACHE_MODE", "observe"));
    CHECK(rig.cost_of(observed, 1, ephemeral_port, 10, expected) == 10);
    CHECK(totals().at("would_hit") == 9);

    rig.configure("netlink = true\n[[rule]]\nmode = 'observe'\n");
    REQUIRE(rig.sacache({"reload"}).status == 0);
    CHECK(rig.cost_of(*rig.program, 1, ephemeral_port, 10, expected) == 10);
    CHECK(rig.cost_of(*rig.program, 1, nvme_port, 1, rig.bare.resolve(rig.ip(1), nvme_port)) == 1);

    const auto report = nlohmann::json::parse(rig.sacache({"report", "--json"}).out);
    INFO(report);
    std::map<std::string, int> would_hit;
    for (const auto& row : report.at("programs"))
        would_hit[row.at("origin")] = row.at("would_hit");
    CHECK(would_hit == std::map<std::string, int>{{"kernel", 10}, {"rdmacm", 9}});
    CHECK(report.at("totals").at("own") == 0);
    CHECK(report.at("totals").at("saved") == 0);
}

} // namespace sacache::test
