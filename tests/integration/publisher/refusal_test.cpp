// Where tables could not be exact, and changes during a pass.
#include "integration/publisher/publisher_fixture.hpp"

#include <doctest/doctest.h>
#include <filesystem>

namespace sacache::test {
namespace {

void check_refusal(const PublisherFixture& fixture, const std::string& reason, const Arguments& more = {})
{
    const Outcome outcome = fixture.run_once(more);
    CHECK(outcome.status == 1);
    CHECK_MESSAGE(contains(outcome.err, "sacache: refusing to publish: "), outcome.err);
    CHECK_MESSAGE(contains(outcome.err, reason), outcome.err);
    CHECK(!std::filesystem::exists(fixture.output() + "/manifest"));
}

// Makes a pass that stands still after its first tables of paths, until the SM has swept for `change`.
nlohmann::json publish_across(PublisherFixture& fixture, int tables_before, const std::function<void()>& change)
{
    std::atomic<int> tables = 0;
    std::atomic<bool> has_changed = false;
    fixture.rig.gate().set_script([&](const umad_sa_packet& request) {
        const bool is_path = be16toh(request.mad_hdr.attr_id) == UMAD_SA_ATTR_PATH_REC;
        return Fault{.busy = is_path && ++tables > tables_before && !has_changed};
    });
    Process publisher(fixture.command({"--once", "--json"}));
    const bool is_held = eventually([&] { return tables > tables_before; });
    change();
    has_changed = true;
    const Outcome outcome = publisher.finish();
    fixture.rig.gate().set_fault({});
    REQUIRE(is_held);
    REQUIRE_MESSAGE(outcome.status == 0, outcome.err);
    return nlohmann::json::parse(outcome.out);
}

} // namespace

TEST_CASE("a publisher refuses QoS with no policy file, or with one that OpenSM would not load")
{
    PublisherFixture fixture({.qos_policy = policy_with("", "")});
    write_file(fixture.policy_file(), "qos-levels\nnonsense\n");
    check_refusal(fixture, "policy, line 2: expected");
    std::filesystem::remove(fixture.policy_file());
    check_refusal(fixture, "No such file");
    fixture.rig.configure("sa_key_file = \"" + fixture.rig.directory() + "/sa.key\"\n");
    check_refusal(fixture, "the SA has QoS, and only its policy shows which hosts get the same paths (set qos_policy");
}

TEST_CASE("a publisher refuses a policy that visibly is not OpenSM's")
{
    PublisherFixture fixture(
        {.qos_policy = policy_with(group_of("few", "port-guid: " + guid_range(2, 4)), rule_of("source: few", 1))});
    write_file(fixture.policy_file(), policy_with("", ""));
    check_refusal(fixture, "is qos_policy the file that OpenSM has loaded?");
}

TEST_CASE("a publisher refuses with no SA key, and with a wrong one")
{
    PublisherFixture fixture({.sa_key = 0x1234});
    check_refusal(fixture, "is that OpenSM's sa_key?");
    fixture.rig.configure("");
    check_refusal(fixture, "set sa_key_file");
}

TEST_CASE("an SA that answers only ClassPortInfo for a while, as during routing, is waited for")
{
    PublisherFixture fixture(FabricOptions{});
    fixture.rig.gate().set_script([until = Clock::now() + 5s](const umad_sa_packet& request) {
        return Fault{.silent = be16toh(request.mad_hdr.attr_id) != UMAD_ATTR_CLASS_PORT_INFO && Clock::now() < until};
    });
    CHECK(fixture.publish()["hosts"] == 17);
}

TEST_CASE("a publisher refuses on a limited member of the default partition")
{
    PublisherFixture fixture(
        {.partitions = "Default=0x7fff : ALL=limited, SELF=full;\n" + partition_of_hosts("A=0x10", 0, 7)});
    check_refusal(fixture, "not a full member of the default partition");
}

TEST_CASE("a publisher refuses dfsssp, whether it is declared or not")
{
    PublisherFixture fixture(Topology::torus(),
                             {.qos_policy = policy_with("", ""), .sm_options = "routing_engine dfsssp"});
    REQUIRE(contains(fixture.sm_log(), "dfsssp tables configured on all switches"));
    check_refusal(fixture, "different answers to the same query");
    check_refusal(fixture, "different answers to the same query", {"--routing-engine", "minhop"});
    check_refusal(fixture, "dfsssp picks an SL at random", {"--routing-engine", "DFSSSP"});
}

TEST_CASE("a publisher works under the enhanced trust model, and keeps its files where the SA has no resources")
{
    PublisherFixture fixture(FabricOptions{});
    fixture.rig.gate().set_fault({.trust_key = 1});
    CHECK(fixture.publish()["hosts"] == 17);
    const std::string manifest = read_file(fixture.output() + "/manifest");
    fixture.rig.gate().set_fault({.refuses_tables = true});
    CHECK(contains(fixture.run_once().err, "the SA has no resources"));
    CHECK(read_file(fixture.output() + "/manifest") == manifest);
}

TEST_CASE("a host that leaves during a pass is withheld, with its class if it is the donor")
{
    PublisherFixture fixture(Topology::tree());
    // Host 24 is the first on its leaf. All ten classes have their tables by then.
    const nlohmann::json pass = publish_across(fixture, 11, [&] {
        fixture.sweep_after([&] { fixture.rig.fabric().unlink(24); });
        fixture.sweep_after([&] { fixture.rig.fabric().unlink(50); });
    });
    CHECK(pass["withheld_hosts"] == 13);
    CHECK(pass["confirmed_at"] == pass["generation"]);
    const Comparison served = fixture.compare({24, 50});
    CHECK_MESSAGE(served.wrong == 0, served.first_wrong);
    CHECK(served.served_hosts == 108 - 13);
    CHECK(served.missing == 0);
}

TEST_CASE("no path from before a reroute during a pass is published")
{
    Topology topology = Topology::tree();
    PublisherFixture fixture(topology.slow(topology.end_towards("s3", "s10")));
    publish_across(fixture, 9, [&] {
        const int port = topology.end_towards("s3", "s9").second;
        fixture.sweep_after([&] { fixture.rig.fabric().console(fmt::format("Unlink \"s3\"[{}]", port)); });
    });
    const Comparison served = fixture.compare();
    CHECK_MESSAGE(served.wrong == 0, served.first_wrong);
    CHECK(served.served_hosts == 108);
}

TEST_CASE("no path from before a change of SLs during a pass is published")
{
    const std::string groups = group_of("pair", "port-guid: " + guid_range(13, 14));
    PublisherFixture fixture(Topology::tree(), {.qos_policy = policy_with("", "")});
    SUBCASE("by the policy")
    {
        publish_across(fixture, 12, [&] {
            fixture.change_policy(policy_with(groups, rule_of("source: pair\ndestination: pair", 2)));
        });
    }
    SUBCASE("by a policy whose copy comes late")
    {
        publish_across(fixture, 12, [&] {
            fixture.sweep_after(
                [&] { fixture.rig.fabric().change_qos_policy("qos-ulps\ndefault : 2\nend-qos-ulps\n"); });
        });
    }
    const Comparison served = fixture.compare();
    CHECK_MESSAGE(served.wrong == 0, served.first_wrong);
    CHECK(served.served_hosts == 108);
    CHECK(served.sls.contains(2));
}

TEST_CASE("publish names what is wrong with its arguments and its files")
{
    PublisherFixture fixture(FabricOptions{});
    const auto fails = [&](const Arguments& arguments, int status, const std::string& message) {
        const Outcome outcome = fixture.rig.sacache(arguments);
        CHECK(outcome.status == status);
        CHECK_MESSAGE(contains(outcome.err, message), outcome.err);
    };
    const std::string key = fixture.key_file();
    fails({"publish"}, 2, "give one of --key");
    fails({"publish", "--key", key}, 2, "--output is missing");
    fails({"publish", "--key", key, "-o", "out", "--routing-engine", "minhops"}, 2, "minhop");
    fails({"publish", "--key", key, "-o", "out", "--port", "mlx5_7"}, 1, "no InfiniBand port mlx5_7");
    fails({"publish", "--key", key + ".pub", "-o", "out"}, 1, "publish.key.pub");
    fails({"publish", "--new-key", key}, 1, "publish.key");
    fails({"publish", "--status", "-o", "nowhere"}, 1, "no publisher has run in nowhere");
}

} // namespace sacache::test
