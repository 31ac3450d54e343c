#include "integration/ibacm/ibacm_fixture.hpp"

#include <set>

namespace sacache::test {
namespace {

const std::string short_timeout = "timeout 150\nretries 1\nsa_depth 8\n";

// A second response to anything would come before that to the request for the counters.
void check_nothing_more(AcmClient& client)
{
    CHECK_NOTHROW(client.counters());
}

TEST_CASE("the provider starts an agent if there is none")
{
    if (!isolated())
        return;
    IbacmFixture site;
    site.start_ibacm();
    AcmClient client;
    CHECK(site.cost_of(client, by_gid(Fabric::gid(1)), 1) == 1);
    CHECK(site.cost_of(client, by_gid(Fabric::gid(1)), 1) == 0);
    CHECK(site.host.agent_pid() != 0);
}

TEST_CASE("where no agent can be had, or with SACACHE_MODE=off, the provider asks the SA each time")
{
    if (!isolated())
        return;
    IbacmFixture site;
    for (const IbacmOptions& options : {IbacmOptions{.environment = unreachable_agent},
                                        {.preload = sacache_preload(), .environment = unreachable_agent},
                                        {.environment = {{"SACACHE_MODE", "off"}}}}) {
        site.start_ibacm(options);
        AcmClient client;
        for (const AcmRequest& request : {by_gid(Fabric::gid(1)), by_gid(Fabric::gid(1)), by_address("h0", "h1"),
                                          by_lid(site.fabric.lid(1)), by_gid(Fabric::gid(1), ACM_FLAGS_QUERY_SA)})
            CHECK(site.cost_of(client, request, 1) == 1);
        CHECK(site.host.agent_pid() == 0);
    }
}

TEST_CASE("unknown destinations and malformed requests each get one response, with ibacm's status")
{
    if (!isolated())
        return;
    IbacmFixture site;
    AcmRequest two_destinations = by_address("h0", "h1");
    two_destinations.push_back(two_destinations.back());
    AcmRequest odd_type = by_address("h0", "h1");
    odd_type[1].type = 9;
    const std::vector<std::pair<AcmRequest, int>> cases = {
        {by_gid(Fabric::gid(999)), ACM_STATUS_ENODATA},
        {by_gid(Fabric::gid(999), ACM_FLAGS_QUERY_SA), ACM_STATUS_ENODATA},
        {by_lid(999), ACM_STATUS_ENODATA},
        {by_address("h0", "nobody"), ACM_STATUS_ENODATA},
        {by_address("h0", std::string(ACM_MAX_ADDRESS, 'x')), ACM_STATUS_ENODATA},
        {by_address(ip_of(0), "10.9.9.9"), ACM_STATUS_ENODATA},
        {by_address(ip_of(0), "fd00::9"), ACM_STATUS_ENODATA},
        {by_address("h0", ""), ACM_STATUS_EDESTADDR},
        {by_lid(0), ACM_STATUS_EDESTADDR},
        {by_lid(0, ACM_FLAGS_QUERY_SA), ACM_STATUS_EDESTADDR},
        {by_address("nobody", "h1"), ACM_STATUS_ESRCADDR},
        {two_destinations, ACM_STATUS_EDESTADDR},
        {odd_type, ACM_STATUS_EDESTTYPE}};

    for (const Environment& environment : {unreachable_agent, Environment{}}) {
        if (environment.empty())
            site.host.start_agent();
        site.start_ibacm({.environment = environment});
        AcmClient client;
        for (size_t i = 0; i < cases.size(); ++i) {
            INFO("case ", i, ", with an agent: ", environment.empty());
            CHECK(client.ask(cases[i].first).text() == failure(cases[i].second));
        }
        CHECK(client.ask(by_gid(Fabric::gid(1))).text() == site.sa_path(1));
        check_nothing_more(client);
    }
}

TEST_CASE("a silent SA gives one timeout, with an agent and without, and a late answer gives nothing")
{
    if (!isolated())
        return;
    IbacmFixture site;
    for (const Environment& environment : {unreachable_agent, Environment{}}) {
        if (environment.empty())
            site.host.start_agent();
        site.start_ibacm({.options = short_timeout, .environment = environment});
        AcmClient client;
        site.fabric.sm().signal(SIGSTOP);
        const auto asked = Clock::now();
        CHECK(client.ask(by_gid(Fabric::gid(1))).text() == failure(ACM_STATUS_ETIMEDOUT));
        CHECK(Clock::now() - asked >= 295ms);
        site.fabric.sm().signal(SIGCONT);
        const std::string expected = site.sa_path(2);
        CHECK(eventually([&] { return client.ask(by_gid(Fabric::gid(2))).text() == expected; }));
        check_nothing_more(client);
    }
}

TEST_CASE("hits are answered while misses wait, and identical misses cost one query")
{
    if (!isolated())
        return;
    IbacmFixture site;
    site.start();
    AcmClient quick;
    const std::string cached = quick.ask(by_gid(Fabric::gid(1))).text();
    const std::string awaited = site.sa_path(2);

    site.traffic.reset();
    site.fabric.sm().signal(SIGSTOP);
    std::vector<AcmClient> waiting(20);
    for (AcmClient& client : waiting)
        client.send(by_gid(Fabric::gid(2)));
    CHECK(quick.ask(by_gid(Fabric::gid(1))).text() == cached);
    CHECK_FALSE(waiting[0].receive(0ms));
    // One that leaves meanwhile harms nobody.
    waiting.pop_back();
    quick.counters();

    site.fabric.sm().signal(SIGCONT);
    for (AcmClient& client : waiting) {
        CHECK(client.receive().value_or(AcmReply{-1}).text() == awaited);
        check_nothing_more(client);
    }
    CHECK(site.traffic.path_queries() == 1);
}

TEST_CASE("a request is answered although the agent dies or stands still meanwhile")
{
    if (!isolated())
        return;
    for (const bool dies : {true, false}) {
        INFO("dies: ", dies);
        IbacmFixture site;
        site.start();
        AcmClient client;
        REQUIRE(site.cost_of(client, by_gid(Fabric::gid(1)), 1) == 1);
        site.agent->signal(SIGSTOP);
        client.send(by_gid(Fabric::gid(2)));
        if (dies)
            site.host.kill_agent();
        CHECK(client.receive().value_or(AcmReply{-1}).text() == site.sa_path(2));
        if (!dies)
            site.agent->signal(SIGCONT);

        CHECK(eventually([&] { return site.cost_of(client, by_gid(Fabric::gid(3)), 3) == 0; }));
        check_nothing_more(client);
    }
}

} // namespace
} // namespace sacache::test
