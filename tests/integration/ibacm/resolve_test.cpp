#include "integration/ibacm/ibacm_fixture.hpp"

#include <set>

namespace sacache::test {
namespace {

Arguments saquery_to(int destination)
{
    return {"saquery", "--sgid-to-dgid", gid_text(Fabric::gid(0)) + "-" + gid_text(Fabric::gid(destination))};
}

Request in_partition(Request request, uint16_t pkey)
{
    request.path().pkey = htobe16(pkey);
    return request.add_components(path_mask::pkey);
}

const FabricOptions with_storage_partition = {.partitions =
                                                  "Default=0x7fff, ipoib : ALL=full;\nStorage=0x12 : ALL=full;\n"};

TEST_CASE("ibacm selects the provider, which exports nothing but provider_query")
{
    const std::string symbols = succeeds(run({{"nm", "-D", "--defined-only", "-j", provider_library()}}));
    CHECK(symbols == "provider_query\n");
    if (!isolated())
        return;
    IbacmFixture site;
    check_mentions(succeeds(site.start().acme({"-e"})), "sacache");
}

TEST_CASE("ib_acme gets the SA's path by GID, LID, name and IP address, and asks the SA once for each")
{
    if (!isolated())
        return;
    IbacmFixture site(with_qos);
    const Ibacm& ibacm = site.start();
    const std::vector<Arguments> ways = {{"-f", "g", "-d", gid_text(Fabric::gid(1))},
                                         {"-f", "l", "-d", std::to_string(site.fabric.lid(2))},
                                         {"-f", "n", "-s", "h0", "-d", "H3"},
                                         {"-f", "i", "-s", ip_of(0), "-d", ip_of(4)}};
    int destination = 0;
    for (const Arguments& way : ways) {
        INFO(way[1]);
        std::string output;
        CHECK(site.path_queries_during([&] { output = succeeds(ibacm.acme(way)); }) == 1);
        check_mentions(output, "dgid: " + gid_text(Fabric::gid(++destination)) + "\n");
        check_mentions(output, "dlid: " + std::to_string(site.fabric.lid(destination)) + "\n");
        check_mentions(output, "sl: 1\n");
        CHECK(site.path_queries_during([&] { CHECK(succeeds(ibacm.acme(way)) == output); }) == 0);
    }
}

TEST_CASE("rdma_getaddrinfo gets the SA's path, and the second program causes no SA query")
{
    if (!isolated())
        return;
    IbacmFixture site(with_qos);
    const Command program = site.start().rdma_resolve({ip_of(5), ip_of(0), "10.9.9.9"});
    const std::string expected = site.sa_path(5) + "\n" + site.sa_path(0) + "\nno route\n";
    for (const unsigned queries : {2, 0})
        CHECK(site.path_queries_during([&] { CHECK(succeeds(run(program)) == expected); }) == queries);
}

TEST_CASE("a path first asked through libibumad, or warmed, is a hit through ibacm")
{
    if (!isolated())
        return;
    IbacmFixture site;
    site.start();
    succeeds(run(site.host.cached(saquery_to(1))));
    succeeds(run(site.host.cached({"ibaddr", "-G", FatTree::port_guid_text(2)})));
    const auto lids = std::to_string(site.host.lid()) + ":" + std::to_string(site.fabric.lid(3));
    succeeds(run(site.host.cached({"saquery", "--src-to-dst", lids})));

    AcmClient client;
    for (const int host : {1, 2}) {
        CHECK(site.cost_of(client, by_gid(Fabric::gid(host)), host) == 0);
        CHECK(site.cost_of(client, by_address(ip_of(0), ip_of(host)), host) == 0);
    }
    CHECK(site.cost_of(client, by_lid(site.fabric.lid(3)), 3) == 0);
    CHECK(client.counters()[ACM_CNTR_ROUTE_QUERY] == 0);

    succeeds(site.host.sacache({"warm"}));
    CHECK(site.cost_of(client, by_address("h0", "h9"), 9) == 0);
    CHECK(site.cost_of(client, by_lid(site.fabric.lid(10)), 10) == 0);
}

TEST_CASE("a path first asked through ibacm is, byte for byte, a hit through libibumad")
{
    if (!isolated())
        return;
    IbacmFixture site(with_qos);
    site.start();
    AcmClient client;
    REQUIRE(site.cost_of(client, by_address(ip_of(0), ip_of(1)), 1) == 1);
    REQUIRE(site.cost_of(client, by_lid(site.fabric.lid(2)), 2) == 1);

    const std::string printed = succeeds(run(site.host.plain(saquery_to(1))));
    CHECK(site.path_queries_during([&] { CHECK(succeeds(run(site.host.cached(saquery_to(1)))) == printed); }) == 0);

    auto program = site.host.cached_client();
    Request reversible = site.path_to(1).add_components(path_mask::reversible);
    reversible.path().reversible_numpath = IBV_PATH_RECORD_REVERSIBLE;
    for (const Request& request : {site.path_to(1), site.path_to(1, UMAD_SA_METHOD_GET_TABLE), reversible,
                                   site.path_to_lid_of(2), site.path_to_lid_of(2, UMAD_SA_METHOD_GET_TABLE)}) {
        CHECK(site.is_hit(program, request));
        site.check_answer(program, request);
    }
    CHECK_FALSE(site.is_hit(program, for_service(site.path_to(1), 7)));
    CHECK_FALSE(site.is_hit(program, in_partition(site.path_to(1), 0xffff)));
}

TEST_CASE("where ports have several LIDs, ibacm's one path does not pass for a table of all")
{
    if (!isolated())
        return;
    IbacmFixture site({.lmc = 1});
    site.start();
    AcmClient client;
    CHECK(site.cost_of(client, by_gid(Fabric::gid(1)), 1) == 1);
    CHECK(site.cost_of(client, by_gid(Fabric::gid(1)), 1) == 0);
    const uint16_t second_lid = site.fabric.lid(1) + 1;
    CHECK(client.ask(by_lid(second_lid)).text() == site.sa_path(path_by_lid(site.host.lid(), second_lid)));

    auto program = site.host.cached_client();
    CHECK(site.is_hit(program, site.path_to(1)));
    site.check_answer(program, site.path_to(1));
    check_mentions(succeeds(run(site.host.cached(saquery_to(1)))),
                   "dlid...................." + std::to_string(second_lid));
}

TEST_CASE("a request by path keeps its ServiceID, and one by address the partition of its source")
{
    if (!isolated())
        return;
    FabricOptions fabric = with_storage_partition;
    fabric.qos_policy = "qos-ulps\ndefault : 1\nany, service-id 0x77 : 3\nany, pkey 0x12 : 5\nend-qos-ulps\n";
    IbacmFixture site(fabric);
    site.start({.addresses = "h0-storage ibsim0 1 0x8012\n"});
    const auto path_in = [&](uint16_t pkey) { return in_partition(site.path_to(1), pkey); };
    AcmRequest for_a_service = by_gid(Fabric::gid(1));
    for_a_service[0].info.path.service_id = htobe64(0x77);
    for_a_service[0].info.path.pkey = 0xffff;
    const std::string for_the_service = site.sa_path(for_service(path_in(0xffff), 0x77));
    const std::string for_storage = site.sa_path(path_in(0x8012));
    REQUIRE(std::set{site.sa_path(1), site.sa_path(path_in(0xffff)), for_the_service, for_storage}.size() == 4);

    AcmClient client;
    for (const unsigned queries : {2, 0})
        CHECK(site.path_queries_during([&] {
            CHECK(client.ask(for_a_service).text() == for_the_service);
            CHECK(client.ask(by_address("h0-storage", "h1")).text() == for_storage);
        }) == queries);
}

TEST_CASE("the default partition is named when the SA would choose another, or when the option says so")
{
    if (!isolated())
        return;
    const AcmRequest request = by_address("h0", "h1");
    SUBCASE("the SA would choose another")
    {
        IbacmFixture site(with_storage_partition);
        site.start();
        const std::string expected = site.sa_path(in_partition(site.path_to(1), 0xffff));
        REQUIRE((be16toh(site.witness.ask(site.path_to(1)).path().pkey) & 0x7fff) == 0x12);
        AcmClient client;
        for (const unsigned queries : {2, 0})
            CHECK(site.path_queries_during([&] { CHECK(client.ask(request).text() == expected); }) == queries);
        CHECK(client.ask(by_gid(Fabric::gid(1))).text() == expected);
    }
    SUBCASE("the option says so")
    {
        IbacmFixture site({.qos_policy = "qos-ulps\ndefault : 1\nipoib : 2\nend-qos-ulps\n"});
        site.start({.options = "sacache_always_send_pkey Yes\r\n"});
        const std::string expected = site.sa_path(in_partition(site.path_to(1), 0xffff));
        REQUIRE(expected != site.sa_path(1));
        CHECK(AcmClient().ask(request).text() == expected);
    }
}

TEST_CASE("the flag that forces an SA query does, and the next asker gets its answer")
{
    if (!isolated())
        return;
    IbacmFixture site(with_qos);
    const Ibacm& ibacm = site.start();
    AcmClient client;
    REQUIRE(site.cost_of(client, by_gid(Fabric::gid(1)), 1) == 1);
    change_sl(site, 4);
    REQUIRE(client.ask(by_gid(Fabric::gid(1))).text() != site.sa_path(1));

    CHECK(site.cost_of(client, by_gid(Fabric::gid(1), ACM_FLAGS_QUERY_SA), 1) == 1);
    CHECK(site.cost_of(client, by_gid(Fabric::gid(1)), 1) == 0);
    CHECK(site.cost_of(client, by_address("h0", "h1", ACM_FLAGS_QUERY_SA), 1) == 1);
    for (int i = 0; i < 2; ++i)
        CHECK(site.path_queries_during([&] {
            check_mentions(succeeds(ibacm.acme({"-f", "n", "-s", "h0", "-d", "h1", "-v"})), "verification: success");
        }) == 1);
}

TEST_CASE("a caller that wants no delay is told of a miss at once, and finds the path later")
{
    if (!isolated())
        return;
    IbacmFixture site;
    site.start();
    AcmClient client;
    const AcmRequest request = by_address(ip_of(0), ip_of(1), ACM_FLAGS_NODELAY);
    const std::string expected = site.sa_path(1);
    site.traffic.reset();
    site.fabric.sm().signal(SIGSTOP);
    CHECK(client.ask(request).text() == failure(ACM_STATUS_ENODATA));
    site.fabric.sm().signal(SIGCONT);
    CHECK(eventually([&] { return client.ask(request).text() == expected; }));
    CHECK(site.traffic.path_queries() == 1);
}

TEST_CASE("after a port moves to a new LID, the stock provider serves the old one and ours the new one")
{
    if (!isolated())
        return;
    for (const std::string provider : {"ibacmp", "sacache"}) {
        INFO(provider);
        // ibsim raises no client-reregister, so the audit has to notice the new SM.
        IbacmFixture site({}, "audit_interval = \"500ms\"\n");
        site.start({.provider = provider});
        AcmClient client;
        const auto dlid = [&] { return be16toh(client.ask(by_gid(Fabric::gid(5))).path.dlid); };
        const uint16_t old_lid = site.fabric.lid(5);
        REQUIRE(dlid() == old_lid);

        site.fabric.move_to_new_lid(5);
        const uint16_t new_lid = site.fabric.lid(5);
        REQUIRE(new_lid != old_lid);
        REQUIRE(eventually([&] { return dlid_of(site.witness.ask(site.path_to(5))) == new_lid; }));
        if (provider == "sacache")
            CHECK(eventually([&] { return dlid() == new_lid; }));
        else
            CHECK(throughout(500ms, [&] { return dlid() == old_lid; }));
    }
}

TEST_CASE("status counts the requests by origin, and ibacm's counters are filled")
{
    if (!isolated())
        return;
    IbacmFixture site;
    site.start();
    AcmClient client;
    for (int i = 0; i < 3; ++i)
        client.ask(by_address("h0", "h1"));
    client.ask(by_address("h0", "nobody"));
    client.ask(by_address("h0", ""));

    std::vector<uint64_t> expected(ACM_MAX_COUNTER);
    expected[ACM_CNTR_RESOLVE] = 5;
    expected[ACM_CNTR_ERROR] = expected[ACM_CNTR_NODATA] = 1;
    expected[ACM_CNTR_ADDR_CACHE] = 3;
    expected[ACM_CNTR_ROUTE_QUERY] = 1;
    expected[ACM_CNTR_ROUTE_CACHE] = 2;
    CHECK(client.counters() == expected);
    CHECK(client.counters("h0") == expected);

    const auto origins = site.port_status().at("origins");
    CHECK(origins.at("ibacm").at("hits") == 2);
    CHECK(origins.at("ibacm").at("misses") == 1);
    CHECK(origins.at("umad").at("misses") == 0);
    const std::string shown = succeeds(site.host.sacache({"status"}));
    check_mentions(shown, "ibacm");
}

} // namespace
TEST_CASE("an observed ibacm asks the SA every time, and report has its would-be hits")
{
    if (!isolated())
        return;
    IbacmFixture site;
    site.start({.environment = {{"SACACHE_MODE", "observe"}}});
    AcmClient client;
    for (int i = 0; i < 3; ++i)
        CHECK(site.cost_of(client, by_gid(Fabric::gid(1)), 1) == 1);
    const auto row = nlohmann::json::parse(succeeds(site.host.sacache({"report", "--json"}))).at("programs").at(0);
    CHECK(row.at("origin") == "ibacm");
    CHECK(row.at("would_miss") == 1);
    CHECK(row.at("would_hit") == 2);
}

} // namespace sacache::test
