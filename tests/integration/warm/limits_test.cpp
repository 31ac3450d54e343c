#include "integration/warm/warm_fixture.hpp"

#include <filesystem>

namespace sacache::test {
namespace {

// It takes no room on the disk.
std::string file_of_size(const std::string& path, std::uintmax_t size)
{
    write_file(path, "");
    std::filesystem::resize_file(path, size);
    return path;
}

} // namespace

TEST_CASE("a reload of a config that is one huge dotted key is refused, and the agent goes on serving")
{
    WarmFixture rig({.hosts = 16});
    rig.ends_with(0, {"warm", "h5"});
    const pid_t agent = rig.agent_pid();
    std::string key;
    for (int part = 0; part < 400'000; ++part)
        key += "a.";
    rig.configure(key + "a = 1\n");
    CHECK(contains(rig.ends_with(1, {"reload"}), "sacache.toml:1: the line is longer than the limit of 16 KiB"));
    CHECK(rig.agent_pid() == agent);
    CHECK(rig.is_hit(5));
}

TEST_CASE("a hostfile past a limit is refused with that limit")
{
    WarmFixture rig({.hosts = 16});
    const std::string path = file_of_size(rig.directory() + "/hosts", (64 << 20) + 1);
    CHECK(contains(rig.ends_with(1, {"warm", "-f", path}), "larger than the limit of 64 MiB"));
    write_file(path, "h1\n" + std::string((1 << 20) + 1, ' '));
    CHECK(contains(rig.ends_with(1, {"warm", "-f", path}), "hosts:2: the line is longer than the limit of 1 MiB"));
    CHECK(rig.agent_pid() == 0);
}

TEST_CASE("a node-name-map and a snapshot past their limits are refused, and the agent works without them")
{
    WarmFixture rig({.hosts = 16});
    rig.set("node_name_map = '" + file_of_size(rig.directory() + "/map", (16 << 20) + 1) + "'\nsnapshot = '" +
            file_of_size(rig.directory() + "/snapshot", (1 << 30) + 1) + "'\n");
    const Process& agent = rig.start_agent();
    rig.ends_with(0, {"warm", "h3"});
    CHECK(contains(agent.errors(), "map: it is larger than the limit of 16 MiB"));
    CHECK(contains(agent.errors(), "snapshot is larger than the limit of 1024 MiB; it is set aside"));
}

} // namespace sacache::test
