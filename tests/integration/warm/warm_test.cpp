#include "support/ibsim/varied_queries.hpp"

#include <filesystem>

namespace sacache::test {
namespace {

void check_warming_2048_hosts(int lmc)
{
    FabricFixture scene(varied_fabric(2048, lmc));
    succeeds(scene.host.sacache({"warm"}));

    auto requests = scene.paths_to_hosts(0, scene.fabric.size());
    for (int destination = 0; destination < scene.fabric.size(); ++destination)
        requests.push_back(scene.path_to_lid_of(destination));
    const auto expected = scene.witness.ask_all(requests);
    auto client = scene.host.cached_client();
    std::vector<Response> responses;
    CHECK(scene.path_queries_during([&] { responses = client.ask_all(requests); }) == 0);
    for (size_t i = 0; i < requests.size(); ++i)
        REQUIRE(responses.at(i).content() == expected.at(i).content());

    const VariedQueries queries(scene, lmc, 40 + lmc);
    queries.compare(client);
    CHECK(queries.compare(client) <= queries.uncacheable());
}

std::vector<int> warm_hosts(FabricFixture& scene)
{
    auto client = scene.host.cached_client();
    std::vector<int> warm;
    for (int destination = 1; destination < scene.fabric.size(); ++destination)
        if (scene.is_hit(client, scene.path_to(destination)) && scene.is_hit(client, scene.path_to_lid_of(destination)))
            warm.push_back(destination);
    return warm;
}

// A host whose agent has saved the paths to all hosts, and is not running.
struct SnapshotFixture : FabricFixture {
    SnapshotFixture()
    {
        host.configure(no_background_queries + "snapshot = \"" + snapshot + "\"\n");
        host.start_agent();
        succeeds(host.sacache({"warm"}));
        REQUIRE(warm_hosts(*this).size() == 15);
        host.stop_agent();
        REQUIRE(std::filesystem::exists(snapshot));
        traffic.reset();
    }

    std::string snapshot = host.directory() + "/snapshot";
};

} // namespace

TEST_CASE("after sacache warm on 2,048 hosts at LMC 0, every destination is a hit and every answer is the SA's")
{
    check_warming_2048_hosts(0);
}

TEST_CASE("after sacache warm on 2,048 hosts at LMC 2, every destination is a hit and every answer is the SA's")
{
    check_warming_2048_hosts(2);
}

TEST_CASE("sacache warm takes GIDs, GUIDs, LIDs, names and hostlists, and warms only those")
{
    FabricFixture scene;
    succeeds(scene.host.sacache({"warm", gid_text(Fabric::gid(1)), FatTree::port_guid_text(3),
                                 std::to_string(scene.fabric.lid(5)), "h7", "h[10-11,14]"}));
    CHECK(warm_hosts(scene) == std::vector{1, 3, 5, 7, 10, 11, 14});
}

TEST_CASE("sacache warm reads a hostfile as people really save it")
{
    FabricFixture scene;
    write_file(scene.host.directory() + "/hosts", "\xef\xbb\xbfh2 slots=4\r\n# spare\r\n\r\n  h4:8  \r\nh9 # last\r\n");
    succeeds(scene.host.sacache({"warm", "--hostfile", "hosts"}));
    CHECK(warm_hosts(scene) == std::vector{2, 4, 9});
}

TEST_CASE("sacache warm names an unknown host, and still warms the rest")
{
    FabricFixture scene;
    const auto warm = scene.host.sacache({"warm", "h2", "nosuchhost", "h4"});
    CHECK(warm.status != 0);
    check_mentions(warm.err, "nosuchhost");
    CHECK(warm_hosts(scene) == std::vector{2, 4});
}

TEST_CASE("sacache warm refuses a hostlist of more than a million names before it asks the SA anything")
{
    FabricFixture scene;
    const auto warm = scene.host.sacache({"warm", "rack[0-9999]_blade[0-9999]"});
    CHECK(warm.status != 0);
    check_mentions(warm.err, "1,000,000");
    CHECK(scene.traffic.total() == 0);
}

TEST_CASE("sacache warm for a P_Key or a ServiceID makes the queries that name it hits")
{
    FabricFixture scene(varied_fabric(16, 0));
    succeeds(scene.host.sacache({"warm", "--pkey", "0x8001"}));
    succeeds(scene.host.sacache({"warm", "--service-id", "0x1111"}));
    auto client = scene.host.cached_client();
    for (const int destination : {2, 4, 6}) {
        auto in_partition = scene.path_to(destination).add_components(path_mask::pkey);
        in_partition.path().pkey = htobe16(0x8001);
        for (const auto& request : {in_partition, for_service(scene.path_to(destination), 0x1111)}) {
            CHECK(scene.is_hit(client, request));
            scene.check_answer(client, request);
        }
    }
}

TEST_CASE("a limited member, which sees no switch, warms its three paths for fewer than 200 queries")
{
    FabricFixture scene({.hosts = 8,
                         .partitions = "Default=0x7fff : ALL=limited, SELF=full;\ntenant=0x44 : " +
                                       FatTree::port_guid_text(0) + "=limited, " + FatTree::port_guid_text(3) +
                                       "=full, " + FatTree::port_guid_text(7) + "=full;\n"});
    std::string said;
    CHECK(scene.path_queries_during([&] { said = succeeds(scene.host.sacache({"warm"})); }) < 200);
    check_mentions(said, "Warmed 3 paths");
    auto client = scene.host.cached_client();
    CHECK(scene.is_hit(client, scene.path_to(3)));
    CHECK(scene.is_hit(client, scene.path_to(7)));

    scene.traffic.reset();
    succeeds(scene.host.sacache({"warm", "h7"}));
    CHECK(scene.traffic.total() < 200);
}

TEST_CASE("sacache warm gives up at its timeout when the SA is silent")
{
    FabricFixture scene;
    scene.traffic.drop(UMAD_METHOD_GET, UMAD_SA_ATTR_PATH_REC);
    scene.traffic.drop(UMAD_SA_METHOD_GET_TABLE, UMAD_SA_ATTR_PATH_REC);
    const auto warm = run(scene.host.plain({sacache_program(), "warm", "--timeout", "1s"}), 15s);
    CHECK(warm.status != 0);
    check_mentions(warm.out + warm.err, "time");
}

TEST_CASE("the agent asks for the whole table by itself once there have been warm_after misses")
{
    FabricFixture scene({}, "warm_after = 5\n");
    const auto tables = [&] { return scene.traffic.count(UMAD_SA_METHOD_GET_TABLE, UMAD_SA_ATTR_PATH_REC); };
    auto client = scene.host.cached_client();
    client.ask_all(scene.paths_to_hosts(1, 4));
    CHECK(throughout(2s, [&] { return tables() == 0; }));
    client.ask_all(scene.paths_to_hosts(5, 2));
    CHECK(eventually([&] { return tables() == 1; }));
}

TEST_CASE("a snapshot of an unchanged fabric makes every destination a hit again")
{
    SnapshotFixture scene;
    scene.host.start_agent();
    auto client = scene.host.cached_client();
    // Each try asks for a destination that no earlier one has.
    int destination = 0;
    CHECK(eventually(
        [&] {
            std::this_thread::sleep_for(1s);
            return ++destination < scene.fabric.size() && scene.is_hit(client, scene.path_to(destination));
        },
        15s));
    for (const auto& request : scene.paths_to_hosts(0, scene.fabric.size()))
        scene.check_answer(client, request);
}

TEST_CASE("no LID of a snapshot is ever served when OpenSM has reassigned them since")
{
    SnapshotFixture scene;
    scene.fabric.restart_sm(Lids::reassigned);
    // The first lookups start the agent and race with its loading of the snapshot.
    auto client = scene.host.cached_client();
    CHECK(throughout(3s, [&] {
        const auto responses = client.ask_all(scene.paths_to_hosts(0, scene.fabric.size()));
        for (int destination = 0; destination < scene.fabric.size(); ++destination)
            if (dlid_of(responses.at(destination)) != scene.fabric.lid(destination))
                return false;
        return true;
    }));
    for (int destination = 0; destination < scene.fabric.size(); ++destination)
        scene.check_answer(client, scene.path_to_lid_of(destination));
}

TEST_CASE("a damaged snapshot is set aside with a message")
{
    SnapshotFixture scene;
    auto bytes = read_file(scene.snapshot);
    bytes[bytes.size() / 2] ^= 1;
    write_file(scene.snapshot, bytes);

    auto& agent = scene.host.start_agent();
    CHECK(eventually([&] { return contains(agent.errors(), scene.snapshot); }, 10s));
    CHECK(std::ranges::any_of(std::filesystem::directory_iterator(scene.host.directory()), [&](const auto& entry) {
        return entry.path() != scene.snapshot && entry.is_regular_file() && read_file(entry.path()) == bytes;
    }));
    auto client = scene.host.cached_client();
    scene.check_answer(client, scene.path_to(1));
}

} // namespace sacache::test
