#include "integration/rdma_cm/rdma_cm_fixture.hpp"

namespace sacache::test {

TEST_CASE("after one warm, routes cost no query in any IPoIB partition or range of the QoS policy")
{
    RdmaCmFixture<ByNetlink> rig(
        {.partitions = "Default=0x7fff, ipoib : ALL=full;\nblue=0x21, ipoib : ALL=full;\n",
         .qos_policy = "qos-ulps\ndefault : 0\nany, service-id 0x106c350-0x106ffff : 2\nend-qos-ulps\n"});
    rig.add_ipoib_partition(0x8021, 2);
    std::map<std::pair<std::string, int>, CmRoute> expected;
    for (const std::string& address : {rig.ip(1), rig.ip(2, 2), rig.ipv6(1), rig.ipv6(2, 2)})
        for (const int port : {32'768, 49'999, 50'000, 65'535}) {
            CmRoute& route = expected[{address, port}];
            REQUIRE(eventually([&] { return (route = rig.bare.resolve(address, port)).error == 0; }));
            REQUIRE(route.sl == (port < 50'000 ? 0 : 2));
        }

    rig.start();
    const Outcome without_policy = rig.sacache({"warm"});
    CHECK(without_policy.status == 0);
    CHECK(contains(without_policy.err, "RDMA CM's routes stay cold"));
    rig.stop();

    rig.start("qos_policy = '" + rig.qos_policy_file() + "'\n");
    const Outcome warm = rig.sacache({"warm"});
    CHECK(warm.status == 0);
    CHECK(warm.err == "");
    CHECK(rig.path_queries_during([&] {
        for (const auto& [peer, route] : expected)
            CHECK(rig.program->resolve(peer.first, peer.second) == route);
        CHECK(rig.sacache({"warm"}).status == 0);
    }) == 0);
}

TEST_SUITE("slow" * doctest::skip())
{
    TEST_CASE_TEMPLATE("routes come from published tables, with the QoS ranges of the publisher", Way, EACH_WAY)
    {
        RdmaCmFixture<Way> rig(
            {.qos_policy = "qos-ulps\ndefault : 0\nany, service-id 0x106c350-0x106ffff : 2\nend-qos-ulps\n"});
        std::map<std::pair<int, int>, CmRoute> expected;
        for (const int host : {1, 2})
            for (const int port : {40'000, 60'000})
                expected[{host, port}] = rig.bare.resolve(rig.ip(host), port);

        const std::string files = rig.directory() + '/';
        REQUIRE(rig.sacache({"publish", "--new-key", files + "key"}).status == 0);
        rig.shell("umask 077; echo 1 >" + files + "sa.key");
        write_file(files + "publisher.toml",
                   "sa_key_file = '" + files + "sa.key'\nqos_policy = '" + rig.qos_policy_file() + "'\n");
        rig.start("[published]\nurls = 'file://" + files + "tables'\npublic_key_file = '" + files + "key.pub'\n");
        const Outcome published =
            rig.sacache({"publish", "--once", "--port", rig.device(2), "--config", files + "publisher.toml", "--key",
                         files + "key", "--output", files + "tables"});
        REQUIRE_MESSAGE(published.status == 0, published.err);
        const Outcome warm = rig.sacache({"warm"});
        CHECK_MESSAGE(warm.status == 0, warm.err);
        CHECK(warm.err == "");

        // One of the two peers may be the donor.
        CHECK(rig.path_queries_during([&] {
            for (const auto& [peer, route] : expected)
                CHECK(rig.route(peer.first, peer.second) == route);
        }) <= 2);
        CHECK(rig.count("hits") >= 2);
        CHECK(rig.sacache({"verify"}).status == 0);
    }
}

} // namespace sacache::test
