// ibacm's provider asks in shapes of its own, so a real publisher's tables must have those too.
#include "integration/ibacm/ibacm_fixture.hpp"
#include "integration/published/cluster.hpp"

namespace sacache::test {

TEST_CASE("stock ibacm is served from a publisher's tables, by GID, LID, name and IP address")
{
    if (!isolated())
        return;
    constexpr int hosts = 40, publisher = 1;
    PublishingCluster cluster({.hosts = hosts}, 2);
    Process publishing(cluster.publisher(publisher));
    cluster.start_agent_on(0, "audit_interval = '1h'\n" +
                                  cluster.published_at({"file://" + cluster.output_of(publisher)}) +
                                  "poll_interval = '100ms'\n");
    REQUIRE_MESSAGE(eventually([&] { return cluster.port_status(0)["published"]["state"] == "current"; }),
                    publishing.errors());
    const Ibacm ibacm(cluster.on(0, cluster.cached({}, verbs_stub())), "fake0", hosts, {});
    Client witness(cluster.on(0, cluster.plain()));

    // No donor is among them, since those are their leaves' first hosts.
    const std::map<int, AcmRequest> requests = {{31, by_gid(rig_host(31).gid())},
                                                {33, by_lid(rig_host(33).lid)},
                                                {35, by_address("h0", "h35")},
                                                {37, by_address(ip_of(0), ip_of(37))}};
    AcmClient client;
    for (const auto& [host, request] : requests) {
        const Response expected = witness.ask(path_by_gid(rig_host(0).gid(), rig_host(host).gid()));
        REQUIRE(expected.has_record());
        CHECK(client.ask(request).text() == path_text(expected.path()));
    }
    const nlohmann::json status = cluster.port_status(0);
    CHECK(status["hits"] == requests.size());
    CHECK(status["misses"] == 0);
    CHECK(status["passed"] == 0);
}

} // namespace sacache::test
