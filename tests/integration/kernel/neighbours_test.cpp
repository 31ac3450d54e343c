// `watch_neighbours`, on IPoIB's entries in the kernel's neighbour table.
#include "integration/kernel/neighbours.hpp"

#include <doctest/doctest.h>

namespace sacache::test {
namespace {

const std::string watching = quiet + "watch_neighbours = true\n";

struct NeighbourFixture : GuestFabric {
    NeighbourFixture() { forget_neighbours(); }
    ~NeighbourFixture() { forget_neighbours(); }
    NeighbourFixture(const NeighbourFixture&) = delete;
    NeighbourFixture& operator=(const NeighbourFixture&) = delete;

    Process& start(const std::string& config)
    {
        configure(config);
        Process& agent = start_agent();
        program.emplace(cached());
        REQUIRE(cost(1) + cost(2) == 2);
        return agent;
    }

    unsigned cost(int host)
    {
        return path_queries_during([&] { REQUIRE(program->ask(path_by_gid(gid(0), gid(host))).ok()); });
    }

    // The other peer's is still a hit.
    void check_drops_path_to(int host)
    {
        CHECK(eventually([&] { return cost(host) == 1; }, 5s));
        CHECK(cost(1) + cost(2) == 0);
    }

    int count(const char* name) const { return port_status().at("neighbours").at(name); }

    std::optional<Client> program;
};

} // namespace

TEST_CASE_FIXTURE(NeighbourFixture, "warm takes the IP addresses of IPoIB neighbours")
{
    ip_batch(neighbour_at("10.1.0.11", 1) + neighbour_at("fd00:1::12", 2, "stale"));
    configure(quiet);
    start_agent();
    CHECK(sacache({"warm", "10.1.0.11", "fd00:1::12"}).status == 0);
    CHECK(contains(sacache({"warm", "10.1.0.13"}).err, "no IPoIB neighbour"));
    program.emplace(cached());
    CHECK(cost(1) + cost(2) == 0);
}

TEST_CASE_FIXTURE(NeighbourFixture, "a neighbour that fails, is deleted or changes its address has its paths dropped")
{
    // These two are there before the agent.
    ip_batch(neighbour_at("10.1.0.11", 1) + neighbour_at("fd00:1::12", 2));
    start(watching);
    ip_batch(neighbour_at("10.1.0.13", 1, "stale") + neighbour_at("10.1.0.14", 2) + neighbour_at("10.1.0.15", 1));
    REQUIRE(eventually([&] { return count("entries") == 5; }));
    CHECK(cost(1) + cost(2) == 0);
    CHECK(port_status().at("signals").at("neighbours") == "live");

    ip_batch("neighbour del 10.1.0.11 dev ib0");
    check_drops_path_to(1);
    ip_batch("neighbour del fd00:1::12 dev ib0");
    check_drops_path_to(2);
    // The address passes to another port.
    ip_batch(neighbour_at("10.1.0.14", 1));
    check_drops_path_to(2);
    // The peer has restarted, with a new queue pair.
    ip_batch(neighbour_at("10.1.0.15", 1, "permanent", 0x49));
    check_drops_path_to(1);
    // The kernel's probes go unanswered. IPoIB asks the SA in order to send them, so that is waited for first.
    write_file("/proc/sys/net/ipv4/neigh/ib0/retrans_time_ms", "100");
    ip_batch(neighbour_at("10.1.0.13", 1, "probe"));
    CHECK(eventually([&] { return count("losses") == 5; }));
    check_drops_path_to(1);
}

TEST_CASE_FIXTURE(NeighbourFixture, "neighbours are watched once the config says so, also when events are lost")
{
    ip_batch(neighbour_at("10.1.0.11", 1) + neighbour_at("10.1.0.12", 2) + neighbour_at("10.1.0.13", 1));
    Process& agent = start(quiet);
    ip_batch("neighbour del 10.1.0.11 dev ib0");
    CHECK_FALSE(port_status().contains("neighbours"));
    CHECK(cost(1) + cost(2) == 0);

    configure(watching);
    REQUIRE(sacache({"reload"}).status == 0);
    // No event takes less than 512 bytes of the socket's buffer. Those of another link type drop nothing.
    const int events = std::stoi(read_file("/proc/sys/net/core/rmem_default")) / 512 + 100;
    std::string storm = "link add eth9 type dummy\n";
    for (int i = 0; i < events; ++i)
        storm += "neighbour replace 10.8.0.1 dev eth9 lladdr 02:00:00:00:00:0" + std::to_string(i % 2) + "\n";
    agent.signal(SIGSTOP);
    shell("modprobe dummy numdummies=0");
    ip_batch(storm + "neighbour del 10.1.0.12 dev ib0\nlink del eth9");
    agent.signal(SIGCONT);

    check_drops_path_to(2);
    const auto counts = port_status().at("neighbours");
    CHECK(counts.at("events") < events);
    CHECK(counts.at("entries") == 1);
    CHECK(counts.at("losses") == 1);
}

} // namespace sacache::test
