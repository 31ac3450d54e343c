#include "support/ibsim/fabric_fixture.hpp"

#include <filesystem>
#include <sstream>

namespace sacache::test {
namespace {

Arguments saquery_by_gid(int destination)
{
    return {"saquery", "--sgid-to-dgid", gid_text(Fabric::gid(0)) + "-" + gid_text(Fabric::gid(destination))};
}

void check_same_outcome(const Outcome& got, const Outcome& expected)
{
    CHECK(got.status == expected.status);
    CHECK(got.out == expected.out);
    CHECK(got.err == expected.err);
}

void check_tool_is_served(FabricFixture& scene, const Arguments& tool)
{
    Outcome expected;
    REQUIRE(scene.path_queries_during([&] { expected = run(scene.host.plain(tool)); }) > 0);
    REQUIRE(succeeds(expected) != "");

    // The very first query, which finds no agent, must already fill the cache.
    check_same_outcome(run(scene.host.cached(tool)), expected);
    CHECK(scene.path_queries_during([&] { check_same_outcome(run(scene.host.cached(tool)), expected); }) == 0);
}

std::string without_lines_containing(const std::string& text, const std::string& part)
{
    std::istringstream lines(text);
    std::string kept;
    for (std::string line; std::getline(lines, line);)
        if (!contains(line, part))
            kept += line + "\n";
    return kept;
}

// ibsim cuts each of the inventory's tables, and garbles all from byte 168 of it on.
std::string intact_records(const std::string& inventory)
{
    std::map<std::string, int> intact{{"DEFINE_NODE", 1}, {"DEFINE_PORT", 2}, {"DEFINE_PATH", 2}, {"DEFINE_LINK", 21}};
    std::istringstream lines(inventory);
    std::string kept;
    bool keeping = true;
    for (std::string line; std::getline(lines, line);) {
        if (line.starts_with("DEFINE_"))
            keeping = intact.at(line)-- > 0;
        if (keeping)
            kept += line + "\n";
    }
    return kept;
}

} // namespace

TEST_CASE("saquery --src-to-dst prints the same with the preload, and a second run sends no path query")
{
    FabricFixture scene;
    const auto lids = std::to_string(scene.host.lid()) + ":" + std::to_string(scene.fabric.lid(9));
    check_tool_is_served(scene, {"saquery", "--src-to-dst", lids});
}

TEST_CASE("saquery --sgid-to-dgid prints the same with the preload, and a second run sends no path query")
{
    FabricFixture scene;
    check_tool_is_served(scene, saquery_by_gid(9));
}

TEST_CASE("smpquery -G prints the same with the preload, and a second run sends no path query")
{
    FabricFixture scene;
    check_tool_is_served(scene, {"smpquery", "-G", "nodeinfo", FatTree::port_guid_text(9)});
}

TEST_CASE("ibaddr -G prints the same with the preload, and a second run sends no path query")
{
    FabricFixture scene;
    check_tool_is_served(scene, {"ibaddr", "-G", FatTree::port_guid_text(9)});
}

TEST_CASE("ibnetdiscover finds the same fabric with the preload")
{
    FabricFixture scene;
    const auto discover = [](const Command& command) {
        return without_lines_containing(succeeds(run(command)), "generated on");
    };
    const auto expected = discover(scene.host.plain({"ibnetdiscover"}));
    check_mentions(expected, "\"h15\"");
    CHECK(discover(scene.host.cached({"ibnetdiscover"})) == expected);
}

TEST_CASE("osmtest -f c takes the same inventory with the preload")
{
    FabricFixture scene;
    const Arguments osmtest = {"osmtest", "-f", "c", "-i", "inventory"};
    const auto inventory = [&](const Command& command) {
        const auto file = scene.host.directory() + "/inventory";
        std::filesystem::remove(file);
        check_mentions(succeeds(run(command)), "PASS");
        return intact_records(read_file(file));
    };
    const auto expected = inventory(scene.host.plain(osmtest));
    check_mentions(expected, "DEFINE_PATH");
    CHECK(inventory(scene.host.cached(osmtest)) == expected);
    CHECK(inventory(scene.host.cached(osmtest)) == expected);
}

TEST_CASE("sacache run preloads the library and hands on the program's exit status")
{
    FabricFixture scene;
    const auto tool = saquery_by_gid(4);
    Arguments wrapped = {"run", "--"};
    wrapped.insert(wrapped.end(), tool.begin(), tool.end());
    const auto expected = run(scene.host.plain(tool));

    check_same_outcome(scene.host.sacache(wrapped), expected);
    CHECK(scene.path_queries_during([&] { check_same_outcome(scene.host.sacache(wrapped), expected); }) == 0);
    CHECK(scene.host.sacache({"run", "--", "sh", "-c", "exit 7"}).status == 7);
}

TEST_CASE("an installation that is moved to any prefix finds its own program with nothing on PATH")
{
    FabricFixture scene;
    const auto staged = scene.fabric.directory() + "/staged";
    succeeds(run({{"meson", "install", "--no-rebuild", "-C", build_path(""), "--destdir", staged}}));
    std::string library;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(staged))
        if (entry.path().filename() == "libsacache-preload.so")
            library = entry.path();
    REQUIRE(library != "");

    Client client(scene.host.cached({}, library).with("PATH", ""));
    scene.make_cached(client, scene.path_to(1));
    const auto agent = std::filesystem::read_symlink("/proc/" + std::to_string(scene.host.agent_pid()) + "/exe");
    check_mentions(agent, staged);
}

} // namespace sacache::test
