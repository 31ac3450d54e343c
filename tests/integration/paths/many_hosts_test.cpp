// More hosts, processes and ports than ibsim can hold.
#include "support/fake/fake_fabric.hpp"
#include "support/fake/job.hpp"

#include <doctest/doctest.h>

namespace sacache::test {
namespace {

void warm(const Rig& rig)
{
    const auto outcome = rig.sacache({"warm"});
    REQUIRE_MESSAGE(outcome.status == 0, outcome.err);
}

} // namespace

TEST_CASE("a warmed job of 256 processes and 2048 peers costs the SA one path query")
{
    FakeFabric rig;
    const auto expected = Job(rig.plain(), {}).run();
    rig.gate().take_traffic();
    warm(rig);
    CHECK(Job(rig.cached(), {.ranks = 256, .yielding = true}).run() == expected);
    CHECK(rig.gate().traffic().paths() == 1);
}

TEST_CASE("a job of 256 processes and 2048 peers that finds no agent costs the SA at most 100 path queries")
{
    FakeFabric rig;
    const auto expected = Job(rig.plain(), {}).run();
    rig.gate().take_traffic();
    CHECK(Job(rig.cached(), {.ranks = 256, .yielding = true}).run() == expected);
    CHECK(rig.gate().traffic().paths() <= 100);
}

TEST_CASE("one query warms 48000 destinations, by GID and by LID")
{
    FakeFabric rig({.hosts = 48'000});
    warm(rig);
    for (const auto* by : {"gid", "lid"})
        Job(rig.cached(), {.peers = 48'000, .by = by}).run();
    CHECK(rig.gate().traffic().paths() == 1);
}

TEST_CASE("two ports have a cache each, and one serves on when the other is removed")
{
    FakeFabric rig({.ports = 2});
    std::map<std::string, std::string> expected;
    const auto pass = [&](const Command& command, const std::string& device) {
        return Job(command, {.ranks = 2, .peers = 20, .device = device}).run();
    };
    for (const auto* device : {"fake0", "fake1"})
        expected[device] = pass(rig.plain(), device);
    REQUIRE(expected["fake0"] != expected["fake1"]);

    rig.start_agent();
    rig.gate().take_traffic();
    for (int round = 0; round < 2; ++round)
        for (const auto& [device, digest] : expected)
            CHECK(pass(rig.cached(), device) == digest);
    CHECK(rig.gate().take_traffic().paths() == 40);

    rig.remove_device();
    CHECK(pass(rig.cached(), "fake1") == expected["fake1"]);
    CHECK(rig.gate().traffic().paths() == 0);
}

} // namespace sacache::test
