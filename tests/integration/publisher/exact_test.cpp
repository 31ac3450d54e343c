// Every record that any host would be served, against OpenSM's answer to that host.
#include "integration/publisher/publisher_fixture.hpp"

#include <doctest/doctest.h>
#include <random>

namespace sacache::test {
namespace {

const std::string all_full = "Default=0x7fff, ipoib : ALL=full;\n";
const Arguments minhop_declared{"--routing-engine", "minhop"};

struct Exact {
    size_t classes_by_leaf = 0;
    size_t merged_classes = 0;
    Comparison served;
    nlohmann::json merged_pass;
};

void check_comparison(const Comparison& served, size_t hosts)
{
    CHECK_MESSAGE(served.wrong == 0, served.first_wrong);
    CHECK(served.missing == 0);
    CHECK(served.disclosed == 0);
    CHECK(served.served_hosts == hosts);
    CHECK(served.records > 10 * hosts);
}

// By leaf, and with the engine declared if there is one.
Exact check_exact(PublisherFixture& fixture, const Arguments& declared = minhop_declared, size_t unserved_hosts = 0)
{
    if (!fixture.rig.fabric().options().qos_policy.empty()) {
        REQUIRE(contains(fixture.sm_log(), "Loading QoS policy file"));
        REQUIRE_MESSAGE(!contains(fixture.sm_log(), "ERR AC"), fixture.sm_log());
    }
    const size_t hosts = fixture.rig.fabric().size() - unserved_hosts;
    Exact exact{fixture.publish()["classes"].size()};
    check_comparison(exact.served = fixture.compare(), hosts);
    if (!declared.empty()) {
        exact.merged_pass = fixture.publish(declared);
        CHECK(exact.merged_pass["merged_leaves"] == true);
        exact.merged_classes = exact.merged_pass["classes"].size();
        check_comparison(fixture.compare(), hosts);
    }
    return exact;
}

// Of the class whose first host it is.
std::string differences_of(const Exact& exact, int host)
{
    for (const nlohmann::json& each : exact.merged_pass["classes"])
        if (each["name"] == FatTree::name(host))
            return each["hosts"].dump() + each["differences"].dump();
    return "none";
}

Exact check_engine(const Topology& topology, const std::string& engine, FabricOptions options, bool merges)
{
    options.sm_options += "routing_engine " + engine + "\n";
    PublisherFixture fixture(topology, options);
    REQUIRE_MESSAGE(contains(fixture.sm_log(), engine + " tables configured on all switches"), fixture.sm_log());
    if (merges)
        return check_exact(fixture, {"--routing-engine", engine});
    const Exact exact = check_exact(fixture, {});
    CHECK(fixture.publish({"--routing-engine", engine})["merged_leaves"] == false);
    return exact;
}

// Restarts OpenSM with minhop's routes, less one entry.
void remove_route(PublisherFixture& fixture, int switch_index, int host)
{
    const std::string directory = fixture.rig.fabric().directory();
    std::string routes = read_file(directory + "/opensm-lfts.dump");
    const size_t table = routes.find(fmt::format("guid 0x{:016x} (", Topology::switch_guid(switch_index)));
    const size_t entry = routes.find(fmt::format("\n0x{:04x} ", fixture.rig.fabric().lid(host)), table);
    REQUIRE(entry != routes.npos);
    write_file(directory + "/routes", routes.erase(entry, routes.find('\n', entry + 1) - entry));
    fixture.rig.restart_sa();
    REQUIRE(contains(fixture.sm_log(), "file tables configured on all switches"));
}
const std::string routes_from_file = "log_flags 0x43\nrouting_engine file\nlfts_file routes\n";

void add_alias(PublisherFixture& fixture, int host)
{
    struct GuidInfoRecord {
        __be16 lid;
        uint8_t block, reserved[5];
        __be64 guids[8];
    };
    constexpr uint64_t lid_block_and_second_guid = 1 | 2 | 1 << 5;
    const GuidInfoRecord record{.lid = htobe16(fixture.rig.fabric().lid(host)),
                                .guids = {0, htobe64(0xa11a5000 + host)}};
    const Bytes answer = fixture.rig.ask_sa(
        with_sa_key(request_with(UMAD_METHOD_SET, UMAD_SA_ATTR_GUID_INFO_REC, lid_block_and_second_guid, record)),
        host);
    REQUIRE(read_at<umad_hdr>(answer).status == 0);
}

void check_mixture(unsigned seed)
{
    std::mt19937 random(seed);
    const auto below = [&](int count) { return static_cast<int>(random() % count); };
    const char* engines[] = {"file", "updn", "lash", "minhop", "nue"};
    const std::string engine = engines[seed % std::size(engines)];
    const bool is_tree = engine != "lash" && engine != "nue";
    Topology topology = is_tree ? Topology::tree() : Topology::torus();
    const auto any_host = [&] { return 1 + below(topology.hosts() - 1); };
    const auto any_uplink = [&] {
        const int at = below(9);
        return topology.end_towards(Topology::switch_name(at), Topology::switch_name(is_tree ? 9 + below(3) : at + 5));
    };
    for (int i = 0; i < 3; ++i)
        topology.slow(Topology::host_end(any_host()))
            .low_mtu(topology.peer_of(Topology::host_end(any_host())), 2 + i % 2);
    topology.slow(any_uplink()).low_mtu(any_uplink()).low_mtu(Topology::host_end(any_host()));

    const int first = below(50);
    const int second = below(50);
    const int one = any_host();
    const FabricOptions options{
        .lmc = is_tree ? below(3) : 0,
        .partitions = all_full + partition_of_hosts("A=0x10, sl=1", first, first + 40) +
                      partition_of_hosts("B=0x20", second, second + 10) +
                      partition_of_hosts("B=0x20", second + 11, second + 30, "limited"),
        .qos_policy = policy_with(group_of("some", "port-guid: " + guid_range(second, second + below(40))) +
                                      group_of("one", "port-name: " + FatTree::name(one) + "/P1") +
                                      group_of("tenant", "pkey: 0x10"),
                                  rule_of("source: one\ndestination: some", 5 + below(2)) +
                                      rule_of("source: some\nservice-id: 0x1069000-0x1069fff", 2) +
                                      rule_of("destination: tenant\npkey: 0x20", 3) + rule_of("destination: one", 4)),
        .sm_options = engine == "file" ? routes_from_file : "nue_max_num_vls 4\nrouting_engine " + engine};
    PublisherFixture fixture(topology, options);
    if (engine == "file")
        remove_route(fixture, below(12), any_host());
    REQUIRE(contains(fixture.sm_log(), engine + " tables configured on all switches"));
    add_alias(fixture, any_host());

    // With LMC, the SA goes round a missing route by another pair of LIDs. Hosts ask it for those paths.
    const bool may_miss = engine == "file" && options.lmc > 0;
    for (const Arguments& declared :
         is_tree ? std::vector<Arguments>{{}, minhop_declared} : std::vector<Arguments>(1)) {
        CHECK(fixture.publish(declared)["merged_leaves"] == !declared.empty());
        Comparison served = fixture.compare();
        served.missing = may_miss ? 0 : served.missing;
        check_comparison(served, topology.hosts());
        CHECK(served.sls.size() > 2);
        CHECK(served.to_aliases > 0);
    }
}

} // namespace

TEST_CASE("published tables are exact on a uniform tree, which has one class")
{
    PublisherFixture fixture(Topology::tree());
    const Exact exact = check_exact(fixture);
    CHECK(exact.classes_by_leaf == 10);
    CHECK(exact.merged_classes == 1);
}

TEST_CASE("published tables are exact with a slow cable, and the publisher names its host")
{
    PublisherFixture fixture(Topology::tree().slow(Topology::host_end(17)));
    const Exact exact = check_exact(fixture);
    CHECK(exact.merged_classes == 2);
    CHECK(differences_of(exact, 17) == R"j(1["link rate 2.5 Gb/s (most: 10 Gb/s)"])j");
    const std::string text = fixture.run_once(minhop_declared).out;
    CHECK(contains(text, "109 hosts in 2 classes (leaves merged)"));
    CHECK(contains(text, "1  h17      0x0002c90300000023  link rate 2.5 Gb/s (most: 10 Gb/s)\n"));
}

TEST_CASE("published tables are exact with mixed rates and MTUs")
{
    Topology topology = Topology::tree();
    for (int host = 1; host < topology.hosts(); ++host) {
        if (host % 7 == 0)
            topology.slow(Topology::host_end(host));
        if (host % 5 == 0)
            topology.low_mtu(Topology::host_end(host));
    }
    PublisherFixture fixture(topology);
    const Exact exact = check_exact(fixture);
    CHECK(exact.merged_classes == 4);
    CHECK(exact.served.rates.size() == 2);
    CHECK(exact.served.mtus.size() == 2);
}

TEST_CASE("published tables are exact with a low MTU on the switch's side only")
{
    Topology topology = Topology::tree();
    PublisherFixture fixture(topology.low_mtu(topology.peer_of(Topology::host_end(30))));
    const Exact exact = check_exact(fixture);
    CHECK(exact.served.mtus.size() == 2);
    CHECK(differences_of(exact, 30) == R"j(1["MTU 2048 at the host and 1024 at the switch (most: 2048)"])j");
}

TEST_CASE("published tables are exact with a slow uplink, and after its neighbour fails")
{
    Topology topology = Topology::tree();
    PublisherFixture fixture(topology.slow(topology.end_towards("s3", "s10")));
    const Exact exact = check_exact(fixture);
    CHECK(exact.served.rates.size() == 2);
    CHECK(contains(differences_of(exact, 36), "slower or missing routes from switch"));
    const int port = topology.end_towards("s3", "s9").second;
    fixture.sweep_after([&] { fixture.rig.fabric().console(fmt::format("Unlink \"s3\"[{}]", port)); });
    check_exact(fixture);
}

TEST_CASE("published tables are exact with a low MTU at one end of an uplink")
{
    Topology topology = Topology::tree();
    PublisherFixture fixture(topology.low_mtu(topology.end_towards("s11", "s5")));
    CHECK(check_exact(fixture).served.mtus.size() == 2);
}

TEST_CASE("published tables are exact with overlapping partitions")
{
    PublisherFixture fixture(Topology::tree(), {.partitions = all_full + partition_of_hosts("A=0x10", 5, 50) +
                                                              partition_of_hosts("B=0x20", 40, 70) +
                                                              partition_of_hosts("B=0x20", 71, 90, "limited")});
    const Exact exact = check_exact(fixture);
    CHECK(exact.merged_classes == 5);
}

TEST_CASE("published tables are exact for tenants, and show none of them a port that the SA hides")
{
    // Hosts from 91 up are limited members and nothing else, so they have no LinkRecord and get no view.
    PublisherFixture fixture(
        Topology::tree().slow(Topology::host_end(95)),
        {.partitions = "Default=0x7fff : ALL=limited, SELF=full;\n" + partition_of_hosts("Default=0x7fff", 0, 9) +
                       partition_of_hosts("A=0x10", 10, 50) + partition_of_hosts("B=0x20", 51, 90)});
    const Exact exact = check_exact(fixture, minhop_declared, 17);
    CHECK(exact.served.rates.size() == 2);
    CHECK(contains(exact.merged_pass["warnings"].dump(), "full members of no partition: 17"));
}

TEST_CASE("published tables are exact with a QoS rule for one pair")
{
    const std::string groups =
        group_of("from", "port-guid: " + guid_range(20, 20)) + group_of("to", "port-guid: " + guid_range(77, 77));
    PublisherFixture fixture(Topology::tree(),
                             {.qos_policy = policy_with(groups, rule_of("source: from\ndestination: to", 3))});
    const Exact exact = check_exact(fixture);
    CHECK(exact.served.sls == std::set{0, 3});
    CHECK(differences_of(exact, 20) == R"(1["QoS port groups: from"])");

    // The comparison sees a single stale record, in each of the host's two tables.
    fixture.change_policy(policy_with("", ""));
    CHECK(fixture.compare().wrong == 2);
}

TEST_CASE("published tables are exact with QoS rules by name, by partition and for the SM")
{
    const std::string groups = group_of("named", "port-name: h3/P1, H4/P1, h60/p1") +
                               group_of("tenant", "partition: A") + group_of("manager", "node-type: SELF");
    PublisherFixture fixture(
        Topology::tree(),
        {.partitions = all_full + partition_of_hosts("A=0x10", 30, 45),
         .qos_policy = policy_with(groups, rule_of("source: manager", 1) + rule_of("source: named", 2) +
                                               rule_of("destination: tenant", 5))});
    const Exact exact = check_exact(fixture);
    CHECK(exact.served.sls == std::set{0, 2, 5});
    CHECK(differences_of(exact, 3) == R"(2["QoS port groups: named"])");
    CHECK(contains(exact.merged_pass["warnings"].dump(), "H4/P1"));
}

TEST_CASE("published tables are exact with ULP rules by GUID and by ServiceID")
{
    PublisherFixture fixture(Topology::tree(),
                             {.qos_policy = "qos-ulps\ndefault : 0\nany, service-id 0x106a000-0x106afff : 1\n"
                                            "any, source-port-guid " +
                                            guid_range(10, 14) + " : 2\nany, target-port-guid " + guid_range(50, 70) +
                                            " : 3\nipoib : 4\nend-qos-ulps\n"});
    CHECK(check_exact(fixture).served.sls == std::set{0, 1, 2, 3, 4});
}

TEST_CASE("published tables are exact where a QoS rule takes paths away in one direction")
{
    const std::string groups =
        group_of("from", "port-guid: " + guid_range(20, 29)) + group_of("to", "port-guid: " + guid_range(70, 79));
    PublisherFixture fixture(Topology::tree(),
                             {.qos_policy = policy_with(groups, rule_of("source: from\ndestination: to", 6))});
    CHECK(check_exact(fixture).served.irreversible >= 90);
}

TEST_CASE("published tables are exact where the tables lack a host for a reason that no record shows")
{
    PublisherFixture fixture(Topology::tree(),
                             {.qos_policy = policy_with(group_of("hidden", "port-guid: " + guid_range(40, 40)),
                                                        rule_of("destination: hidden", 6))});
    write_file(fixture.policy_file(), policy_with("", ""));
    const Exact exact = check_exact(fixture);
    CHECK(exact.served.irreversible > 100);
    CHECK(contains(differences_of(exact, 40), "1[\"the SA has no path to it"));
}

TEST_CASE("published tables are exact with one forwarding entry missing from a leaf")
{
    PublisherFixture fixture(Topology::tree(), {.sm_options = routes_from_file});
    remove_route(fixture, 2, 80);
    const Exact exact = check_exact(fixture);
    CHECK(exact.served.irreversible > 12);
    CHECK(exact.merged_classes == 3);
}

TEST_CASE("published tables are exact with one forwarding entry missing from a spine")
{
    PublisherFixture fixture(Topology::tree(), {.sm_options = routes_from_file});
    remove_route(fixture, 11, 80);
    CHECK(check_exact(fixture).served.irreversible > 0);
}

TEST_CASE("published tables are exact with LMC 2")
{
    Topology topology = Topology::tree();
    PublisherFixture fixture(topology.slow(topology.end_towards("s1", "s9")), {.lmc = 2});
    CHECK(check_exact(fixture).served.rates.size() == 2);
}

TEST_CASE("published tables are exact with alias GUIDs, on a donor and on other hosts")
{
    PublisherFixture fixture(Topology::tree());
    for (const int host : {12, 13, 99})
        add_alias(fixture, host);
    CHECK(check_exact(fixture).served.to_aliases > 1000);
}

TEST_CASE("published tables are exact under updn")
{
    Topology topology = Topology::tree();
    CHECK(check_engine(topology.slow(topology.end_towards("s4", "s11")), "updn", {}, true).served.rates.size() == 2);
}

TEST_CASE("published tables are exact under ftree")
{
    const TempDir files;
    write_file(files / "roots", fmt::format("0x{:x}\n0x{:x}\n0x{:x}\n", Topology::switch_guid(9),
                                            Topology::switch_guid(10), Topology::switch_guid(11)));
    write_file(files / "io", fmt::format("0x{:x}\n", FatTree::sm_port_guid));
    Topology topology = Topology::tree();
    check_engine(topology.slow(topology.end_towards("s4", "s11")), "ftree",
                 {.sm_options = "root_guid_file " + files / "roots" + "\nio_guid_file " + files / "io" + "\n"}, true);
}

TEST_CASE("published tables are exact under minhop on a torus")
{
    Topology topology = Topology::torus();
    CHECK(check_engine(topology.slow(topology.end_towards("s6", "s7")), "minhop", {}, true).served.rates.size() == 2);
}

TEST_CASE("published tables are exact under lash, even if it is declared to be minhop")
{
    PublisherFixture fixture(Topology::torus(), {.sm_options = "routing_engine lash"});
    CHECK(check_exact(fixture, {}).served.sls.size() > 1);
    const nlohmann::json pass = fixture.publish(minhop_declared);
    CHECK(contains(pass["warnings"].dump(), "is --routing-engine right?"));
    check_comparison(fixture.compare(), 100);
}

TEST_CASE("published tables are exact under torus-2QoS")
{
    const TempDir files;
    write_file(files / "torus",
               fmt::format("torus 5 5 1\nxp_link 0x{0:x} 0x{1:x}\nyp_link 0x{0:x} 0x{2:x}\n", Topology::switch_guid(0),
                           Topology::switch_guid(1), Topology::switch_guid(5)));
    const FabricOptions options{.qos_policy = policy_with("", ""),
                                .sm_options = "torus_config " + files / "torus" + "\n"};
    CHECK(check_engine(Topology::torus(), "torus-2QoS", options, false).served.sls.size() == 4);
}

TEST_CASE("published tables are exact under nue")
{
    const FabricOptions options{.qos_policy = policy_with("", ""), .sm_options = "nue_max_num_vls 4\n"};
    CHECK(check_engine(Topology::torus(), "nue", options, false).served.sls.size() > 1);
}

TEST_CASE("published tables are exact on ten seeded mixtures")
{
    for (unsigned seed = 0; seed < 10; ++seed) {
        CAPTURE(seed);
        check_mixture(seed);
    }
}

} // namespace sacache::test
