// When a running publisher makes a pass, and what it says of itself.
#include "integration/publisher/publisher_fixture.hpp"
#include "publish/pacer.hpp"

#include <doctest/doctest.h>
#include <filesystem>

namespace sacache::test {
namespace {

// Of the 35 s in which a change must reach hosts, these are the publisher's.
constexpr Duration publishers_share = 20s;

bool has_state(const PublisherFixture& fixture, const char* state)
{
    return eventually([&] {
        std::this_thread::sleep_for(200ms);
        return fixture.status()["state"] == state;
    });
}

Process start_publisher(const PublisherFixture& fixture)
{
    Process publisher(fixture.command());
    REQUIRE_MESSAGE(has_state(fixture, "current"), publisher.errors());
    return publisher;
}

bool has_generation_after(const PublisherFixture& fixture, publish::WallTime moment, Duration limit = wait_limit)
{
    return eventually([&] { return fixture.manifest().pass.generation > moment; }, limit);
}

} // namespace

TEST_CASE("a reroute that raises no notice gives a new generation in time")
{
    Topology topology = Topology::tree();
    PublisherFixture fixture(topology.slow(topology.end_towards("s3", "s10")));
    Process publisher = start_publisher(fixture);
    const int port = topology.end_towards("s3", "s9").second;
    fixture.sweep_after([&] { fixture.rig.fabric().console(fmt::format("Unlink \"s3\"[{}]", port)); });

    REQUIRE(has_generation_after(fixture, publish::wall_now(), publishers_share));
    const Comparison served = fixture.compare();
    CHECK_MESSAGE(served.wrong == 0, served.first_wrong);
    CHECK(served.served_hosts == 108);
    CHECK(fixture.status()["notices"] == 0);
    CHECK(fixture.status()["sweeps"] >= 1);
}

TEST_CASE("a change of QoS is followed, and the hosts that the old policy told apart stay apart")
{
    const auto policy_for = [](int host) {
        return policy_with(group_of("one", "port-guid: " + guid_range(host, host)), rule_of("source: one", 2));
    };
    PublisherFixture fixture({.qos_policy = policy_for(3)});
    Process publisher = start_publisher(fixture);

    // OpenSM has the new file only after its next heavy sweep.
    write_file(fixture.policy_file(), policy_for(11));
    REQUIRE(has_generation_after(fixture, publish::wall_now(), publishers_share));
    CHECK(fixture.compare().wrong == 0);

    fixture.sweep_after([&] { fixture.rig.fabric().change_qos_policy(policy_for(11)); });
    REQUIRE(has_generation_after(fixture, publish::wall_now(), publishers_share));
    const Comparison served = fixture.compare();
    CHECK(served.wrong == 0);
    CHECK(served.served_hosts == 16);
}

TEST_CASE("light sweeps cause no pass, and the generation is confirmed meanwhile")
{
    PublisherFixture fixture({.sm_options = "sweep_interval 1"});
    Process publisher = start_publisher(fixture);
    const publish::Pass first = fixture.manifest().pass;
    REQUIRE(eventually([&] { return fixture.manifest().pass.confirmed_at > first.generation + 7'000; }));
    CHECK(fixture.manifest().pass.generation == first.generation);
}

TEST_CASE("a pass comes after a third of max_age")
{
    PublisherFixture fixture(FabricOptions{});
    fixture.configure("max_age = \"9s\"\n");
    Process publisher = start_publisher(fixture);
    const publish::WallTime first = fixture.manifest().pass.generation;
    REQUIRE(has_generation_after(fixture, first));
    CHECK(fixture.manifest().pass.generation - first >= 2'900);
    CHECK(fixture.status()["sweeps"] == 0);
}

TEST_CASE("a notice causes a pass, and an agent that starts later gets the port's Reports")
{
    PublisherFixture fixture(FabricOptions{});
    Process publisher = start_publisher(fixture);
    REQUIRE(eventually([&] { return fixture.rig.is_subscribed(UMAD_SM_GID_OUT_OF_SERVICE_TRAP); }));
    // With SMInfo held back, only the notice can tell.
    fixture.rig.gate().set_script([](const umad_sa_packet& request) {
        return Fault{.silent = be16toh(request.mad_hdr.attr_id) == UMAD_SA_ATTR_SM_INFO_REC};
    });
    fixture.sweep_after([&] { fixture.rig.fabric().unlink(5); });
    REQUIRE(eventually([&] {
        std::this_thread::sleep_for(200ms);
        return fixture.status()["notices"] == 1;
    }));
    CHECK(fixture.status()["state"] != "current");
    fixture.rig.gate().set_fault({});
    REQUIRE(has_state(fixture, "current"));
    CHECK(fixture.status()["pass"]["hosts"] == 16);

    fixture.rig.start_agent();
    CHECK(eventually([&] { return !fixture.rig.is_subscribed(UMAD_SM_GID_OUT_OF_SERVICE_TRAP); }));
}

TEST_CASE("nothing is confirmed across a restart of the SM, and a later pass has the new LIDs")
{
    PublisherFixture fixture(FabricOptions{});
    Process publisher = start_publisher(fixture);
    const publish::WallTime first = fixture.manifest().pass.generation;
    fixture.rig.fabric().kill_sm();
    const publish::WallTime killed_at = publish::wall_now();
    fixture.rig.fabric().move_to_new_lid(7);
    fixture.rig.refresh_ports();

    REQUIRE(eventually([&] {
        const publish::Pass pass = fixture.manifest().pass;
        REQUIRE((pass.generation > first || pass.confirmed_at <= killed_at));
        return pass.generation > first;
    }));
    const Comparison served = fixture.compare();
    CHECK(served.wrong == 0);
    CHECK(served.served_hosts == 16);
}

TEST_CASE("a publisher that must refuse withdraws its generation, and publishes again once it can")
{
    PublisherFixture fixture({.qos_policy = policy_with("", "")});
    Process publisher = start_publisher(fixture);
    write_file(fixture.policy_file(), "nonsense\n");
    REQUIRE(has_state(fixture, "refusing"));
    CHECK(fixture.manifest().views.empty());
    CHECK(contains(fixture.manifest().pass.refusal, "line 1"));
    const Outcome status = fixture.rig.sacache({"publish", "--status", "-o", fixture.output()});
    CHECK(status.status == 1);
    CHECK(contains(status.out, "refusing: the SA has QoS, and qos_policy cannot be used"));

    write_file(fixture.policy_file(), policy_with("", ""));
    REQUIRE(has_state(fixture, "current"));
    CHECK(fixture.compare().served_hosts == 16);
}

TEST_CASE("SIGHUP rotates the key, a bad key changes nothing, and SIGTERM ends the subscriptions")
{
    PublisherFixture fixture(FabricOptions{});
    Process publisher = start_publisher(fixture);
    CHECK(contains(fixture.run_once().err, "another publisher writes to"));
    write_file(fixture.key_file(), "not a key\n");
    publisher.signal(SIGHUP);
    REQUIRE(eventually([&] { return contains(publisher.errors(), "the old key and configuration stay in force"); }));

    const std::string next = fixture.rig.directory() + "/next.key";
    REQUIRE(fixture.rig.sacache({"publish", "--new-key", next}).status == 0);
    write_file(fixture.key_file() + ".pub", read_file(fixture.key_file() + ".pub") + read_file(next + ".pub"));
    std::filesystem::rename(next, fixture.key_file());
    publisher.signal(SIGHUP);
    REQUIRE(has_generation_after(fixture, publish::wall_now()));
    std::filesystem::rename(next + ".pub", fixture.key_file() + ".pub");
    CHECK(fixture.compare().served_hosts == 16);

    const auto metrics = [&] { return fixture.rig.sacache({"publish", "--metrics", "-o", fixture.output()}).out; };
    CHECK(contains(metrics(), "\nsacache_publisher_up{port=\"fake0/1\"} 1"));
    CHECK(contains(metrics(), "\nsacache_publisher_hosts{port=\"fake0/1\"} 17"));
    CHECK(publisher.kill(SIGTERM) == 0);
    CHECK(contains(metrics(), "\nsacache_publisher_up{port=\"fake0/1\"} 0"));
    CHECK(!fixture.rig.is_subscribed(UMAD_SM_GID_IN_SERVICE_TRAP));
}

TEST_CASE("a publisher takes a tenth of the SA's time once its burst is spent")
{
    publish::Pacer pacer;
    constexpr Millis start = 1'000'000;
    Millis now = start;
    Millis busy = 0;
    for (int query = 0; query < 2'000; ++query) {
        now = std::max(now, pacer.next_query_at());
        if (busy <= publish::Pacer::burst)
            REQUIRE(now == start + busy);
        REQUIRE(busy <= publish::Pacer::burst + (now - start) / 10);
        pacer.charge(now, now + 30, 48'000);
        now += 30;
        busy += 30;
    }
    CHECK(now - start <= 10 * busy);
}

TEST_CASE("waiting for an SM that computes routes does not slow the pass down")
{
    publish::Pacer pacer;
    pacer.charge(1'000'000, 1'025'000, 48'000);
    CHECK(pacer.next_query_at() <= 1'025'000);
}

} // namespace sacache::test
