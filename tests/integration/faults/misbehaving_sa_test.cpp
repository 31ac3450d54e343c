// sacache before an SA that is slow, silent, busy or restarted.
#include "support/fake/fake_fabric.hpp"
#include "support/fake/job.hpp"

#include <doctest/doctest.h>
#include <sys/resource.h>

namespace sacache::test {
namespace {

Request path_to(int host)
{
    return path_by_gid(rig_host(0).gid(), rig_host(host).gid());
}

bool is_path_to(int host, const Response& response)
{
    return response.ok() && bytes_of(response.path()) == bytes_of(path_between(rig_host(0), rig_host(host)));
}

std::vector<Client> clients_of(const Rig& rig, int count)
{
    std::vector<Client> clients;
    clients.reserve(count);
    while (count-- > 0)
        clients.emplace_back(rig.cached());
    return clients;
}

void warm(const Rig& rig)
{
    const auto outcome = rig.sacache({"warm"});
    REQUIRE_MESSAGE(outcome.status == 0, outcome.err);
}

bool comes_to_be_subscribed(FakeFabric& rig)
{
    return eventually([&] {
        return rig.with_sa([](ModelSa& sa) {
            return sa.subscribed(0, UMAD_SM_GID_OUT_OF_SERVICE_TRAP) && sa.subscribed(0, UMAD_SM_GID_IN_SERVICE_TRAP);
        });
    });
}

uint8_t join_state(FakeFabric& rig, unsigned group, int port = 0)
{
    return rig.with_sa([&](ModelSa& sa) { return sa.join_state(test_mgid(group), port); });
}

} // namespace

TEST_CASE("a slow SA is asked once, however many wait and however long")
{
    FakeFabric rig;
    rig.start_agent();
    auto clients = clients_of(rig, 50);
    // Longer than a table's heartbeat may be silent, or an agent may take to accept a query.
    rig.gate().set_fault({.delay = 4s});
    for (auto& client : clients)
        REQUIRE(client.send(path_to(9)) == 0);
    for (auto& client : clients)
        CHECK(is_path_to(9, client.receive()));
    CHECK(rig.gate().traffic().paths() == 1);
}

TEST_CASE("a slow SA has no more than max_outstanding requests before it")
{
    FakeFabric rig;
    rig.configure("max_outstanding = 8\nwarm_after = \"never\"\n");
    rig.start_agent();
    Client client(rig.cached());
    rig.gate().set_fault({.delay = 2s});
    const auto start = Clock::now();
    for (int host = 0; host < 100; ++host)
        REQUIRE(client.send(path_to(host)) == 0);
    CHECK(eventually([&] { return rig.gate().traffic().paths() > 0; }));
    CHECK(throughout(500ms, [&] { return rig.gate().traffic().paths() <= 8 || Clock::now() - start >= 2s; }));

    rig.gate().set_fault({});
    for (int answers = 0; answers < 100; ++answers)
        REQUIRE(client.receive().ok());
}

TEST_CASE("an agent that was stopped does not send the queries that have gone to the wire meanwhile")
{
    FakeFabric rig({.hosts = 16});
    Process& agent = rig.start_agent();
    Client client(rig.cached());
    REQUIRE(client.ask(path_to(1)).ok());
    agent.signal(SIGSTOP);
    Request hasty = path_to(2);
    hasty.timeout_ms = 1000;
    hasty.retries = 30;
    REQUIRE(client.ask(hasty).ok());

    rig.gate().take_traffic();
    agent.signal(SIGCONT);
    REQUIRE(rig.sacache({"status"}).status == 0);
    CHECK(throughout(300ms, [&] { return rig.gate().traffic().paths() == 0; }));
}

TEST_CASE("BUSY is handed on and not stored")
{
    FakeFabric rig;
    rig.start_agent();
    Client client(rig.cached());
    rig.gate().set_fault({.busy = true});
    CHECK(client.ask(path_to(9)).status() == UMAD_STATUS_BUSY);
    CHECK(client.ask(join_request(test_mgid(1), rig_host(0).gid())).status() == UMAD_STATUS_BUSY);
    rig.gate().set_fault({});
    CHECK(is_path_to(9, client.ask(path_to(9))));
    CHECK(join_state(rig, 1) == 0);
}

TEST_CASE("while the SA is silent, hits go on, misses time out together, and neither is remembered")
{
    FakeFabric rig;
    rig.start_agent();
    auto clients = clients_of(rig, 30);
    REQUIRE(is_path_to(9, clients[0].ask(path_to(9))));

    rig.gate().set_fault({.silent = true});
    rig.gate().take_traffic();
    auto miss = path_to(10);
    miss.timeout_ms = 1000;
    miss.retries = 2;
    for (auto& client : clients)
        REQUIRE(client.send(miss) == 0);
    for (auto& client : clients) {
        CHECK(client.receive().header().status == ETIMEDOUT);
        CHECK(is_path_to(9, client.ask(path_to(9))));
    }
    // Without sacache there would be three from each.
    CHECK(rig.gate().traffic().paths() < clients.size());

    rig.gate().set_fault({});
    CHECK(is_path_to(10, clients[0].ask(path_to(10))));
}

TEST_CASE("an answer that comes too late for one request does not answer the next")
{
    FakeFabric rig;
    rig.start_agent();
    Client client(rig.cached());
    rig.gate().set_fault({.delay = 1s});
    auto impatient = path_to(9);
    impatient.timeout_ms = 50;
    CHECK(client.ask(impatient).header().status == ETIMEDOUT);
    auto next = path_to(10);
    next.mad.mad_hdr.tid = impatient.mad.mad_hdr.tid;
    CHECK(is_path_to(10, client.ask(next)));
    CHECK(client.receive(100ms).result == -ETIMEDOUT);
}

TEST_CASE("a join that is granted after its caller gave up is left again")
{
    FakeFabric rig;
    rig.start_agent();
    Client client(rig.cached());
    rig.gate().set_fault({.delay = 1s});
    auto join = join_request(test_mgid(1), rig_host(0).gid());
    join.timeout_ms = 50;
    CHECK(client.ask(join).header().status == ETIMEDOUT);
    // An agent that never sent the join is right too, so this only gives one that does the time.
    (void)eventually([&] { return join_state(rig, 1) != 0; }, 5s);
    CHECK(eventually([&] { return join_state(rig, 1) == 0; }));
}

TEST_CASE("when the SA answers twice, each of 500 pipelined requests is answered once")
{
    FakeFabric rig;
    rig.start_agent();
    Client client(rig.cached());
    rig.gate().set_fault({.twice = true});
    std::map<uint32_t, int> waiting;
    for (int index = 0; index < 500; ++index) {
        const auto request = path_to(index % 300);
        waiting[request.tid()] = index % 300;
        REQUIRE(client.send(request) == 0);
    }
    while (!waiting.empty()) {
        const auto response = client.receive();
        const auto asked = waiting.extract(response.tid());
        REQUIRE(!asked.empty());
        REQUIRE(is_path_to(asked.mapped(), response));
    }
    CHECK(client.receive(200ms).result == -ETIMEDOUT);
}

TEST_CASE("an answer that a notice overtakes is delivered but not stored")
{
    FakeFabric rig;
    rig.start_agent();
    Client client(rig.cached());
    REQUIRE(client.ask(path_to(8)).ok());
    REQUIRE(comes_to_be_subscribed(rig));

    rig.gate().take_traffic();
    rig.gate().set_fault({.delay = 2s});
    REQUIRE(client.send(path_to(9)) == 0);
    REQUIRE(eventually([&] { return rig.gate().traffic().paths() == 1; }));
    rig.gate().set_fault({});
    rig.with_sa([](ModelSa& sa) { sa.set_up(9, false); });
    CHECK(is_path_to(9, client.receive()));
    CHECK(eventually([&] { return rig.gate().traffic().report_answers == 1; }));
    CHECK(client.ask(path_to(9)).status() == UMAD_SA_STATUS_NO_RECORDS << 8);
}

TEST_CASE("a storm of 1000 notices is acknowledged, drops what it names and causes no storm of queries")
{
    FakeFabric rig;
    warm(rig);
    Client client(rig.cached());
    REQUIRE(comes_to_be_subscribed(rig));
    rig.gate().take_traffic();
    rig.with_sa([](ModelSa& sa) {
        for (int host = 1000; host < 2000; ++host)
            sa.set_up(host, false);
    });
    REQUIRE(eventually([&] { return rig.gate().traffic().report_answers == 1000; }));
    for (const int host : {1000, 1500, 1999})
        CHECK(eventually([&] { return !client.ask(path_to(host)).ok(); }));
    Job(rig.cached(), {.peers = 1000}).run();
    CHECK(rig.gate().traffic().paths() <= 100);
}

TEST_CASE("200 processes hold a group with one join, and their deaths end in one leave")
{
    FakeFabric rig;
    rig.start_agent();
    auto clients = clients_of(rig, 200);
    for (auto& client : clients)
        REQUIRE(client.send(join_request(test_mgid(1), rig_host(0).gid())) == 0);
    for (auto& client : clients)
        REQUIRE(client.receive().ok());
    CHECK(rig.gate().traffic().joins == 1);

    while (clients.size() > 1)
        clients.pop_back();
    CHECK(throughout(1s, [&] { return join_state(rig, 1) == 1; }));
    clients.clear();
    CHECK(eventually([&] { return join_state(rig, 1) == 0; }));
    CHECK(rig.gate().traffic().leaves == 1);
}

TEST_CASE("after an SA restart the agent joins and subscribes again" * doctest::test_suite("waiting"))
{
    FakeFabric rig;
    rig.configure("");
    rig.start_agent();
    Client client(rig.cached());
    REQUIRE(client.ask(path_to(9)).ok());
    REQUIRE(client.ask(join_request(test_mgid(1), rig_host(0).gid())).ok());
    REQUIRE(comes_to_be_subscribed(rig));

    rig.with_sa([](ModelSa& sa) {
        sa.restart();
        sa.set_sl(9, 15);
    });
    CHECK(eventually([&] { return join_state(rig, 1) == 1; }));
    CHECK(eventually([&] { return be16toh(client.ask(path_to(9)).path().qosclass_sl) == 15; }));
    CHECK(comes_to_be_subscribed(rig));
}

TEST_CASE("a table is fetched even if each audit takes longer than audit_interval")
{
    FakeFabric rig;
    rig.configure("audit_interval = '50ms'\n");
    rig.start_agent();
    REQUIRE(Client(rig.cached()).ask(path_to(9)).ok());
    rig.gate().set_fault({.delay = 200ms});
    // Once the audit is overdue.
    REQUIRE(eventually([&] { return contains(rig.sacache({"status"}).out, "audit        idle"); }));
    CHECK(rig.sacache({"warm", "--timeout", "5s"}).status == 0);
    CHECK(rig.gate().traffic().whole_tables == 1);
}

TEST_CASE("a reload to a capacity that does not fit fails, says why, and leaves the old table serving")
{
    FakeFabric rig;
    rig.configure("capacity = 100\n");
    const pid_t agent = rig.start_agent().pid();
    Client client(rig.cached());
    REQUIRE(client.ask(path_to(9)).ok());
    // To the agent this is a full disk: allocating a larger file fails.
    const rlimit one_megabyte{1 << 20, 1 << 20};
    REQUIRE(prlimit(agent, RLIMIT_FSIZE, &one_megabyte, nullptr) == 0);

    rig.configure("capacity = 100_000\n");
    const auto reload = rig.sacache({"reload"});
    CHECK(reload.status != 0);
    CHECK(contains(reload.err, "cannot make room for table-"));
    CHECK(throughout(1500ms, [&] { return is_path_to(9, client.ask(path_to(9))); }));
    CHECK(rig.gate().traffic().paths() == 1);

    rig.configure("capacity = 200\n");
    CHECK(rig.sacache({"reload"}).status == 0);
    CHECK(contains(rig.sacache({"status", "--json"}).out, "\"capacity\": 200"));
}

} // namespace sacache::test
