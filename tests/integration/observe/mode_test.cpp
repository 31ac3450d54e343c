// The mode `observe`, against stock OpenSM.
#include "integration/api/remote.hpp"
#include "integration/observe/reports.hpp"
#include "support/fake/opensm_fabric.hpp"

#include <list>

namespace sacache::test {
namespace {

constexpr int job_hosts = 128;
constexpr int job_ranks = 5;

// Each rank looks up every peer, resolves routes as RDMA CM would, uses two groups, and asks what no cache keeps.
void run_job(const std::function<Command()>& command)
{
    const RawGid own = Fabric::gid(0);
    std::list<Client> ranks;
    for (int rank = 0; rank < job_ranks; ++rank) {
        std::vector<Request> requests{join_request(test_mgid(1), own),
                                      join_request(test_mgid(2), own),
                                      group_query(test_mgid(1)),
                                      sa_request(UMAD_METHOD_GET, UMAD_ATTR_CLASS_PORT_INFO),
                                      path_by_gid(Fabric::gid(1), Fabric::gid(2)),
                                      path_by_gid(own, Fabric::gid(job_hosts + 7)),
                                      for_service(path_by_gid(own, Fabric::gid(3)), 0x106'0000 + 4420)};
        for (int peer = 1; peer < job_hosts; ++peer)
            requests.push_back(path_by_gid(own, Fabric::gid(peer)));
        for (int peer = 1; peer < 40; ++peer)
            requests.push_back(for_service(path_by_gid(own, Fabric::gid(peer)), 0x106'8000 + rank));
        const auto responses = ranks.emplace_back(command()).ask_all(requests);
        REQUIRE(std::ranges::count_if(responses, &Response::ok) == std::ssize(requests) - 1);
    }
    // On the wire only the first of these succeeds.
    for (Client& rank : ranks)
        for (const unsigned group : {1, 2})
            rank.ask(leave_request(test_mgid(group), own));
    for (Client& rank : ranks)
        check_quiet_exit(rank);
}

// `take_count` gives what has reached OpenSM since it was last called.
template <class Place>
void check_forecast(Place& place, const std::function<long()>& take_count)
{
    const auto start = [&](const std::string& config) {
        place.configure(config);
        Process& agent = place.start_agent();
        take_count();
        return &agent;
    };
    take_count();
    run_job([&] { return place.plain(); });
    const long bare = take_count();

    long forecast = 0;
    for (const bool by_rule : {false, true}) {
        CAPTURE(by_rule);
        Process* agent = start(by_rule ? observe_all : "");
        run_job([&] { return place.cached().with("SACACHE_MODE", by_rule ? "" : "observe"); });
        const Json totals = report_of(place).at("totals");
        REQUIRE(agent->kill(SIGTERM) == 0);
        CHECK(take_count() == bare);
        CHECK(totals.at("requests") == bare);
        CHECK(totals.at("reached_sa") == bare);
        CHECK(totals.at("saved") == 0);
        CHECK(totals.at("would_save_unshared") < totals.at("would_save"));
        forecast = totals.at("would_save");
    }

    start("");
    run_job([&] { return place.cached(); });
    long cached = 0;
    Json report;
    // The agent may send something between the two looks.
    CHECK(eventually([&] {
        cached += take_count();
        report = report_of(place);
        const long meanwhile = take_count();
        cached += meanwhile;
        return meanwhile == 0 && report.at("totals").at("reached_sa") == cached;
    }));
    MESSAGE("requests ", bare, ", forecast saving ", forecast, ", real saving ", bare - cached, ": ",
            Json(at_sa_in(report)));
    CHECK(report.at("totals").at("requests") == bare);
    CHECK(report.at("totals").at("saved") == bare - cached);
    CHECK(bare - cached > bare / 2);
    CHECK(std::abs(forecast - (bare - cached)) * 20 <= bare - cached);
}

} // namespace

TEST_CASE("observe adds nothing at OpenSM and foretells the saving within 5%, and report counts what OpenSM does")
{
    Fabric fabric({.hosts = job_hosts});
    unsigned counted = 0;
    check_forecast(fabric.host(), [&] {
        const unsigned before = std::exchange(counted, fabric.traffic().total());
        return counted - before;
    });
}

TEST_CASE("observe foretells the saving within 5% where the agent would fetch a whole table")
{
    OpenSmFabric rig({.hosts = job_hosts});
    check_forecast(rig, [&] { return mads_in(rig.gate().take_traffic()); });
    CHECK(at_sa_in(report_of(rig)).at("PathRecord table") == 1);
}

TEST_CASE("observed requests reach the SA byte for byte, with no hold, from an agent that the program starts")
{
    FakeFabric rig;
    const RawGid own = rig_host(0).gid();
    const Request path = path_by_gid(own, rig_host(1).gid());
    const std::vector<Request> requests{path, path, join_request(test_mgid(1), own), join_request(test_mgid(1), own)};
    std::mutex mutex;
    std::vector<Bytes> arrived;
    rig.gate().set_script([&](umad_sa_packet request) {
        const std::lock_guard lock(mutex);
        request.mad_hdr.tid &= htobe64(UINT32_MAX);
        arrived.push_back(bytes_of(request));
        return Fault{};
    });

    Client client(rig.cached().with("SACACHE_MODE", "Observe"));
    for (const Request& request : requests)
        CHECK(client.ask(request).ok());
    check_quiet_exit(client);
    const Json report = report_of(rig);
    check_at_sa(report, {{"PathRecord first_asked", 1},
                         {"PathRecord observed", 1},
                         {"MCMemberRecord join", 1},
                         {"MCMemberRecord observed", 1}});
    CHECK(report.at("programs").at(0).at("would_hit") == 2);
    succeeds(rig.sacache({"stop"}));

    // As on the wire, the membership outlives its process.
    CHECK(rig.join_state(test_mgid(1)) == 1);
    rig.gate().set_fault({});
    const std::lock_guard lock(mutex);
    REQUIRE(arrived.size() == requests.size());
    for (size_t i = 0; i < requests.size(); ++i)
        CHECK(arrived[i] == bytes_of(requests[i].mad));
}

TEST_CASE("the C API is observed too, and nothing is warmed or subscribed to for it")
{
    for (const bool by_rule : {false, true}) {
        CAPTURE(by_rule);
        FakeFabric rig;
        rig.configure(by_rule ? observe_all : "");
        rig.start_agent();
        Remote remote(rig.plain().with("SACACHE_MODE", by_rule ? "" : "observe"));
        for (const int mode : {SACACHE_CACHED, SACACHE_CACHED, SACACHE_REFRESH, SACACHE_OFF})
            CHECK(remote.resolve(query_to(5, mode)) == SACACHE_FETCHED);
        CHECK(remote.resolve(query_to(5, SACACHE_CACHE_ONLY)) == -ENODATA);
        if (by_rule)
            check_mentions(rig.sacache({"warm"}).err, "only observed");
        check_at_sa(report_of(rig), {{"PathRecord first_asked", 1},
                                     {"PathRecord observed", 1},
                                     {"PathRecord refresh_caller", 1},
                                     {"PathRecord off_caller", 1}});
        CHECK(rig.gate().traffic().requests() == 4);
    }
}

TEST_CASE("an observed program goes on with a dead agent, and is counted by the next")
{
    FakeFabric rig;
    rig.configure(observe_all);
    Process& agent = rig.start_agent();
    Client client(rig.cached());
    const Request path = path_by_gid(rig_host(0).gid(), rig_host(1).gid());
    CHECK(client.ask(path).ok());
    agent.kill();
    CHECK(client.ask(path).ok());
    if (rig.sacache({"status"}).status != 0)
        rig.start_agent();
    CHECK(eventually([&] { return client.ask(path).ok() && report_of(rig).at("totals").at("would_hit") > 0; }));
}

TEST_CASE("a client that gave up on a stalled agent uses the next one, which a passed request has found")
{
    FakeFabric rig;
    rig.configure(no_background_queries);
    Process& agent = rig.start_agent();
    Client client(rig.cached());
    Request path = path_by_gid(rig_host(0).gid(), rig_host(1).gid());
    path.timeout_ms = 1'000;
    agent.signal(SIGSTOP);
    REQUIRE(client.ask(path).ok());
    agent.kill();
    rig.start_agent();
    REQUIRE(eventually([&] {
        client.ask(sa_request(UMAD_METHOD_GET, UMAD_ATTR_CLASS_PORT_INFO));
        return report_of(rig).at("totals").at("passed") > 0;
    }));
    CHECK(eventually([&] { return client.ask(path).ok() && report_of(rig).at("totals").at("hit") > 0; }));
}

} // namespace sacache::test
