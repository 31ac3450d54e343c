// The agent as the kernel's listener on RDMA netlink.
#include "base/fd.hpp"
#include "integration/rdma_cm/rdma_cm_fixture.hpp"
#include "support/ls_requests.hpp"
#include "support/skip.hpp"

#include <sys/socket.h>

namespace sacache::test {
namespace {

struct NetlinkFixture : RdmaCmFixture<ByNetlink> {
    nlohmann::json listener() const
    {
        return nlohmann::json::parse(sacache({"status", "--json"}).out).at("agent").at("netlink");
    }

    // Insists on each route.
    void take_routes(int count)
    {
        for (int i = 0; i < count; ++i)
            REQUIRE(program->next() == expected);
    }

    const CmRoute expected = bare.resolve(ip(1), ephemeral_port);
};

// Well below the kernel's timeout, so the kernel did not wait for that.
constexpr Duration at_once = 100ms;

} // namespace

TEST_CASE_FIXTURE(NetlinkFixture, "the agent listens only while the config says so, and fixed ports follow its rules")
{
    start();
    CHECK(cost_of(*program, 1, 32'766, 2, expected) == 2);
    CHECK(cost_of(*program, 1, 32'766, 2, expected) == 2);
    CHECK(route(1, 32'767).took < at_once);
    CHECK(cost_of(*program, 1, 32'768, 1, expected) == 1);
    CHECK(cost_of(*program, 1, 32'768, 1, expected) == 0);
    const auto counted = port_status().at("origins").at("kernel");
    CHECK(counted == nlohmann::json{{"hits", 1}, {"misses", 1}, {"merged", 0}, {"passed", 5}});
    CHECK(listener().at("answered") == 2);
    CHECK(contains(sacache({"status"}).out, "live: 2 answered, 5 declined"));
    CHECK(contains(sacache({"metrics"}).out, "sacache_netlink_requests_total{result=\"declined\"} 5"));

    configure("netlink = true\n[[rule]]\nservice_id = 0x1068000\nmode = \"off\"\n"
              "[[rule]]\norigin = \"kernel\"\nmode = \"cached\"\n");
    REQUIRE(sacache({"reload"}).status == 0);
    CHECK(cost_of(*program, 1, 32'768, 1, expected) == 1);
    route(1, 32'767);
    CHECK(cost_of(*program, 1, 32'767, 1, expected) == 0);

    configure("");
    REQUIRE(sacache({"reload"}).status == 0);
    CHECK(listener().at("state") == "off");
    CHECK(cost_of(*program, 1, 32'768, 1, expected) == 1);
    CHECK(route().took < at_once);
}

TEST_CASE_FIXTURE(NetlinkFixture, "a stopped agent delays a route by at most 250 ms, and a dead one not at all")
{
    Process& agent = start();
    agent.signal(SIGSTOP);
    const unsigned queries = path_queries_during([&] {
        // Long enough for the agent to see that it has stood still.
        for (int i = 0; i < 7; ++i) {
            const CmRoute late = route();
            CHECK(late == expected);
            CHECK(late.took <= 250ms);
        }
        agent.signal(SIGCONT);
        REQUIRE(eventually([&] { return listener().at("declined") == 7; }));
    });
    CHECK(queries == 7);

    make_cached();
    agent.kill();
    const CmRoute direct = route();
    CHECK(direct == expected);
    CHECK(direct.took < at_once);
}

TEST_CASE_FIXTURE(NetlinkFixture, "while the SA is slower than the kernel's timeout, misses are not asked twice")
{
    // With QoS and no policy to read, each port is another question.
    restart_sm("qos-ulps\ndefault : 0\nend-qos-ulps\n");
    find_peers();
    start();
    const auto resolve_slowly = [&](int port) {
        signal_sm(SIGSTOP);
        const unsigned before = sent_by().path_queries;
        program->begin(ip(1), port);
        // The agent's query, and then the kernel's own.
        (void)eventually([&] { return sent_by().path_queries >= before + 2; }, 300ms);
        signal_sm(SIGCONT);
        CHECK(program->next() == expected);
    };
    // The first, and a trial after each of the pauses of 1 and 2 s.
    const unsigned queries = path_queries_during([&] {
        for (int i = 0; i < 12; ++i)
            resolve_slowly(ephemeral_port + i);
    });
    CHECK(queries > 12);
    CHECK(queries <= 12 + 3);
    CHECK(port_status().at("netlink").at("asked_twice") == queries - 12);

    // The late answer was not for nothing, and a quick SA gets the misses again.
    CHECK(cost_of(*program, 1, ephemeral_port, 1, expected) == 0);
    make_cached(2);
}

TEST_CASE_FIXTURE(NetlinkFixture, "routes that the SA refuses fail as without sacache, and are not all asked twice")
{
    mark_changed();
    shell("ip neighbour add 10.1.0.99 dev ib0 nud permanent "
          "lladdr 00:00:00:48:fe:80:00:00:00:00:00:00:00:02:c9:03:00:00:0f:01");
    const CmRoute refused = bare.resolve("10.1.0.99", ephemeral_port);
    REQUIRE(refused.error != 0);
    start();
    CHECK(path_queries_during([&] {
              for (int i = 0; i < 20; ++i)
                  CHECK(program->resolve("10.1.0.99", ephemeral_port + i) == refused);
          }) <= 20 + 2);
}

TEST_CASE_FIXTURE(NetlinkFixture, "a burst shares one query, and one that overflows the socket loses no route")
{
    Process& agent = start();
    CHECK(path_queries_during([&] {
              program->begin(ip(1), ephemeral_port, 100);
              take_routes(100);
          }) <= 3);

    agent.signal(SIGSTOP);
    constexpr int burst = 1'500;
    program->begin(ip(1), ephemeral_port, burst);
    take_routes(burst);
    agent.signal(SIGCONT);
    CHECK(eventually([&] { return listener().at("overflows") > 0; }));
    make_cached();
}

TEST_CASE_FIXTURE(NetlinkFixture, "a request that is not the kernel's is ignored, and IP_RESOLVE is declined")
{
    start();
    const Fd other(socket(AF_NETLINK, SOCK_RAW, NETLINK_RDMA));
    const sockaddr_nl listeners{.nl_family = AF_NETLINK, .nl_groups = 1 << (RDMA_NL_GROUP_LS - 1)};
    const Bytes request = rdma_cm_ls_request(gid(0), gid(1), 0x106'0000 + ephemeral_port);
    CHECK(path_queries_during([&] {
              sendto(other.get(), request.data(), request.size(), 0, reinterpret_cast<const sockaddr*>(&listeners),
                     sizeof listeners);
              CHECK(eventually([&] { return listener().at("ignored") == 1; }));
          }) == 0);
    CHECK(listener().at("answered") == 0);
    CHECK(listener().at("declined") == 0);

    // For a peer behind a gateway, the kernel asks the listeners for the GID.
    mark_changed();
    shell("ip route add 10.9.0.0/24 via " + ip(1));
    program->begin("10.9.0.1", ephemeral_port);
    CHECK(eventually([&] { return listener().at("declined") > 0; }));
}

TEST_CASE_FIXTURE(NetlinkFixture, "the two capabilities of the unit are enough, and a missing one is named")
{
    configure(ByNetlink::config);
    const auto agent_with = [&](const std::string& capabilities) {
        Process agent(plain({"setpriv", "--bounding-set=-all," + capabilities, sacache_program(), "agent"}));
        REQUIRE(eventually([&] { return contains(agent.errors(), "kernel's") && sacache({"status"}).status == 0; }));
        return agent;
    };
    {
        const Process agent = agent_with("+chown");
        CHECK(contains(agent.errors(), "lacks CAP_NET_ADMIN"));
        CHECK(contains(sacache({"status"}).out, "lacks CAP_NET_ADMIN"));
        CHECK(bare.resolve(ip(1), ephemeral_port).took < at_once);
    }
    const Process agent = agent_with("+chown,+net_admin");
    bare.resolve(ip(1), ephemeral_port);
    CHECK(cost_of(bare, 1, ephemeral_port, 1, expected) == 0);
}

TEST_CASE_FIXTURE(NetlinkFixture, "an agent that a program started does not listen, and says why")
{
    configure(ByNetlink::config);
    Client client(cached());
    REQUIRE(client.ask(path_by_gid(gid(0), gid(1))).ok());
    REQUIRE(eventually([&] { return sacache({"status"}).status == 0; }));
    CHECK(contains(listener().at("error").get<std::string>(), "only the system agent"));
}

TEST_CASE_FIXTURE(NetlinkFixture, "status warns if ibacm listens too, and says what its socket loses")
{
    skip_without({"ibacm"});
    start();
    CHECK_FALSE(contains(sacache({"status"}).out, "ibacm"));
    write_file(directory() + "/options", "log_file stderr\nlock_file " + directory() + "/lock\nprovider_lib_path " +
                                             staged_libdir() + "/ibacm\nprovider sacache default\n");
    const Process ibacm(plain({"ibacm", "-P", "-O", directory() + "/options"}));
    REQUIRE(eventually([&] { return listener().at("other_listeners") == 1; }));
    CHECK(contains(sacache({"status"}).out, "probably ibacm"));

    // A program that starts now asks ibacm's socket.
    CHECK(RouteClient(plain()).resolve(ip(1), ephemeral_port).dlid == expected.dlid);
    CHECK(contains(sacache({"status"}).out, "no ServiceID or type of service"));
}

TEST_CASE("the demo's part for RDMA CM runs to its end")
{
    const Outcome demo = run({{build_path("tests/integration/demo/cluster-demo")}});
    CHECK_MESSAGE(demo.status == 0, demo.err);
    CHECK_MESSAGE(contains(demo.out, "1 query"), demo.out);
}

} // namespace sacache::test
