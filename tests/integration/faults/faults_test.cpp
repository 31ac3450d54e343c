// Whatever is wrong with sacache, the program gets the SA's answer within its own timeout, and prints nothing.
#include "support/ibsim/fabric_fixture.hpp"

#include "support/skip.hpp"
#include "table/layout.hpp"

#include <filesystem>
#include <fstream>
#include <random>

namespace sacache::test {
namespace {

void check_unharmed(FabricFixture& scene, Client client)
{
    for (const int destination : {1, 2, 2, 3})
        scene.check_answer(client, scene.path_to(destination));
    check_quiet_exit(client);
}

// In place, so that those who have mapped the file see it.
void overwrite(const std::string& path, size_t offset, const std::string& bytes)
{
    std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
    REQUIRE(file.seekp(static_cast<std::streamoff>(offset)).write(bytes.data(), std::ssize(bytes)).flush().good());
}

std::string garbage(size_t size)
{
    std::string bytes(size, 0);
    std::ranges::generate(bytes, std::minstd_rand(size));
    return bytes;
}

const std::string small_table = no_background_queries + "capacity = 1024\n";

// Runs the program in a mount namespace of its own, where the run directory is a tmpfs with these options.
void check_unharmed_on_tmpfs(const std::string& options)
{
    FabricFixture scene;
    std::filesystem::create_directory(scene.host.run_directory());
    Arguments launcher = {
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        "mount -t tmpfs -o mode=700," + options +
            " none run && { cat /dev/zero >run/ballast; } 2>/dev/null; mountpoint -q run && exec \"$@\"",
        "sh",
        "env"};
    // A sanitizer's runtime has threads, with which a process cannot enter a user namespace.
    auto command = scene.host.cached(launcher);
    command.arguments.push_back("LD_PRELOAD=" + command.environment.extract("LD_PRELOAD").mapped());

    auto trial = command;
    trial.arguments.emplace_back("true");
    if (const auto outcome = run(trial); outcome.status != 0)
        return skip("cannot mount a tmpfs in a private namespace: " + outcome.err);
    check_unharmed(scene, Client(command));
}

} // namespace

TEST_CASE("a program is unharmed when the agent cannot start")
{
    FabricFixture scene({}, "this is not TOML");
    check_unharmed(scene, scene.host.cached_client());
    check_unharmed(scene, scene.host.cached_client());
}

TEST_CASE("a program is unharmed when the agent has been killed, and a new agent takes over")
{
    FabricFixture scene;
    auto client = scene.host.cached_client();
    scene.make_cached(client, scene.path_to(1));
    scene.host.kill_agent();
    scene.check_answer(client, scene.path_to(2));
    check_unharmed(scene, scene.host.cached_client());
    CHECK(eventually([&] { return scene.is_hit(client, scene.path_to(7)); }));
    check_unharmed(scene, std::move(client));
}

TEST_CASE("a query is resent when the agent dies with it")
{
    FabricFixture scene;
    auto client = scene.host.cached_client();
    scene.make_cached(client, scene.path_to(1));
    scene.traffic.reset();
    scene.traffic.drop(UMAD_METHOD_GET, UMAD_SA_ATTR_PATH_REC);
    const auto request = scene.path_to(2);
    client.send(request);
    REQUIRE(eventually([&] { return scene.traffic.path_queries() > 0; }));
    scene.traffic.drop(UMAD_METHOD_GET, UMAD_SA_ATTR_PATH_REC, false);
    scene.host.kill_agent();

    const auto response = client.receive();
    CHECK(response.content() == scene.witness.ask(request).content());
    CHECK(response.tid() == request.tid());
    check_quiet_exit(client);
}

TEST_CASE("a patient program waits for an agent that stands still for a moment")
{
    FabricFixture scene;
    auto& agent = scene.host.start_agent();
    auto client = scene.host.cached_client();
    scene.make_cached(client, scene.path_to(1));

    agent.signal(SIGSTOP);
    scene.traffic.reset();
    client.send(scene.path_to(2));
    REQUIRE(client.receive(600ms).result == -ETIMEDOUT);
    agent.signal(SIGCONT);
    CHECK(client.receive().has_record());
    CHECK(scene.traffic.path_queries() == 1);
}

TEST_CASE("a program is unharmed by a stopped agent, distrusts its table, and gets no second response later")
{
    FabricFixture scene;
    auto& agent = scene.host.start_agent();
    auto client = scene.host.cached_client();
    scene.make_cached(client, scene.path_to(1));

    agent.signal(SIGSTOP);
    scene.check_answer(client, scene.path_to(2));
    check_unharmed(scene, scene.host.cached_client());
    CHECK(eventually([&] { return !scene.is_hit(client, scene.path_to(1)); }, 5s));

    agent.signal(SIGCONT);
    CHECK(eventually([&] { return scene.is_hit(client, scene.path_to(1)); }));
    CHECK(client.receive(200ms).result == -ETIMEDOUT);
    check_quiet_exit(client);
}

TEST_CASE("a program is unharmed when the run directory cannot be created")
{
    FabricFixture scene;
    check_unharmed(scene, Client(scene.host.cached().with("SACACHE_DIR", scene.host.config_file() + "/run")));
}

TEST_CASE("a program is unharmed when the run directory is read-only")
{
    check_unharmed_on_tmpfs("ro");
}

TEST_CASE("a program is unharmed when the run directory is full")
{
    check_unharmed_on_tmpfs("size=64k");
}

TEST_CASE("a program is unharmed when the run directory is deleted, and caching resumes")
{
    FabricFixture scene;
    auto client = scene.host.cached_client();
    scene.make_cached(client, scene.path_to(1));
    // The agent's copy of the simulated sysfs is in there too, so to the agent the device vanishes as well.
    std::filesystem::remove_all(scene.host.run_directory());

    check_unharmed(scene, scene.host.cached_client());
    CHECK(eventually([&] { return scene.is_hit(client, scene.path_to(7)); }));
    check_unharmed(scene, std::move(client));
}

TEST_CASE("a run directory that others can write to is not used")
{
    FabricFixture scene;
    auto first = scene.host.cached_client();
    scene.make_cached(first, scene.path_to(1));
    std::filesystem::permissions(scene.host.run_directory(), std::filesystem::perms::all);

    auto client = scene.host.cached_client();
    CHECK_FALSE(scene.is_hit(client, scene.path_to(1)));
    check_unharmed(scene, std::move(client));
}

TEST_CASE("a program is unharmed when the table fills with garbage under it")
{
    // Also with the header intact, and the index too, so that readers do get as far as the slots.
    for (const size_t intact : {size_t{0}, sizeof(TableHeader), Geometry{.capacity = 1024}.slots_offset()}) {
        CAPTURE(intact);
        FabricFixture scene({}, small_table);
        auto client = scene.host.cached_client();
        for (const int destination : {1, 2, 3})
            scene.make_cached(client, scene.path_to(destination));
        const auto size = std::filesystem::file_size(scene.host.run_file("table-"));
        overwrite(scene.host.run_file("table-"), intact, garbage(size - intact));

        check_unharmed(scene, std::move(client));
        check_unharmed(scene, scene.host.cached_client());
    }
}

TEST_CASE("a program is unharmed by an empty, short or garbage table that a dead agent left")
{
    FabricFixture scene({}, small_table);
    for (const size_t size : {0, 100, 4096, 1 << 20}) {
        CAPTURE(size);
        scene.host.start_agent();
        scene.host.kill_agent();
        write_file(scene.host.run_file("table-"), garbage(size));
        check_unharmed(scene, scene.host.cached_client());
        if (scene.host.agent_pid() != 0)
            scene.host.stop_agent();
    }
}

TEST_CASE("a table of another version is not read")
{
    FabricFixture scene;
    auto& agent = scene.host.start_agent();
    auto first = scene.host.cached_client();
    scene.make_cached(first, scene.path_to(1));
    agent.signal(SIGSTOP); // Or it would answer in the table's place.
    overwrite(scene.host.run_file("table-"), offsetof(Geometry, layout), "\x7f");

    auto client = scene.host.cached_client();
    CHECK_FALSE(scene.is_hit(client, scene.path_to(1)));
    check_unharmed(scene, std::move(client));
}

TEST_CASE("a malformed or unknown MAD reaches the SA, and gets what it would get without sacache")
{
    FabricFixture scene;
    auto client = scene.host.cached_client();
    scene.make_cached(client, scene.path_to(1));

    const auto check_passes = [&](const char* fault, auto&& spoil) {
        INFO(std::string(fault));
        auto request = scene.path_to(1);
        spoil(request);
        const auto outcome_for = [&](Client& sender) {
            scene.traffic.reset();
            const int sent = sender.send(request.again());
            const auto& header = request.mad.mad_hdr;
            REQUIRE(eventually([&] { return scene.traffic.count(header.method, be16toh(header.attr_id)) == 1; }, 10s));
            return std::to_string(sent) + " " + sender.receive(1s).content();
        };
        CHECK(outcome_for(client) == outcome_for(scene.witness));
    };
    check_passes("class version", [](Request& request) { request.mad.mad_hdr.class_version = 1; });
    check_passes("unknown method", [](Request& request) { request.mad.mad_hdr.method = 0x33; });
    check_passes("Set of a path", [](Request& request) { request.mad.mad_hdr.method = UMAD_METHOD_SET; });
    check_passes("unknown attribute", [](Request& request) { request.mad.mad_hdr.attr_id = htobe16(0x77); });

    // ibsim discards this one, so any answer would be invented.
    auto other_base_version = scene.path_to(1);
    other_base_version.mad.mad_hdr.base_version = 9;
    CHECK(client.send(other_base_version) == 0);
    CHECK(client.receive(1s).result == -ETIMEDOUT);
    check_quiet_exit(client);
}

TEST_CASE("a MAD that is too short for its record goes to the wire")
{
    FabricFixture scene;
    auto client = scene.host.cached_client();
    scene.make_cached(client, scene.path_to(1));
    // ibsim pads it with what is on its stack, so the SA's answer is a matter of chance.
    for (const size_t length : {24, 55, 56, 119}) {
        CAPTURE(length);
        auto request = scene.path_to(1);
        request.length = length;
        scene.traffic.reset();
        CHECK(client.send(request) == 0);
        CHECK(eventually([&] { return scene.traffic.path_queries() == 1; }));
        client.receive(1s);
    }
    check_quiet_exit(client);
}

} // namespace sacache::test
