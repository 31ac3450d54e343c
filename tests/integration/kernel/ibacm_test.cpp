// Stock ibacm with the provider, for what needs an adapter: the kernel's requests, IPoIB and port events.
#include "integration/ibacm/callers.hpp"
#include "integration/ibacm/daemon.hpp"
#include "integration/kernel/neighbours.hpp"
#include "support/qemu/route_client.hpp"

#include <doctest/doctest.h>
#include <set>

namespace sacache::test {
namespace {

struct IbacmGuest : GuestFabric {
    explicit IbacmGuest(GuestOptions options = {}) : GuestFabric(std::move(options))
    {
        REQUIRE(eventually([&] { return RouteClient(plain()).resolve(ip(1), 1).error == 0; }));
        configure(quiet);
    }

    Ibacm& start_ibacm(const IbacmOptions& options = {}) { return ibacm.emplace(plain(), device(0), 3, options); }

    void reconfigure(const std::string& rules) const
    {
        configure(quiet + rules);
        REQUIRE(sacache({"reload"}).status == 0);
    }

    std::optional<Ibacm> ibacm;
};

} // namespace

TEST_CASE_FIXTURE(IbacmGuest,
                  "the kernel's requests through ibacm follow the rules of their origin, under the preload too")
{
    // librdmacm looks for ibacm's socket only once, so this program goes on asking the kernel.
    RouteClient program(unprivileged(plain()));
    const CmRoute expected = program.resolve(ip(1), 5000);
    const auto cost = [&] { return path_queries_during([&] { CHECK(program.resolve(ip(1), 5000) == expected); }); };
    start_ibacm({.environment = {{"SACACHE_DIR", "/dev/null/run"}}});
    CHECK(cost() + cost() == 2);
    CHECK(AcmClient().counters()[ACM_CNTR_ROUTE_QUERY] == 2);

    start_agent();
    start_ibacm({.environment = {{"LD_PRELOAD", sacache_preload()}}});
    CHECK(cost() + cost() == 2);

    reconfigure("[[rule]]\norigin = \"kernel\"\nmode = \"cached\"\n");
    cost();
    CHECK(cost() == 0);

    reconfigure("[[rule]]\norigin = \"kernel\"\nmode = \"off\"\n");
    CHECK(cost() + cost() == 2);
    const auto counted = port_status().at("origins").at("kernel");
    CHECK(counted.at("hits") >= 1);
    CHECK(counted.at("misses") >= 2);
    CHECK(counted.at("passed") == 2);
}

TEST_CASE("ibacm's socket loses the ServiceID, and with it QoS and the storage rules")
{
    IbacmGuest rig({.qos_policy = "qos-ulps\ndefault : 0\nany, service-id 0x1061144 : 3\nend-qos-ulps\n"});
    REQUIRE(RouteClient(rig.plain()).resolve(rig.ip(1), 4420).sl == 3);
    rig.start_agent();
    rig.start_ibacm();
    RouteClient program(rig.plain());
    CHECK(program.resolve(rig.ip(1), 4420).sl == 0);
    CHECK(rig.path_queries_during([&] { program.resolve(rig.ip(1), 4420); }) == 0);
}

TEST_CASE_FIXTURE(IbacmGuest,
                  "the provider maps an IP address by the neighbour table first, and else has the kernel ask")
{
    forget_neighbours();
    ip_batch(neighbour_at("10.1.0.11", 2));
    write_file("/proc/sys/net/ipv4/neigh/ib0/retrans_time_ms", "100");
    start_agent();
    start_ibacm();
    AcmClient client;
    const auto lid_of = [&](const std::string& address, const std::string& source = ip(0)) {
        return be16toh(client.ask(by_address(source, address)).path.dlid);
    };
    CHECK(lid_of("10.1.0.11") == lid(2));

    // The hosts file has this one.
    CHECK(lid_of(ip(1)) == lid(1));
    ip_batch(neighbour_at(ip(1), 2));
    CHECK(eventually([&] { return lid_of(ip(1)) == lid(2); }));
    ip_batch("neighbour del " + ip(1) + " dev ib0");
    CHECK(eventually([&] { return lid_of(ip(1)) == lid(1); }));
    CHECK(client.counters()[ACM_CNTR_ADDR_QUERY] == 0);

    shell("fabric on 2 ip address replace 10.1.0.77/24 dev ib2");
    CHECK(lid_of("10.1.0.77") == lid(2));
    CHECK(lid_of(ipv6(1), ipv6(0)) == lid(1));
    // With no source, ibacm chooses one and the response names it.
    CHECK(contains(ibacm->acme({"-f", "i", "-d", "10.1.0.77"}).out, "Source: " + ip(0) + "\n"));

    for (const char* silent_or_elsewhere : {"10.1.0.78", "10.1.0.78", "10.2.0.1"})
        CHECK(client.ask(by_address(ip(0), silent_or_elsewhere)).status == ACM_STATUS_ENODATA);
    CHECK(client.counters()[ACM_CNTR_ADDR_QUERY] >= 3);
    forget_neighbours();
}

TEST_CASE_FIXTURE(IbacmGuest, "requests that are pending when their port closes get one response each")
{
    start_agent();
    for (const Environment& environment : {Environment{{"SACACHE_DIR", "/dev/null/run"}}, Environment{}}) {
        INFO("with an agent: ", environment.empty());
        start_ibacm({.environment = environment});
        AcmClient client;
        REQUIRE(client.ask(by_gid(gid(1))).status == 0);

        signal_sm(SIGSTOP);
        std::set<uint64_t> pending;
        for (int i = 0; i < 8; ++i)
            pending.insert(client.send(by_gid(gid(i % 3), ACM_FLAGS_QUERY_SA)));
        REQUIRE(eventually([&] { return client.counters()[ACM_CNTR_ROUTE_QUERY] >= 8; }));
        unplug(0);
        while (!pending.empty()) {
            const AcmReply reply = client.receive().value_or(AcmReply{-1});
            REQUIRE(reply.status == ACM_STATUS_ENOTCONN);
            REQUIRE(pending.erase(reply.tid) == 1);
        }

        signal_sm(SIGCONT);
        plug(0);
        CHECK(eventually([&] { return be16toh(client.ask(by_gid(gid(2), ACM_FLAGS_QUERY_SA)).path.dlid) == lid(2); }));
        // A second response to anything would come before this one.
        CHECK_NOTHROW(client.counters());
    }
}

} // namespace sacache::test
