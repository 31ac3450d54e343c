// sacache adds no load to the SA and holds no request back. The same workload on the wire is each test's control.
#include "support/fake/fake_fabric.hpp"
#include "support/fake/opensm_fabric.hpp"

#include <doctest/doctest.h>
#include <nlohmann/json.hpp>
#include <set>
#include <sys/resource.h>
#include <thread>

namespace sacache::test {
namespace {

Request path_to(int host, std::optional<uint64_t> service_id = {})
{
    Request request = path_by_gid(rig_host(0).gid(), rig_host(host).gid());
    request.path().service_id = htobe64(service_id.value_or(0));
    return request.add_components(service_id ? path_mask::service_id : 0);
}

std::vector<Request> paths_to(int first, int count, std::optional<uint64_t> service_id = {})
{
    std::vector<Request> requests;
    for (int host = first; host < first + count; ++host)
        requests.push_back(path_to(host, service_id));
    return requests;
}

size_t successes(Client& client, const std::vector<Request>& requests)
{
    return std::ranges::count_if(client.ask_all(requests), &Response::has_record);
}

int sl_in(const Response& response)
{
    return response.has_record() ? be16toh(response.path().qosclass_sl) & 0xf : -1;
}

nlohmann::json status_of(const Rig& rig)
{
    return nlohmann::json::parse(rig.sacache({"status", "--json"}).out)["ports"][0];
}

void start(Rig& rig, const std::string& config)
{
    rig.configure(config);
    rig.start_agent();
}

void warm(Rig& rig)
{
    const auto outcome = rig.sacache({"warm"});
    REQUIRE_MESSAGE(outcome.status == 0, outcome.err);
    rig.gate().take_traffic();
}

void wait_until_lapsed(const Rig& rig)
{
    REQUIRE(eventually([&] { return status_of(rig)["signals"]["audit"] == "idle"; }));
}

// What reaches the SA when one program runs the workload.
struct Costs {
    Traffic wire;
    Traffic cached;
};

Costs costs_of(Rig& rig, const std::function<void(Client&)>& workload)
{
    const auto cost = [&](const Command& command) {
        Client client(command);
        rig.gate().take_traffic();
        workload(client);
        return rig.gate().take_traffic();
    };
    return {cost(rig.plain()), cost(rig.cached())};
}

} // namespace

TEST_CASE("40 ServiceIDs used once and then a lookup each audit interval cost at most 80 queries")
{
    OpenSmFabric rig;
    start(rig, exact_keys + "audit_interval = '100ms'\n");
    const auto [wire, cached] = costs_of(rig, [](Client& client) {
        for (uint64_t id = 1; id <= 40; ++id)
            REQUIRE(client.ask(path_to(5, id)).has_record());
        for (int round = 0; round < 32; ++round) {
            REQUIRE(client.ask(path_to(5)).has_record());
            std::this_thread::sleep_for(100ms);
        }
    });
    CHECK(wire.requests() == 72);
    CHECK(cached.paths() <= wire.paths());
    CHECK(cached.requests() <= 80);
}

TEST_CASE("a host that holds no group sends no path query once its programs have stopped asking")
{
    OpenSmFabric rig;
    start(rig, "audit_interval = '100ms'\n");
    warm(rig);
    Client client(rig.cached());
    REQUIRE(successes(client, paths_to(1, 10, 7)) == 10);
    REQUIRE(successes(client, paths_to(1, 10)) == 10);
    wait_until_lapsed(rig);
    const size_t sent = rig.gate().traffic().paths();
    CHECK(sent <= 20);
    CHECK(throughout(1500ms, [&] { return rig.gate().traffic().paths() == sent; }));
}

TEST_CASE("one audit confirms a whole class, however many other classes there are")
{
    OpenSmFabric rig({.hosts = 40});
    start(rig, exact_keys + "audit_interval = '2s'\nwarm_after = 'never'\n");
    Client client(rig.cached());
    for (uint64_t id = 1; id <= 50; ++id)
        REQUIRE(successes(client, paths_to(1, 4, id)) == 4);
    wait_until_lapsed(rig);
    const auto [wire, cached] = costs_of(rig, [](Client& asker) {
        for (uint64_t id = 1; id <= 50; ++id)
            REQUIRE(successes(asker, paths_to(1, 4, id)) == 4);
    });
    CHECK(wire.paths() == 200);
    CHECK(cached.paths() == 50);
}

TEST_CASE("an answer that no rule would serve is not stored and takes no subscription")
{
    OpenSmFabric rig;
    start(rig, "audit_interval = '100ms'\n");
    constexpr uint64_t nvme_over_fabrics = 0x0106'0000 | 4420;
    const auto [wire, cached] =
        costs_of(rig, [&](Client& client) { REQUIRE(successes(client, paths_to(1, 10, nvme_over_fabrics)) == 10); });
    CHECK(cached.requests() == wire.requests());
    CHECK(status_of(rig)["entries"] == 0);
}

TEST_CASE("a dead peer that is retried again and again fetches no table into a warm cache of 40000")
{
    FakeFabric rig({.hosts = 40'000});
    start(rig, "");
    rig.with_sa([](ModelSa& sa) { sa.set_up(9, false); });
    warm(rig);
    const auto [wire, cached] = costs_of(rig, [](Client& client) {
        // More than the 1,000 misses that a table of this size is worth.
        std::vector<Request> retries(1'500);
        std::ranges::generate(retries, [] { return path_to(9); });
        REQUIRE(successes(client, retries) == 0);
    });
    CHECK(cached.whole_tables == 0);
    CHECK(cached.paths() <= wire.paths());
}

TEST_CASE("one table is fetched on credit, and another only once hits have paid for it")
{
    OpenSmFabric rig({.hosts = 40});
    start(rig, exact_keys + "warm_after = 8\naudit_interval = '1h'\n");
    Client client(rig.cached());
    const auto tables = [&] { return rig.gate().traffic().whole_tables; };
    for (uint64_t id = 1; id <= 4; ++id)
        REQUIRE(successes(client, paths_to(1, 12, id)) == 12);
    REQUIRE(eventually([&] { return status_of(rig)["replicas"] == 1; }));
    CHECK(tables() == 1);

    for (int round = 0; round < 3; ++round)
        REQUIRE(successes(client, paths_to(1, 30, 1)) == 30);
    for (uint64_t id = 2; id <= 4; ++id)
        REQUIRE(successes(client, paths_to(20, 1, id)) == 1);
    REQUIRE(eventually([&] { return status_of(rig)["replicas"] == 2; }));
    CHECK(tables() == 2);
}

TEST_CASE("an SA that drops or refuses whole tables is asked for one only once, and no lookup waits for it")
{
    for (const Fault& fault : {Fault{.refuses_tables = true}, Fault{.trust_key = 7}, Fault{.table_delay = 1h}}) {
        FakeFabric rig({.hosts = 300});
        start(rig, "warm_after = 8\n");
        rig.gate().set_fault(fault);
        const auto [wire, cached] = costs_of(rig, [](Client& client) {
            // A lookup that waited for the table would wait for many seconds, and receive() would give up.
            for (Request& request : paths_to(1, 200)) {
                REQUIRE(client.send(request) == 0);
                REQUIRE(client.receive(3s).has_record());
            }
        });
        CHECK(cached.whole_tables == 1);
        CHECK(cached.path_gets == wire.path_gets);
    }
}

TEST_CASE("an SA that refuses a table twice is left alone for longer the second time" * doctest::test_suite("waiting"))
{
    FakeFabric rig({.hosts = 4'000});
    start(rig, "warm_after = 8\naudit_interval = '1h'\n");
    rig.gate().set_fault({.refuses_tables = true});
    Client client(rig.cached());
    int next_host = 1;
    // Each miss calls for a table, and the hits pay for it.
    const auto tables_after_more_lookups = [&] {
        REQUIRE(successes(client, paths_to(next_host++, 1)) == 1);
        for (int hit = 0; hit < 5; ++hit)
            REQUIRE(client.ask(path_to(1)).has_record());
        return rig.gate().traffic().whole_tables;
    };
    // The first pause is 10 to 15 s, and the second 20 to 30 s.
    auto before_second = Clock::now();
    REQUIRE(eventually([&] {
        const auto now = Clock::now();
        const size_t tables = tables_after_more_lookups();
        before_second = tables < 2 ? now : before_second;
        return tables >= 2;
    }));
    REQUIRE(eventually([&] { return tables_after_more_lookups() >= 3; }));
    CHECK(Clock::now() - before_second >= 19s);
}

TEST_CASE("a table that takes 5 s is waited for and not asked for again, while a burst of lookups goes past it")
{
    FakeFabric rig({.hosts = 300});
    start(rig, "warm_after = 8\n");
    rig.gate().set_fault({.table_delay = 5s});
    Client client(rig.cached());
    for (const Request& request : paths_to(1, 100))
        REQUIRE(client.send(request) == 0);
    for (int answers = 0; answers < 100; ++answers)
        REQUIRE(client.receive().has_record());
    REQUIRE(client.ask(path_to(200)).has_record());
    CHECK(status_of(rig)["replicas"] == 0);
    CHECK(eventually([&] { return status_of(rig)["replicas"] == 1; }));
    CHECK(rig.gate().traffic().whole_tables == 1);
}

TEST_CASE("under dfsssp, whose SLs vary by design, audits flush nothing")
{
    OpenSmFabric rig({.hosts = 40, .sm_options = "routing_engine dfsssp\nqos TRUE"});
    std::set<int> sls;
    for (int round = 0; round < 50; ++round)
        sls.insert(be16toh(rig.path(path_to(30)).qosclass_sl));
    REQUIRE(sls.size() > 1);

    start(rig, "audit_interval = '200ms'\n");
    warm(rig);
    const auto [wire, cached] = costs_of(rig, [](Client& client) {
        for (int round = 0; round < 8; ++round) {
            std::this_thread::sleep_for(200ms);
            REQUIRE(successes(client, paths_to(1, 39)) == 39);
        }
    });
    CHECK(cached.paths() < wire.paths() / 4);
    CHECK(status_of(rig)["audit_mismatches"] == 0);
    CHECK(status_of(rig)["replicas"] == 1);
}

TEST_CASE("an audit that meets a reroute's error status drops only its own answer")
{
    FakeFabric rig({.hosts = 300});
    start(rig, "audit_interval = '2s'\nnotices = false\n");
    warm(rig);
    Client client(rig.cached());
    REQUIRE(client.ask(path_to(1)).has_record());
    wait_until_lapsed(rig);

    rig.with_sa([](ModelSa& sa) { sa.set_up(9, false); });
    CHECK(client.ask(path_to(9)).status() == Client(rig.plain()).ask(path_to(9)).status());
    rig.with_sa([](ModelSa& sa) { sa.set_up(9, true); });
    const auto [wire, cached] =
        costs_of(rig, [](Client& asker) { REQUIRE(successes(asker, paths_to(1, 200)) == 200); });
    CHECK(wire.paths() == 200);
    // The audit, and the answer that was dropped.
    CHECK(cached.paths() <= 3);
    CHECK(status_of(rig)["audit_mismatches"] == 0);
}

TEST_CASE("an answer from after a change does not confirm the older ones of its class")
{
    FakeFabric rig({.hosts = 16});
    start(rig, "audit_interval = '1s'\n");
    Client client(rig.cached());
    REQUIRE(client.ask(path_to(1)).has_record());
    wait_until_lapsed(rig);
    rig.with_sa([](ModelSa& sa) {
        sa.set_sl(1, 12);
        sa.set_sl(2, 12);
    });
    REQUIRE(sl_in(client.ask(path_to(2))) == 12);
    wait_until_lapsed(rig);
    REQUIRE(sl_in(client.ask(path_to(2))) == 12);
    CHECK(sl_in(client.ask(path_to(1))) == 12);
}

TEST_CASE("with a slow SA, the first lookups after idling succeed as on the wire")
{
    FakeFabric rig({.hosts = 16});
    start(rig, "audit_interval = '500ms'\n");
    Client cached(rig.cached());
    REQUIRE(successes(cached, paths_to(1, 2)) == 2);
    wait_until_lapsed(rig);
    rig.with_sa([](ModelSa& sa) { sa.set_sl(1, 12); });
    rig.gate().set_fault({.delay = 1200ms});

    Client plain(rig.plain());
    for (Client* client : {&plain, &cached}) {
        // One that is cached and has changed, and one that is not cached.
        for (const int host : {1, 9}) {
            Request request = path_to(host);
            request.timeout_ms = 2'000;
            REQUIRE(client->send(request) == 0);
        }
        CHECK(std::set{sl_in(client->receive()), sl_in(client->receive())} == std::set<int>{12, rig_host(9).sl});
    }
}

TEST_CASE("lookups do not wait for the answer to another's audit")
{
    FakeFabric rig({.hosts = 16});
    start(rig, "audit_interval = '300ms'\n");
    Client client(rig.cached());
    REQUIRE(successes(client, paths_to(1, 10)) == 10);
    wait_until_lapsed(rig);
    rig.gate().take_traffic();
    rig.gate().set_fault({.delay = 1h});
    for (const Request& request : paths_to(1, 10))
        REQUIRE(client.send(request) == 0);
    CHECK(eventually([&] { return rig.gate().traffic().paths() == 10; }, 5s));
}

TEST_CASE("a class in constant use costs one query an interval, and is served while that query meets BUSY")
{
    FakeFabric rig({.hosts = 16});
    start(rig, "audit_interval = '1s'\n");
    warm(rig);
    Client client(rig.cached());
    const auto is_served = [&] { return successes(client, paths_to(1, 15)) == 15; };
    const auto began = Clock::now();
    CHECK(throughout(2500ms, is_served));
    const auto audits = static_cast<long>(rig.gate().take_traffic().paths());
    CHECK(audits >= 1);
    CHECK(audits <= (Clock::now() - began) / 800ms + 1);

    rig.gate().set_fault({.busy = true});
    CHECK(throughout(1500ms, is_served));
    CHECK(rig.gate().traffic().paths() >= 1);
    rig.with_sa([](ModelSa& sa) { sa.set_sl(3, 12); });
    rig.gate().set_fault({});
    CHECK(eventually([&] { return sl_in(client.ask(path_to(3))) == 12; }, 10s));
}

TEST_CASE("a join just after an SM restart does not hide that the port traps are no longer subscribed")
{
    OpenSmFabric rig;
    start(rig, "audit_interval = '2s'\n");
    Client client(rig.cached());
    REQUIRE(client.ask(path_to(5)).has_record());
    REQUIRE(eventually([&] { return rig.is_subscribed(UMAD_SM_GID_OUT_OF_SERVICE_TRAP); }));

    rig.restart_sa();
    REQUIRE(client.ask(join_request(test_mgid(1), rig_host(0).gid())).ok());
    REQUIRE(eventually([&] { return rig.is_subscribed(UMAD_SM_MGID_DESTROYED_TRAP); }));
    CHECK(eventually(
        [&] { return client.ask(path_to(5)).has_record() && rig.is_subscribed(UMAD_SM_GID_OUT_OF_SERVICE_TRAP); },
        15s));
}

TEST_CASE("an agent that runs out of descriptors does not take the port for down")
{
    FakeFabric rig({.hosts = 16});
    const pid_t agent = rig.start_agent().pid();
    Client client(rig.cached());
    REQUIRE(client.ask(path_to(5)).has_record());
    REQUIRE(client.ask(path_to(5)).has_record());

    rlimit usual{};
    REQUIRE(prlimit(agent, RLIMIT_NOFILE, nullptr, &usual) == 0);
    const rlimit none{3, usual.rlim_max};
    REQUIRE(prlimit(agent, RLIMIT_NOFILE, &none, nullptr) == 0);
    CHECK(throughout(2500ms, [&] { return client.ask(path_to(5)).has_record() && rig.gate().traffic().paths() == 1; }));
    REQUIRE(prlimit(agent, RLIMIT_NOFILE, &usual, nullptr) == 0);
    CHECK(status_of(rig)["resets"] == 0);
}

} // namespace sacache::test
