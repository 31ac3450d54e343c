// What programs do around their queries: threads, fork, exec and fds.
#include "support/ibsim/fabric_fixture.hpp"

#include <map>

namespace sacache::test {

TEST_CASE("threads that share a port get every response exactly once")
{
    FabricFixture scene;
    auto client = scene.host.cached_client();
    std::vector<Request> requests;
    std::map<uint32_t, uint16_t> unanswered;
    for (int i = 0; i < 2000; ++i) {
        // Hits, misses and queries for the wire, mixed.
        const int destination = i % 16;
        requests.push_back(i % 7 == 0   ? path_by_gid(Fabric::gid(1), Fabric::gid(destination))
                           : i % 5 == 0 ? for_service(scene.path_to(destination), i)
                                        : scene.path_to(destination));
        unanswered[requests.back().tid()] = scene.fabric.lid(destination);
    }
    for (const auto& response : client.ask_all(requests, 4)) {
        const auto expected = unanswered.extract(response.tid());
        REQUIRE_FALSE(expected.empty());
        REQUIRE(dlid_of(response) == expected.mapped());
    }
    CHECK(unanswered.empty());
    check_quiet_exit(client);
}

TEST_CASE("the port's fd is readable exactly while a response waits")
{
    FabricFixture scene;
    auto client = scene.host.cached_client();
    scene.make_cached(client, scene.path_to(1));

    // The first hit is queued before the program has ever asked for the fd.
    client.send(scene.path_to(1));
    CHECK(client.tell("readable") == "1");
    client.send(scene.path_to(1));
    CHECK(client.receive(0ms).has_record());
    CHECK(client.tell("readable") == "1");
    CHECK(client.receive(0ms).has_record());
    CHECK(client.tell("readable") == "0");
    CHECK(client.receive(0ms).result == -EAGAIN);
    CHECK(client.receive(20ms).result == -ETIMEDOUT);
}

TEST_CASE("traffic that is not sacache's keeps its order among hits")
{
    // With one thread, OpenSM itself answers in order.
    FabricFixture scene({.sm_options = "single_thread TRUE"});
    auto client = scene.host.cached_client();
    scene.make_cached(client, scene.path_to(1));
    std::vector<uint32_t> sent, received;
    for (int i = 0; i < 8; ++i) {
        const auto other = sa_request(UMAD_METHOD_GET, UMAD_ATTR_CLASS_PORT_INFO);
        sent.push_back(other.tid());
        client.send(other);
        client.send(scene.path_to(1));
    }
    for (int i = 0; i < 16; ++i)
        if (const auto response = client.receive(); be16toh(response.mad().mad_hdr.attr_id) != UMAD_SA_ATTR_PATH_REC)
            received.push_back(response.tid());
    CHECK(received == sent);
}

TEST_CASE("a port that is closed and opened again has lost its unread responses, and hits as before")
{
    FabricFixture scene;
    auto client = scene.host.cached_client();
    scene.make_cached(client, scene.path_to(1));
    for (int round = 0; round < 20; ++round) {
        client.send(scene.path_to(1));
        client.close_port();
        client.open_port();
        CHECK(client.receive(1ms).result == -ETIMEDOUT);
        CHECK(scene.is_hit(client, scene.path_to(1)));
    }
    check_quiet_exit(client);
}

TEST_CASE("a forked child hits and misses by itself, and does not take its parent's responses")
{
    FabricFixture scene;
    auto client = scene.host.cached_client();
    scene.make_cached(client, scene.path_to(1));
    const auto unread = scene.path_to(1);
    client.send(unread);

    for (const auto& [destination, queries] : {std::pair{1, 0U}, {2, 1U}, {2, 0U}}) {
        const auto request = scene.path_to(destination);
        Response response;
        CHECK(scene.path_queries_during([&] { response = client.ask_in_child(request); }) == queries);
        CHECK(response.tid() == request.tid());
        CHECK(dlid_of(response) == scene.fabric.lid(destination));
    }
    CHECK(client.receive().tid() == unread.tid());
    scene.make_cached(client, scene.path_to(3));
    check_quiet_exit(client);
}

TEST_CASE("a program inherits no fd of sacache's across exec")
{
    FabricFixture scene;
    const auto fds_after_exec = [&](Client client) {
        client.tell("readable");
        REQUIRE(client.ask(scene.path_to(1)).has_record());
        REQUIRE(client.tell("exec ls /proc/self/fd") == "0");
        return succeeds(client.exit());
    };
    CHECK(fds_after_exec(scene.host.cached_client()) == fds_after_exec(scene.host.plain_client()));
}

TEST_CASE("the next program after an exec hits what the first one asked")
{
    FabricFixture scene;
    auto client = scene.host.cached_client();
    scene.make_cached(client, scene.path_to(1));
    REQUIRE(client.tell("exec " + Client::program()) == "0");
    client.open_port();
    CHECK(scene.is_hit(client, scene.path_to(1)));
    scene.make_cached(client, scene.path_to(2));
}

TEST_CASE("a program that closes sacache's fds still gets its answers, and caches again")
{
    FabricFixture scene;
    auto client = scene.host.cached_client();
    scene.make_cached(client, scene.path_to(1));
    REQUIRE(std::stoi(client.tell("close-fds")) > 0);
    for (int destination = 1; destination < 5; ++destination)
        scene.check_answer(client, scene.path_to(destination));
    CHECK(eventually([&] { return scene.is_hit(client, scene.path_to(5)); }));
    check_quiet_exit(client);
}

TEST_CASE("sacache does not write to a file that has taken the number of one of its fds")
{
    FabricFixture scene;
    auto client = scene.host.cached_client();
    scene.make_cached(client, scene.path_to(1));
    const auto file = scene.host.directory() + "/precious";
    write_file(file, "the program's own data");
    const auto replaced = client.tell("replace-fds precious");
    REQUIRE(std::stoi(replaced) > 0);

    for (int destination = 1; destination < 5; ++destination)
        scene.check_answer(client, scene.path_to(destination));
    client.close_port();
    // Nor has it closed any of them.
    CHECK(std::stoi(client.tell("close-fds")) > std::stoi(replaced));
    check_quiet_exit(client);
    CHECK(read_file(file) == "the program's own data");
}

TEST_CASE("a program can exit while the agent still works on its query")
{
    FabricFixture scene;
    auto client = scene.host.cached_client();
    scene.make_cached(client, scene.path_to(1));
    scene.traffic.drop(UMAD_METHOD_GET, UMAD_SA_ATTR_PATH_REC);
    client.send(scene.path_to(2));
    check_quiet_exit(client);

    auto next = scene.host.cached_client();
    CHECK(next.ask(scene.path_to(1)).has_record());
}

} // namespace sacache::test
