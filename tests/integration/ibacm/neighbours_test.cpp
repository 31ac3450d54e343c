// The kernel's own neighbour table and events, on a veth pair whose addresses programs/ipoib_addresses.c widens.
#include "integration/ibacm/ibacm_fixture.hpp"

namespace sacache::test {
namespace {

const std::string watching = no_background_queries + "watch_neighbours = true\n";

std::string address_widener()
{
    return build_path("tests/integration/ibacm/libipoib-addresses.so");
}

Outcome try_ip(const std::string& lines, const Arguments& options = {})
{
    Arguments arguments = {"env", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", "ip"};
    arguments.insert(arguments.end(), options.begin(), options.end());
    arguments.insert(arguments.end(), {"-batch", "-"});
    Process process({arguments});
    process.write_line(lines);
    return process.finish();
}

void ip(const std::string& lines, const Arguments& options = {})
{
    succeeds(try_ip(lines, options));
}

// The Ethernet address that stands for the host's IPoIB address.
std::string mac_of(int host, int queue_pair = 0x48)
{
    char text[32];
    std::snprintf(text, sizeof text, "06:00:%02x:00:00:%02x", queue_pair, unsigned(FatTree::port_guid(host) & 0xff));
    return text;
}

void set_neighbour(const std::string& address, const std::string& mac)
{
    ip("neigh replace " + address + " dev ib0 lladdr " + mac + " nud permanent");
}

// Makes ib0, with host 0's address. At its other end host 7 answers for 10.1.9.7 and fd00::7. It reports a skip.
bool has_ipoib_network()
{
    if (!isolated())
        return false;
    if (const Outcome made = try_ip("netns add far\nlink add ib0 type veth peer name ib1 netns far"); made.status) {
        skip("cannot make a veth pair: " + made.err);
        return false;
    }
    ip("addr add " + ip_of(0) + "/16 dev ib0\naddr add fd00::1/64 dev ib0 nodad\nlink set ib0 up");
    ip("link set ib1 address " + mac_of(7) + " up\naddr add 10.1.9.7/16 dev ib1\naddr add fd00::7/64 dev ib1 nodad",
       {"-netns", "far"});
    write_file("/proc/sys/net/ipv4/neigh/ib0/retrans_time_ms", "200");
    return true;
}

struct WatchedFixture : IbacmFixture {
    explicit WatchedFixture(const std::string& config) : IbacmFixture({}, config)
    {
        agent = &host.start_agent({{"LD_PRELOAD", host.cached({}, address_widener()).environment.at("LD_PRELOAD")}});
        cache_all();
    }

    void cache_all()
    {
        for (int destination = 1; destination <= 5; ++destination)
            REQUIRE(program.ask(path_to(destination)).has_record());
    }

    std::string cached_hosts() const
    {
        const std::string paths = succeeds(host.sacache({"paths", "--json"}));
        std::string hosts;
        for (int destination = 1; destination <= 5; ++destination)
            if (contains(paths, '"' + gid_text(Fabric::gid(destination)) + '"'))
                hosts += std::to_string(destination);
        return hosts;
    }

    // The others are still hits.
    void check_drops(int destination)
    {
        std::string rest = "12345";
        rest.erase(destination - 1, 1);
        CHECK_MESSAGE(eventually([&] { return cached_hosts() == rest; }), cached_hosts());
        CHECK(path_queries_during([&] { cache_all(); }) == 1);
    }

    int count(const char* name) const { return port_status().at("neighbours").at(name); }

    Client program = host.cached_client();
};

TEST_CASE("a neighbour that fails, is deleted or changes its address has its paths dropped, and no other")
{
    if (!has_ipoib_network())
        return;
    // These two are there before the agent.
    set_neighbour(ip_of(1), mac_of(1));
    set_neighbour("fd00::2", mac_of(2));
    WatchedFixture site(watching);
    for (const int host : {3, 4, 5})
        set_neighbour(ip_of(host), mac_of(host));
    ip("neigh replace " + ip_of(3) + " dev ib0 lladdr " + mac_of(3) + " nud stale");
    set_neighbour("10.1.8.1", "02:00:00:00:00:03");
    ip("neigh del 10.1.8.1 dev ib0");
    set_neighbour("10.1.8.2", mac_of(9));
    REQUIRE(eventually([&] { return site.count("entries") == 6; }));
    CHECK(site.count("losses") == 0);
    CHECK(site.cached_hosts() == "12345");
    CHECK(site.port_status().at("signals").at("neighbours") == "live");

    ip("neigh del " + ip_of(1) + " dev ib0");
    site.check_drops(1);
    ip("neigh del fd00::2 dev ib0");
    site.check_drops(2);
    // The kernel's probes go unanswered.
    ip("neigh change " + ip_of(3) + " dev ib0 lladdr " + mac_of(3) + " nud probe");
    site.check_drops(3);
    // The address passes to another port.
    set_neighbour(ip_of(4), mac_of(1));
    site.check_drops(4);
    // The peer has restarted, with a new queue pair.
    set_neighbour(ip_of(5), mac_of(5, 0x49));
    site.check_drops(5);
    CHECK(site.count("losses") == 5);
}

TEST_CASE("neighbours are not watched until the configuration says so")
{
    if (!has_ipoib_network())
        return;
    set_neighbour(ip_of(1), mac_of(1));
    set_neighbour(ip_of(2), mac_of(2));
    WatchedFixture site(no_background_queries);
    ip("neigh del " + ip_of(1) + " dev ib0");
    CHECK_FALSE(site.port_status().contains("neighbours"));
    CHECK(throughout(200ms, [&] { return site.cached_hosts() == "12345"; }));

    site.host.configure(watching);
    succeeds(site.host.sacache({"reload"}));
    site.cache_all();
    ip("neigh del " + ip_of(2) + " dev ib0");
    site.check_drops(2);
}

TEST_CASE("a neighbour that goes while the agent loses events has its paths dropped too")
{
    if (!has_ipoib_network())
        return;
    set_neighbour(ip_of(1), mac_of(1));
    set_neighbour(ip_of(2), mac_of(2));
    WatchedFixture site(watching);

    // No event takes less than 256 bytes of the socket's buffer.
    const int events = std::stoi("0" + read_file("/proc/sys/net/core/rmem_default")) / 256 + 1'000;
    std::string storm;
    for (int i = 0; i < events; ++i)
        storm += "neigh replace 10.1.8.1 dev ib0 nud permanent lladdr 02:00:00:00:00:0" + std::to_string(i % 2) + "\n";
    site.agent->signal(SIGSTOP);
    ip(storm + "neigh del " + ip_of(2) + " dev ib0");
    site.agent->signal(SIGCONT);

    REQUIRE(eventually([&] { return site.count("losses") == 1; }));
    site.check_drops(2);
    CHECK(site.count("events") < events);
    CHECK(site.count("entries") == 1);
}

TEST_CASE("the provider maps an IP address by the neighbour table first, and has the kernel ask for an unknown one")
{
    if (!has_ipoib_network())
        return;
    set_neighbour("10.1.8.1", mac_of(1));
    IbacmFixture site;
    const Ibacm& ibacm = site.start({.addresses = "fd00::1 ibsim0 1 default\n", .preload = address_widener()});
    AcmClient client;
    const auto path_to = [&](const std::string& address) { return client.ask(by_address(ip_of(0), address)).text(); };
    CHECK(path_to("10.1.8.1") == site.sa_path(1));

    const std::string listed = site.sa_path(2);
    const std::string heard = site.sa_path(3);
    CHECK(path_to(ip_of(2)) == listed);
    set_neighbour(ip_of(2), mac_of(3));
    CHECK(eventually([&] { return path_to(ip_of(2)) == heard; }));
    ip("neigh del " + ip_of(2) + " dev ib0");
    CHECK(eventually([&] { return path_to(ip_of(2)) == listed; }));
    CHECK(client.counters()[ACM_CNTR_ADDR_QUERY] == 0);

    CHECK(succeeds(run(ibacm.rdma_resolve({"10.1.9.7"}))) == site.sa_path(7) + "\n");
    CHECK(client.ask(by_address("fd00::1", "fd00::7")).text() == site.sa_path(7));
    // With no source, ibacm chooses one and the response names it.
    check_mentions(succeeds(ibacm.acme({"-f", "i", "-d", "10.1.9.7"})), "Source: " + ip_of(0) + "\n");

    for (const char* silent_or_elsewhere : {"10.1.9.8", "10.1.9.8", "10.2.0.1"})
        CHECK(path_to(silent_or_elsewhere) == failure(ACM_STATUS_ENODATA));
    CHECK(client.counters()[ACM_CNTR_ADDR_QUERY] >= 3);
}

} // namespace
} // namespace sacache::test
