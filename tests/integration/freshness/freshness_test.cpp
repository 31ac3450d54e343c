#include "support/ibsim/fabric_fixture.hpp"

namespace sacache::test {
namespace {

bool is_subscribed(FabricFixture& scene)
{
    const auto all = sa_request(UMAD_SA_METHOD_GET_TABLE, UMAD_SA_ATTR_INFORM_INFO_REC);
    return scene.witness.ask(with_sa_key(all)).has_record();
}

// A client on a host whose agent hears notices, with the paths to all hosts in its cache.
Client listening_client(FabricFixture& scene)
{
    scene.host.start_agent();
    auto client = scene.host.cached_client();
    client.ask(scene.path_to(0));
    REQUIRE(eventually([&] { return scene.host.hears_notices(); }));
    REQUIRE(is_subscribed(scene));
    for (const auto& request : scene.paths_to_hosts(0, scene.fabric.size()))
        scene.make_cached(client, request);
    return client;
}

} // namespace

TEST_CASE("an unlinked destination is dropped within 2 s and back within 2 s of the relink, while others stay hits")
{
    FabricFixture scene;
    auto client = listening_client(scene);
    const std::array shapes{scene.path_to(5), scene.path_to_lid_of(5), scene.path_to(5, UMAD_SA_METHOD_GET_TABLE)};
    for (const auto& request : shapes)
        scene.make_cached(client, request);
    const auto served = [&](const Request& request) { return client.ask(request.again()).has_record(); };
    const auto check_others_are_hits = [&] {
        for (const int other : {1, 4, 6, 12})
            CHECK(scene.is_hit(client, scene.path_to(other)));
    };

    scene.fabric.unlink(5);
    CHECK(eventually([&] { return std::ranges::none_of(shapes, served); }, 2s));
    check_others_are_hits();

    scene.fabric.relink(5);
    CHECK(eventually([&] { return std::ranges::all_of(shapes, served); }, 2s));
    check_others_are_hits();
}

TEST_CASE("a storm of notices is acknowledged, and causes no storm of queries")
{
    FabricFixture scene({.hosts = 64});
    auto client = listening_client(scene);
    const auto acknowledged = [&] { return scene.traffic.count(UMAD_METHOD_REPORT_RESP, UMAD_ATTR_NOTICE); };
    scene.traffic.reset();
    for (int host = 24; host < 64; ++host)
        scene.fabric.unlink(host);
    REQUIRE(eventually([&] { return acknowledged() >= 40; }));

    CHECK(throughout(1s, [&] { return scene.traffic.total() - acknowledged() <= 4; }));
    for (int host = 0; host < 64; ++host)
        CHECK(scene.is_hit(client, scene.path_to(host)) == (host < 24));
}

TEST_CASE("a Report that does not come from the SM is ignored")
{
    FabricFixture scene;
    auto client = listening_client(scene);
    auto report = sa_request(UMAD_METHOD_REPORT, UMAD_ATTR_NOTICE);
    report.destination_lid = scene.host.lid();
    // A generic notice from a class manager: trap 65, with the GID that has gone at byte 16.
    const auto notice = from_hex("83000004004100020000000000000000" + to_hex(Fabric::gid(5)));
    std::ranges::copy(notice, report.mad.data);

    auto stranger = scene.fabric.host(9).plain_client();
    REQUIRE(stranger.send(report) == 0);
    CHECK(throughout(1s, [&] { return scene.is_hit(client, scene.path_to(5)); }));
}

TEST_CASE("the agent unsubscribes when it exits")
{
    FabricFixture scene;
    auto client = listening_client(scene);
    scene.host.stop_agent();
    CHECK(eventually([&] { return !is_subscribed(scene); }, 5s));
}

TEST_CASE("paths are served while the SA is silent")
{
    FabricFixture scene({}, "audit_interval = \"1s\"\n");
    auto client = listening_client(scene);
    scene.traffic.reset();
    scene.traffic.drop(UMAD_METHOD_GET, UMAD_SA_ATTR_PATH_REC);
    CHECK(throughout(6s, [&] { return dlid_of(client.ask(scene.path_to(5))) == scene.fabric.lid(5); }));
    CHECK(scene.traffic.path_queries() > 0); // An audit did go unanswered.
}

TEST_CASE("a change that raises no trap is followed within 35 s, with default settings" *
          doctest::test_suite("waiting"))
{
    FabricFixture scene(with_qos, "");
    auto client = listening_client(scene);
    change_sl(scene, 2);
    CHECK(eventually([&] { return sl_of(client.ask(scene.path_to(5))) == 2; }, 35s));
    for (const auto& request : scene.paths_to_hosts(0, scene.fabric.size()))
        scene.check_answer(client, request);
}

TEST_CASE("a change for one ServiceID alone is found by the audit")
{
    FabricFixture scene(with_qos, "audit_interval = \"2s\"\n");
    auto client = listening_client(scene);
    const auto request = for_service(scene.path_to(5), 0x1111);
    scene.make_cached(client, request);
    scene.fabric.change_qos_policy("qos-ulps\ndefault : 1\nany, service-id 0x1111 : 3\nend-qos-ulps\n");
    REQUIRE(eventually([&] { return sl_of(scene.witness.ask(request)) == 3; }));
    CHECK(eventually([&] { return sl_of(client.ask(request.again())) == 3; }, 7s));
}

TEST_CASE("LIDs that a restarted OpenSM reassigns are followed within 35 s, with default settings" *
          doctest::test_suite("waiting"))
{
    FabricFixture scene({}, "");
    auto client = listening_client(scene);
    scene.fabric.restart_sm(Lids::reassigned);
    CHECK(eventually([&] { return dlid_of(client.ask(scene.path_to(5))) == scene.fabric.lid(5); }, 35s));
    for (const auto& request : scene.paths_to_hosts(0, scene.fabric.size()))
        scene.check_answer(client, request);
}

TEST_CASE("after a failover to an SM on another host, its answers replace the old ones and are cached")
{
    FabricFixture scene(with_qos, "audit_interval = \"2s\"\n");
    listening_client(scene);
    scene.fabric.change_qos_policy(qos_policy_with_default_sl(2));
    scene.fabric.fail_over_to(9);
    auto client = scene.host.cached_client();
    CHECK(eventually([&] { return sl_of(client.ask(scene.path_to(5))) == 2 && scene.is_hit(client, scene.path_to(5)); },
                     35s));
}

TEST_CASE("the agent subscribes again after OpenSM restarts")
{
    FabricFixture scene({}, "audit_interval = \"2s\"\n");
    auto client = listening_client(scene);
    scene.fabric.restart_sm();
    CHECK(eventually([&] { return client.ask(scene.path_to(5)).has_record() && is_subscribed(scene); }));
}

TEST_CASE("an idle host sends the SA nothing after its last audit, and its next lookup is still fresh" *
          doctest::test_suite("waiting"))
{
    FabricFixture scene(with_qos, "audit_interval = \"2s\"\n");
    auto client = listening_client(scene);
    const auto silent_for = [&](Duration period) {
        scene.traffic.reset();
        return throughout(period, [&] { return scene.traffic.total() == 0; });
    };
    // Longer than the ten seconds between checks of a membership, too.
    CHECK(eventually([&] { return silent_for(12s); }, 8s));

    change_sl(scene, 2);
    CHECK(sl_of(client.ask(scene.path_to(5))) == 2);
    CHECK(sl_of(client.ask(scene.path_to(6))) == 2);
}

} // namespace sacache::test
