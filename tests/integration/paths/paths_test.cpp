#include "support/ibsim/fabric_fixture.hpp"

#include <filesystem>
#include <unistd.h>

namespace sacache::test {

TEST_CASE("six processes that miss on the same 60 paths with no agent running cause at most 66 SA queries")
{
    FabricFixture scene({.hosts = 64}, "");
    std::vector<Client> job;
    job.reserve(6);
    for (int rank = 0; rank < 6; ++rank)
        job.push_back(scene.host.cached_client());

    for (auto& process : job)
        process.begin_asking(scene.paths_to_hosts(1, 60));
    for (auto& process : job) {
        const auto responses = process.responses();
        REQUIRE(responses.size() == 60);
        for (int i = 0; i < 60; ++i)
            CHECK(dlid_of(responses[i]) == scene.fabric.lid(i + 1));
    }
    CHECK(scene.traffic.total() <= 66);
}

TEST_CASE("identical misses wait together for a slow SA, and are not resent on the wire")
{
    FabricFixture scene;
    scene.host.start_agent();
    auto first = scene.host.cached_client();
    auto second = scene.host.cached_client();
    scene.make_cached(first, scene.path_to(1));

    scene.fabric.sm().signal(SIGSTOP);
    scene.traffic.reset();
    first.send(scene.path_to(2));
    second.send(scene.path_to(2));
    CHECK(first.receive(500ms).result == -ETIMEDOUT);
    scene.fabric.sm().signal(SIGCONT);

    CHECK(first.receive().has_record());
    CHECK(second.receive().has_record());
    CHECK(scene.traffic.path_queries() == 1);
}

TEST_CASE("a query that the SA never answers times out as the kernel would report it, and is not remembered")
{
    FabricFixture scene;
    scene.host.start_agent();
    auto client = scene.host.cached_client();
    auto request = scene.path_to(2);
    request.timeout_ms = 1500;

    scene.traffic.drop(UMAD_METHOD_GET, UMAD_SA_ATTR_PATH_REC);
    client.send(request);
    const auto timeout = client.receive();
    CHECK(timeout.header().status == ETIMEDOUT);
    CHECK(timeout.length == sizeof(umad_hdr));
    CHECK(timeout.tid() == request.tid());

    scene.traffic.drop(UMAD_METHOD_GET, UMAD_SA_ATTR_PATH_REC, false);
    CHECK(client.ask(scene.path_to(2)).has_record());
}

TEST_CASE("third-party and keyed queries, errors and empty tables reach the SA every time")
{
    FabricFixture scene;
    auto client = scene.host.cached_client();
    scene.make_cached(client, scene.path_to(2));
    for (const auto& request : {path_by_gid(Fabric::gid(1), Fabric::gid(2)), with_sa_key(scene.path_to(2)),
                                scene.path_to(999), scene.path_to(999, UMAD_SA_METHOD_GET_TABLE)}) {
        scene.check_answer(client, request);
        CHECK(scene.path_queries_during([&] { client.ask(request.again()); }) == 1);
    }
}

TEST_CASE("SACACHE_MODE=off asks the SA every time, and neither starts nor uses an agent")
{
    FabricFixture scene;
    Client off(scene.host.cached().with("SACACHE_MODE", "off"));
    CHECK(scene.path_queries_during([&] { off.ask_all({scene.path_to(1), scene.path_to(1)}); }) == 2);
    CHECK(scene.host.agent_pid() == 0);
    CHECK_FALSE(std::filesystem::exists(scene.host.run_directory()));

    auto cached = scene.host.cached_client();
    scene.make_cached(cached, scene.path_to(1));
    CHECK(scene.path_queries_during([&] { off.ask(scene.path_to(1)); }) == 1);
}

TEST_CASE("SACACHE_MODE=refresh asks the SA every time, and updates the cache for the others")
{
    FabricFixture scene(with_qos);
    auto cached = scene.host.cached_client();
    Client refreshing(scene.host.cached().with("SACACHE_MODE", "refresh"));
    scene.make_cached(cached, scene.path_to(3));
    change_sl(scene, 2);
    REQUIRE(sl_of(cached.ask(scene.path_to(3))) == 1);

    for (int round = 0; round < 3; ++round)
        CHECK(scene.path_queries_during([&] { CHECK(sl_of(refreshing.ask(scene.path_to(3))) == 2); }) == 1);
    CHECK(scene.path_queries_during([&] { CHECK(sl_of(cached.ask(scene.path_to(3))) == 2); }) == 0);
}

TEST_CASE("an entry is asked for again once it is older than max_age")
{
    FabricFixture scene({}, no_background_queries + "max_age = \"3s\"\n");
    auto client = scene.host.cached_client();
    scene.make_cached(client, scene.path_to(1));
    std::this_thread::sleep_for(3100ms);
    CHECK_FALSE(scene.is_hit(client, scene.path_to(1)));
    CHECK(scene.is_hit(client, scene.path_to(1)));
}

TEST_CASE("a full table evicts, and still gives only right answers")
{
    FabricFixture scene({}, no_background_queries + exact_keys + "capacity = 64\n");
    auto client = scene.host.cached_client();
    std::vector<Request> requests;
    for (int service = 1; service <= 1000; ++service)
        requests.push_back(for_service(scene.path_to(service % 16), service));
    for (int round = 0; round < 2; ++round) {
        scene.traffic.reset();
        const auto responses = client.ask_all(requests);
        for (int service = 1; service <= 1000; ++service)
            REQUIRE(dlid_of(responses.at(service - 1)) == scene.fabric.lid(service % 16));
        CHECK(scene.traffic.path_queries() > 500);
    }
    scene.make_cached(client, scene.path_to(1));
}

TEST_CASE("two hosts that share nothing but the fabric each get paths from their own port")
{
    FabricFixture scene;
    auto here = scene.host.cached_client();
    auto& other = scene.fabric.host(9);
    other.configure(no_background_queries);
    auto there = other.cached_client();
    scene.make_cached(here, scene.path_to(3));
    scene.make_cached(there, path_by_gid(other.gid(), Fabric::gid(3)));
    CHECK(be16toh(there.ask(path_by_gid(other.gid(), Fabric::gid(3))).path().slid) == other.lid());
    CHECK_FALSE(scene.is_hit(there, scene.path_to(3)));
}

TEST_CASE("an agent that started itself keeps nothing of the program that started it")
{
    FabricFixture scene;
    const auto held_open = scene.host.directory() + "/held-open";
    Client client(scene.host.cached({"sh", "-c", "exec \"$0\" 7>held-open"}));
    scene.make_cached(client, scene.path_to(1));
    const pid_t agent = scene.host.agent_pid();
    REQUIRE(agent != 0);
    const auto details = "/proc/" + std::to_string(agent);

    CHECK(getsid(agent) != getsid(client.pid()));
    CHECK(std::filesystem::read_symlink(details + "/cwd") == scene.host.run_directory());
    CHECK_FALSE(contains(read_file(details + "/environ"), "libsacache-preload"));
    for (const auto& fd : std::filesystem::directory_iterator(details + "/fd")) {
        std::error_code closed_meanwhile;
        CHECK(std::filesystem::read_symlink(fd, closed_meanwhile) != held_open);
    }
    // This reads the program's output to its end, which never comes if the agent has the pipe.
    check_quiet_exit(client);
    CHECK(alive(agent));
}

} // namespace sacache::test
