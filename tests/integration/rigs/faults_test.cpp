// The faults of the gate and the limits of the fake driver, as a program without sacache sees them.
#include "support/fake/fake_fabric.hpp"
#include "support/fake/job.hpp"

#include <doctest/doctest.h>

namespace sacache::test {
namespace {

struct WireFixture {
    static Request path_to(int host) { return path_by_gid(rig_host(0).gid(), rig_host(host).gid()); }
    static Request whole_table() { return paths_from(rig_host(0).gid(), 0xffff); }

    bool is_dropped(Request request)
    {
        request.timeout_ms = 50;
        const size_t before = rig.gate().traffic().dropped;
        client.ask(request);
        return rig.gate().traffic().dropped > before;
    }

    FakeFabric rig{{.hosts = 16}};
    Client client{rig.plain()};
};

} // namespace

TEST_CASE_FIXTURE(WireFixture, "the fake driver keeps 16 SA requests of an agent in flight, and the rest wait untimed")
{
    rig.gate().set_fault({.silent = true});
    auto lost = path_to(1);
    lost.timeout_ms = 2000;
    for (int count = 0; count < 16; ++count)
        client.send(lost.again());
    rig.gate().set_fault({});
    CHECK(Client(rig.plain()).ask(path_to(2)).ok());

    auto behind = path_to(2);
    behind.timeout_ms = 1000;
    client.send(behind);
    CHECK(client.receive().header().status == ETIMEDOUT);
    int answered = 0;
    for (int count = 0; count < 16; ++count)
        answered += client.receive().ok();
    CHECK(answered == 1);
}

TEST_CASE_FIXTURE(WireFixture, "an overloaded SA drops the requests that would wait too long, unseen")
{
    rig.gate().set_fault({.service_time = 1000s, .max_wait = 1500s});
    for (unsigned group = 0; group < 4; ++group)
        client.send(join_request(test_mgid(group), rig_host(0).gid()));
    CHECK(rig.gate().traffic().dropped == 2);
    CHECK(rig.join_state(test_mgid(1)) == 1);
    CHECK(rig.join_state(test_mgid(2)) == 0);
}

TEST_CASE_FIXTURE(WireFixture, "a slow or refused table holds up no other request")
{
    rig.gate().set_fault({.table_delay = 1000s});
    client.send(whole_table());
    const auto single = path_to(1);
    CHECK(client.ask(single).tid() == single.tid());

    rig.gate().set_fault({.refuses_tables = true});
    CHECK(client.ask(whole_table()).status() == UMAD_SA_STATUS_NO_RESOURCES << 8);
    CHECK(client.ask(path_by_gid(rig_host(0).gid(), rig_host(1).gid(), UMAD_SA_METHOD_GET_TABLE)).has_record());
    CHECK(rig.gate().traffic().whole_tables == 2);
}

TEST_CASE_FIXTURE(WireFixture, "under the enhanced trust model only the SA key opens whole tables")
{
    rig.gate().set_fault({.trust_key = 7});
    CHECK(is_dropped(whole_table()));
    CHECK(is_dropped(with_sa_key(whole_table(), 8)));
    CHECK(is_dropped(subscriptions_query(rig_host(0).gid())));
    CHECK_FALSE(is_dropped(path_to(1)));
    CHECK_FALSE(is_dropped(join_request(test_mgid(1), rig_host(0).gid())));
    CHECK_FALSE(is_dropped(with_sa_key(whole_table(), 7)));
}

TEST_CASE_FIXTURE(WireFixture, "a script gives each request its own fault")
{
    const auto slow = path_to(1), fast = path_to(2);
    rig.gate().set_script([tid = slow.tid()](const umad_sa_packet& request) {
        return static_cast<uint32_t>(be64toh(request.mad_hdr.tid)) == tid ? Fault{.delay = 1000s} : Fault{};
    });
    client.send(slow);
    CHECK(client.ask(fast).tid() == fast.tid());
}

TEST_CASE_FIXTURE(WireFixture, "a port that requires a GRH refuses a send without one")
{
    rig.change_port(0, [](PortDescription& port) { port.requires_grh = true; });
    auto query = path_to(1);
    CHECK(client.send(query) == -EIO);
    query.grh_destination = well_known_sa_gid();
    const auto response = client.ask(query);
    CHECK(response.ok());
    CHECK(response.header().addr.grh_present);
}

TEST_CASE("a fake host can have 40 devices")
{
    FakeFabric rig({.hosts = 64, .ports = 40});
    const auto from = [&](const char* device) { return Job(rig.plain(), {.peers = 4, .device = device}).run(); };
    CHECK(from("fake39") != from("fake0"));
}

} // namespace sacache::test
