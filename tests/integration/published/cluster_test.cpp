// Real publishers, nginx, agents and OpenSM together.
#include "integration/published/cluster.hpp"
#include "integration/published/web_server.hpp"
#include "integration/qos/policies.hpp"
#include "support/fake/job.hpp"

#include <doctest/doctest.h>
#include <filesystem>

namespace sacache::test {
namespace {

bool all_hosts(int count, const std::function<bool(int)>& holds_for)
{
    int host = 0;
    while (host < count &&
           eventually([&] { return holds_for(host) || (std::this_thread::sleep_for(200ms), false); }, 150s))
        ++host;
    return host == count;
}

// The hosts after the agents' are the two publishers. Its gate counts what each agent's host asks about paths.
struct Site : PublishingCluster {
    explicit Site(int agent_count)
        : PublishingCluster({.hosts = std::max(agent_count + 2, 80)}, agent_count + 2), agents(agent_count)
    {
        gate().set_script([this](const umad_sa_packet& request) {
            const auto source = load_path(request).sgid;
            if (request.mad_hdr.attr_id == htobe16(UMAD_SA_ATTR_PATH_REC) && !is_whole_table(request)) {
                const std::lock_guard lock(mutex);
                ++path_queries[source.global.interface_id];
            }
            return Fault{};
        });
    }
    ~Site() override { gate().set_fault({}); }

    static ibv_path_record load_path(const umad_sa_packet& request) { return read_at<ibv_path_record>(request.data); }

    // On every host at once, after a prolog. Returns the most path queries that any host caused.
    size_t start_job(int prolog_status)
    {
        gate().take_traffic();
        {
            const std::lock_guard lock(mutex);
            path_queries.clear();
        }
        const int peers = fabric().size();
        std::list<Process> prologs;
        for (int host = 0; host < agents; ++host)
            prologs.emplace_back(
                on(host, plain({sacache_program(), "warm", "h[0-" + std::to_string(peers - 1) + "]"})));
        for (Process& prolog : prologs) {
            const Outcome outcome = prolog.finish();
            CHECK_MESSAGE(outcome.status == prolog_status, outcome.err);
        }
        std::list<Job> ranks;
        for (int host = 0; host < agents; ++host)
            ranks.emplace_back(on(host, cached()), JobOptions{.peers = peers});
        for (Job& rank : ranks)
            digests.push_back(rank.run());
        const std::lock_guard lock(mutex);
        size_t most = 0;
        for (const auto& [source, count] : path_queries)
            most = std::max(most, count);
        return most;
    }

    // Nobody but the agents and their programs asks the SA while this runs.
    size_t start_job_alone(std::initializer_list<Process*> publishers)
    {
        for (Process* publisher : publishers)
            publisher->signal(SIGSTOP);
        const size_t most = start_job(0);
        CHECK(gate().traffic().whole_tables == 0);
        for (Process* publisher : publishers)
            publisher->signal(SIGCONT);
        return most;
    }

    int agents;
    std::mutex mutex;
    std::map<uint64_t, size_t> path_queries;
    std::vector<std::string> digests;
};

void start_jobs_together(int agents, const std::string& max_age, const std::string& polling)
{
    WebServer::prepare();
    Site site(agents);
    const std::string config = "max_age = '" + max_age + "'\n";
    Process first(site.publisher(agents, {}, config));
    Process second(site.publisher(agents + 1, {}, config));
    WebServer server({site.output_of(agents), site.output_of(agents + 1)});
    const std::string host_config = config + site.published_at({server.url(0), server.url(1)}) + polling;
    for (int host = 0; host < agents; ++host)
        site.start_agent_on(host, host_config);
    const auto state = [&](int host) { return site.port_status(host)["published"]; };
    REQUIRE_MESSAGE(all_hosts(agents, [&](int host) { return state(host)["state"] == "current"; }), first.errors());
    const size_t with_both = site.start_job_alone({&first, &second});
    CHECK(with_both <= 5);

    // Each host is then served by a generation that the survivor has made since.
    first.kill();
    const auto killed_at = std::chrono::system_clock::now().time_since_epoch() / 1ms;
    REQUIRE(all_hosts(agents, [&](int host) { return state(host).value("generation", 0L) > killed_at; }));
    const size_t with_one = site.start_job_alone({&second});
    CHECK(with_one <= 5);
    CHECK(state(0)["stale"] == false);

    second.kill();
    site.gate().take_traffic();
    REQUIRE(all_hosts(agents, [&](int host) { return state(host)["paths"] == 0; }));
    CHECK(site.gate().traffic().whole_tables == 0);
    const size_t with_none = site.start_job(1);
    CHECK(with_none >= static_cast<size_t>(site.fabric().size()) - 2);
    CHECK(site.gate().traffic().whole_tables == 0);
    CHECK(site.sacache_on(0, {"health"}).status == 1);
    MESSAGE("most path queries of a host: ", with_both, ", then ", with_one, ", then ", with_none);

    for (int host = 0; host < agents; ++host) {
        const std::string from_the_sa = Job(site.on(host, site.plain()), {.peers = site.fabric().size()}).run();
        for (const int job : {0, 1, 2})
            CHECK(site.digests.at(job * agents + host) == from_the_sa);
    }
}

// As the kernel asks for RDMA CM.
Request route_query(int from, int to, uint64_t service_id)
{
    Request request = path_by_gid(rig_host(from).gid(), rig_host(to).gid());
    request.path().service_id = htobe64(service_id);
    request.path().pkey = 0xffff;
    request.path().reversible_numpath = 0x81;
    return request.add_components(path_mask::service_id | path_mask::pkey | path_mask::qos_class |
                                  path_mask::reversible | path_mask::path_count);
}

} // namespace

TEST_SUITE("waiting")
{
    TEST_CASE("four agents start jobs with two publishers, one and none, and never ask the SA for a table")
    {
        start_jobs_together(4, "24s", "poll_interval = '1s'\n");
    }

    TEST_CASE("a change of QoS for one destination reaches a polling host and a relay's listener within 35 s")
    {
        WebServer::prepare();
        const auto policy = [](int sl) {
            return ulps("any, target-port-guid " + FatTree::port_guid_text(9) + " : " + std::to_string(sl) +
                        "\nany, service-id 0x1061144 : 5\n");
        };
        constexpr int relay = 1, listener = 2, poller = 3;
        PublishingCluster cluster({.hosts = 16, .qos_policy = policy(1)}, 4);
        Process publisher(cluster.publisher(0));
        WebServer server({cluster.output_of(0)});
        write_file(cluster.directory() + "/relay.key", std::string(44, 'k'));
        std::filesystem::permissions(cluster.directory() + "/relay.key", std::filesystem::perms::owner_read);
        const auto with_role = [&](const std::string& role) {
            return "[[relay]]\ninterface = 'lo'\nkey_file = '" + cluster.directory() + "/relay.key'\nrole = '" + role +
                   "'\n";
        };
        // No audit may find the change, and no host has the policy.
        const std::string config = "audit_interval = '1h'\n" + cluster.published_at({server.url()});
        cluster.start_agent_on(relay, config + with_role("relay"));
        cluster.start_agent_on(listener, config + with_role("listener"));
        cluster.start_agent_on(poller, config);
        REQUIRE_MESSAGE(
            all_hosts(3, [&](int host) { return cluster.port_status(host + 1)["published"]["state"] == "current"; }),
            publisher.errors());
        // Once a poll has brought a later confirmation, the listener's next is at least 24 s away.
        const auto started = Clock::now();
        REQUIRE(all_hosts(1, [&](int) {
            return cluster.port_status(listener)["published"].value("confirmed_s", 99.0) * 1s <
                   Clock::now() - started - 1s;
        }));

        std::map<int, Client> clients;
        uint64_t next_service_id = 0x106'8000;
        const auto sl_for = [&](int host, int to) {
            return be16toh(clients.at(host).ask(route_query(host, to, next_service_id++)).path().qosclass_sl);
        };
        for (const int host : {listener, poller}) {
            clients.emplace(host, cluster.on(host, cluster.cached()));
            // The first shows that the SA does not echo ServiceIDs.
            CHECK(sl_for(host, 8) == 0);
            CHECK(sl_for(host, 9) == 1);
            CHECK(cluster.port_status(host)["misses"] == 1);
        }

        const auto changed_at = Clock::now();
        write_file(cluster.policy_file(), policy(2));
        cluster.fabric().change_qos_policy(policy(2));
        std::map<int, Duration> took;
        CHECK(eventually(
            [&] {
                for (const int host : {listener, poller})
                    if (sl_for(host, 9) == 2)
                        took.try_emplace(host, std::chrono::duration_cast<Duration>(Clock::now() - changed_at));
                return took.size() == 2;
            },
            35s));
        MESSAGE("by the relay ", took[listener].count(), " ms, by polling ", took[poller].count(), " ms");
        CHECK(took[listener] < 22s);
        for (const int host : {listener, poller}) {
            CHECK(cluster.port_status(host)["misses"] == 1);
            CHECK(cluster.sacache_on(host, {"verify"}).status == 0);
        }
    }
}

TEST_SUITE("slow" * doctest::skip())
{
    TEST_CASE("100 agents start jobs with two publishers, one and none, and never ask the SA for a table")
    {
        start_jobs_together(100, "120s", "");
    }
}

} // namespace sacache::test
