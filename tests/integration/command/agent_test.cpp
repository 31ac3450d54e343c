// What the command says about a real agent, checked against the traffic at OpenSM.
#include "support/ibsim/fabric_fixture.hpp"
#include "support/skip.hpp"

#include <filesystem>
#include <nlohmann/json.hpp>

namespace sacache::test {
namespace {

nlohmann::json json_from(const Host& host, Arguments arguments)
{
    arguments.emplace_back("--json");
    return nlohmann::json::parse(succeeds(host.sacache(arguments)));
}

nlohmann::json port_status(const Host& host)
{
    return json_from(host, {"status"})["ports"][0];
}

} // namespace

TEST_CASE("status and metrics count hits, misses and passed requests, also of programs that have ended")
{
    FabricFixture scene;
    scene.host.start_agent();
    auto client = scene.host.cached_client();
    for (int round = 0; round < 3; ++round)
        client.ask_all(scene.paths_to_hosts(1, 4));
    REQUIRE(client.ask(path_by_gid(Fabric::gid(2), Fabric::gid(3))).has_record());
    CHECK(port_status(scene.host)["clients"][0]["pid"] == client.pid());
    check_quiet_exit(client);

    const auto port = port_status(scene.host);
    CHECK(port["gid"] == gid_text(scene.host.gid()));
    CHECK(port["hits"] == 8);
    CHECK(port["misses"] == 4);
    CHECK(port["passed"] == 1);
    CHECK(port["entries"] == 4);
    check_mentions(succeeds(scene.host.sacache({"status"})), "active        4     8       4       0       1     66.6%");
    const auto metrics = succeeds(scene.host.sacache({"metrics"}));
    for (const char* sample : {"\nsacache_up 1\n", "origin=\"umad\",result=\"hit\"} 8\n", "kind=\"exact\"} 4\n",
                               "sacache_sa_latency_seconds_count{", "signal=\"notices\"} 0\n"})
        check_mentions(metrics, sample);
}

TEST_CASE("paths shows what the SA answered, also once the agent has been killed")
{
    FabricFixture scene(with_qos);
    auto client = scene.host.cached_client();
    scene.make_cached(client, scene.path_to(5));
    const auto check_listing = [&] {
        const auto paths = json_from(scene.host, {"paths"})["paths"];
        REQUIRE(paths.size() == 1);
        CHECK(paths[0]["dgid"] == gid_text(Fabric::gid(5)));
        CHECK(paths[0]["dlid"] == scene.fabric.lid(5));
        CHECK(paths[0]["sl"] == 1);
        CHECK(paths[0]["mtu"] == 128 << (scene.witness.ask(scene.path_to(5)).path().mtu & 0x3f));
    };
    check_listing();
    scene.host.kill_agent();
    check_listing();
    CHECK(scene.host.sacache({"status"}).status == 1);
    check_mentions(succeeds(scene.host.sacache({"metrics"})), "\nsacache_up 0\n");
    check_mentions(succeeds(scene.host.sacache({"verify"})), "Compared 1 of 1 entry");
    CHECK(scene.host.agent_pid() == 0);
}

TEST_CASE("paths and explain know the nodes by name")
{
    FabricFixture scene;
    auto client = scene.host.cached_client();
    client.ask_all(scene.paths_to_hosts(9, 4));
    const auto paths = json_from(scene.host, {"paths", "H1[01]"})["paths"];
    REQUIRE(paths.size() == 2);
    CHECK(paths[1]["name"] == "h11");
    CHECK(paths[1]["dgid"] == gid_text(Fabric::gid(11)));
    CHECK(json_from(scene.host, {"explain", "h12"})["outcome"] == "hit");
    check_mentions(scene.host.sacache({"explain", "h1?"}).err, "names 6 ports");
}

TEST_CASE("verify and metrics cover multicast groups")
{
    FabricFixture scene;
    auto first = scene.host.cached_client();
    auto second = scene.host.cached_client();
    for (Client* client : {&first, &second})
        REQUIRE(client->ask(join_request(test_mgid(1), scene.host.gid())).ok());
    REQUIRE(eventually([&] {
        return first.ask(group_query(test_mgid(1))).has_record() && json_from(scene.host, {"verify"})["checked"] == 1;
    }));
    const auto metrics = succeeds(scene.host.sacache({"metrics"}));
    check_mentions(metrics, "answered=\"local\"} 1\n");
    check_mentions(metrics, "answered=\"sa\"} 1\n");

    scene.host.kill_agent();
    REQUIRE(scene.witness.ask(leave_request(test_mgid(1), scene.host.gid())).ok());
    const auto outcome = scene.host.sacache({"verify"});
    CHECK(outcome.status == 1);
    check_mentions(outcome.out, "no such record  group by MGID");
}

TEST_CASE("flush empties the cache, and stop returns only when the agent has gone")
{
    FabricFixture scene;
    auto client = scene.host.cached_client();
    scene.make_cached(client, scene.path_to(1));
    CHECK(succeeds(scene.host.sacache({"flush"})) == "Dropped 1 entry.\n");
    CHECK(json_from(scene.host, {"paths"})["paths"].empty());
    CHECK_FALSE(scene.is_hit(client, scene.path_to(1)));

    CHECK(json_from(scene.host, {"stop"})["stopped"] == true);
    CHECK(scene.host.agent_pid() == 0);
    CHECK(json_from(scene.host, {"stop"})["stopped"] == false);
}

TEST_CASE("explain foretells whether the SA is asked")
{
    FabricFixture scene({}, no_background_queries + "[[rule]]\nservice_id = 5\nmode = 'off'\n");
    scene.host.start_agent();
    auto client = scene.host.cached_client();
    const std::string gid = gid_text(Fabric::gid(3));
    auto one_path_table =
        for_service(scene.path_to(3, UMAD_SA_METHOD_GET_TABLE), 6).add_components(path_mask::path_count);
    one_path_table.path().reversible_numpath = 1;
    const std::tuple<Arguments, Request, const char*, const char*> cases[] = {
        {{gid}, scene.path_to(3), "miss", "hit"},
        {{gid, "--table"}, scene.path_to(3, UMAD_SA_METHOD_GET_TABLE), "miss", "hit"},
        {{std::to_string(scene.fabric.lid(3))}, scene.path_to_lid_of(3), "miss", "hit"},
        {{gid, "--service-id", "4"}, for_service(scene.path_to(3), 4), "miss", "hit"},
        {{gid, "--service-id", "6", "--table", "--paths", "1"}, one_path_table, "miss", "hit"},
        {{gid, "--service-id", "6"}, for_service(scene.path_to(3), 6), "hit", "hit"},
        {{gid, "--service-id", "5"}, for_service(scene.path_to(3), 5), "passed", "passed"},
        {{gid, "--service-id", "0x1060cbc"}, for_service(scene.path_to(3), 0x1060cbc), "miss", "miss"},
        {{gid, "--source", gid_text(Fabric::gid(2))}, path_by_gid(Fabric::gid(2), Fabric::gid(3)), "passed", "passed"},
    };
    for (auto [arguments, request, cold, warm] : cases) {
        arguments.insert(arguments.begin(), "explain");
        for (const std::string outcome : {cold, warm}) {
            const auto said = json_from(scene.host, arguments);
            INFO(said.dump());
            CHECK(said["outcome"] == outcome);
            CHECK(scene.is_hit(client, request) == (outcome == "hit"));
        }
    }
}

TEST_CASE("verify finds an entry that the SM changed behind the cache's back")
{
    FabricFixture scene(with_qos);
    scene.host.start_agent();
    auto client = scene.host.cached_client();
    client.ask_all(scene.paths_to_hosts(1, 6));
    CHECK(scene.path_queries_during([&] { CHECK(json_from(scene.host, {"verify"})["checked"] == 6); }) == 6);
    CHECK(scene.path_queries_during([&] { succeeds(scene.host.sacache({"verify", "--sample", "2"})); }) == 2);

    change_sl(scene, 2);
    REQUIRE(sl_of(client.ask(scene.path_to(7))) == 2);
    // Under the preload too it must ask the SA, and not the cache that it is checking.
    const auto outcome = run(scene.host.cached({sacache_program(), "verify", "--json"}));
    CHECK(outcome.status == 1);
    const auto report = nlohmann::json::parse(outcome.out);
    CHECK(report["checked"] == 7);
    REQUIRE(report["differences"].size() == 6);
    CHECK(report["differences"][0]["changes"].dump() == R"([{"cached":1,"field":"sl","sa":2}])");
    check_mentions(scene.host.sacache({"verify"}).out, gid_text(Fabric::gid(4)) + "  sl     1       2 ");
    CHECK(sl_of(client.ask(scene.path_to(1))) == 1);

    succeeds(scene.host.sacache({"flush"}));
    succeeds(scene.host.sacache({"verify"}));
}

TEST_CASE("verify finds a destination that has gone, and fails if the SA is silent")
{
    FabricFixture scene({}, no_background_queries + "notices = false\n");
    auto client = scene.host.cached_client();
    client.ask_all(scene.paths_to_hosts(1, 8));
    scene.host.stop_agent();
    scene.fabric.unlink(3);
    REQUIRE(eventually([&] {
        const auto outcome = scene.host.sacache({"verify"});
        return outcome.status == 1 && contains(outcome.out, "no such record") && contains(outcome.out, ": 1 differs");
    }));

    scene.traffic.drop(UMAD_METHOD_GET, UMAD_SA_ATTR_PATH_REC);
    const auto outcome = scene.host.sacache({"verify", "--timeout", "50ms"});
    CHECK(outcome.status == 1);
    check_mentions(outcome.err, "the SA did not answer for 8 entries");
}

TEST_CASE("a process with a hostile name stays text in top and in JSON")
{
    FabricFixture scene;
    scene.host.start_agent();
    const std::string program = scene.host.directory() + "/a\"\n\x1b[2J\xff";
    std::filesystem::create_symlink(Client::program(), program);
    // The shell drops the path that Client appends.
    Client client(scene.host.cached({"sh", "-c", "exec \"$0\"", program}));
    scene.make_cached(client, scene.path_to(1));
    check_mentions(succeeds(scene.host.sacache({"top", "--count", "1"})), "  a\"\\x0a\\x1b[2J");
    CHECK(port_status(scene.host)["clients"][0]["program"].get<std::string>().starts_with("a\"\n\x1b[2J"));
}

TEST_CASE("the agent serves a socket that systemd hands it, and leaves it in place")
{
    if (run({{"sh", "-c", "command -v systemd-socket-activate"}}).status != 0)
        return skip("systemd is not installed");
    FabricFixture scene;
    std::filesystem::create_directory(scene.host.run_directory());
    const std::string socket = scene.host.run_directory() + "/socket";
    Command command{{"systemd-socket-activate", "--seqpacket", "--listen", socket}, {}, scene.host.directory()};
    for (const auto& variable : scene.host.plain().environment)
        command.arguments.push_back("--setenv=" + variable.first + "=" + variable.second);
    for (const std::string name : {"ASAN_OPTIONS", "LSAN_OPTIONS", "UBSAN_OPTIONS"})
        if (const char* value = std::getenv(name.c_str()))
            command.arguments.push_back("--setenv=" + name + "=" + value);
    command.arguments.insert(command.arguments.end(), {sacache_program(), "agent"});
    Process activator(command);
    REQUIRE(eventually([&] { return contains(activator.errors(), "Listening"); }));

    auto client = scene.host.cached_client();
    REQUIRE(eventually([&] { return scene.is_hit(client, scene.path_to(1)); }));
    CHECK(json_from(scene.host, {"status"})["agent"]["pid"] == activator.pid());
    succeeds(scene.host.sacache({"stop"}));
    CHECK(activator.wait() == 0);
    CHECK(std::filesystem::is_socket(socket));
}

} // namespace sacache::test
