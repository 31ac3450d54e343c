// What makes a hit fast, as facts that do not depend on the machine's speed.
#include "bench/meter.hpp"
#include "support/fake/fake_fabric.hpp"
#include "support/fake/opensm_fabric.hpp"

#include <doctest/doctest.h>
#include <sstream>

namespace sacache::test {
namespace {

constexpr int peers = 2000;

void check_hits_are_free(FakeFabric& rig)
{
    Meter meter(rig.cached());
    meter("pass", peers);
    rig.gate().take_traffic();
    CHECK(meter("allocations", peers) == 0);
    CHECK(meter.passes_without_system_call(peers));
    CHECK(rig.gate().traffic().paths() == 0);
}

} // namespace

TEST_CASE("a hit on an exact answer makes no system call and no allocation")
{
    FakeFabric rig;
    rig.configure("audit_interval = \"1h\"\nwarm_after = \"never\"\n");
    rig.start_agent();
    check_hits_are_free(rig);
}

TEST_CASE("a hit on a replica makes no system call and no allocation")
{
    FakeFabric rig;
    REQUIRE(rig.sacache({"warm"}).status == 0);
    check_hits_are_free(rig);
}

TEST_CASE("a hit makes no system call and no allocation although each query has a new ServiceID")
{
    constexpr int hosts = 40;
    OpenSmFabric rig({.hosts = hosts});
    REQUIRE(rig.sacache({"warm"}).status == 0);
    Meter meter(rig.cached());
    meter("services", 1);
    meter("pass", hosts);
    rig.gate().take_traffic();
    CHECK(meter("allocations", hosts) == 0);
    CHECK(meter.passes_without_system_call(hosts));
    CHECK(rig.gate().traffic().paths() == 0);
}

TEST_CASE("a hit makes no system call and no allocation even while it is traced")
{
    FakeFabric rig;
    REQUIRE(rig.sacache({"warm"}).status == 0);
    Process trace(rig.plain({sacache_program(), "trace", "--verdict", "hit"}));
    REQUIRE(eventually([&] { return contains(trace.errors(), "tracing"); }));
    check_hits_are_free(rig);
    trace.read_until(" hit ");
}

TEST_CASE("the meter notices the system calls and allocations of a miss")
{
    FakeFabric rig;
    rig.start_agent();
    Meter meter(rig.cached().with("SACACHE_MODE", "refresh"));
    CHECK(meter("allocations", 10) > 0);
    meter.begin("sealed", 10);
    CHECK(meter.process().wait() == 128 + SIGSYS);
}

TEST_CASE("a client cannot write to what it shares with other clients")
{
    FakeFabric rig;
    REQUIRE(rig.sacache({"warm"}).status == 0);
    Meter meter(rig.cached());
    meter("pass", peers);
    std::istringstream mappings(read_file("/proc/" + std::to_string(meter.process().pid()) + "/maps"));
    int shared = 0;
    for (std::string line; std::getline(mappings, line);) {
        CAPTURE(line);
        shared += contains(line, rig.run_directory());
        // The memfd holds this client's own counters.
        CHECK((!contains(line, " rw-s ") || contains(line, "/memfd:")));
    }
    CHECK(shared > 0);
}

} // namespace sacache::test
