// Once a path query has been a hit, the port answers those that repeat it by a shorter way. It must change nothing.
#include "support/client.hpp"
#include "support/fake/fake_fabric.hpp"

#include <doctest/doctest.h>

namespace sacache::test {
namespace {

constexpr int cached_hosts = 4;

Request query_for(int host, uint8_t method = UMAD_METHOD_GET)
{
    return path_by_gid(rig_host(0).gid(), rig_host(host).gid(), method);
}

// A client whose last query was a hit: on a replica in one subcase, and on an exact answer in the other.
struct RepeatFixture {
    RepeatFixture()
    {
        rig.start_agent();
        SUBCASE("warmed")
        {
            REQUIRE(rig.sacache({"warm"}).status == 0);
        }
        SUBCASE("asked before")
        {
            for (int host = 0; host < cached_hosts; ++host)
                REQUIRE(client.ask(query_for(host)).has_record());
        }
        hit_twice();
        rig.gate().take_traffic();
    }

    void hit_twice()
    {
        for (const int host : {1, 2})
            REQUIRE(is_path_to(client.ask(query_for(host)), host));
    }

    static bool is_path_to(const Response& response, int host)
    {
        return response.has_record() &&
               bytes_of(response.path()) == bytes_of(path_between(rig_host(0), rig_host(host)));
    }

    FakeFabric rig{{.hosts = 16}};
    Client client{rig.cached()};
};

} // namespace

TEST_CASE_FIXTURE(RepeatFixture, "a query that differs from the last hit in any one byte gets the SA's response")
{
    Client plain(rig.plain());
    int compared = 0;
    for (size_t at = 0; at < sa_header_size + sizeof(ibv_path_record); ++at) {
        CAPTURE(at);
        Request changed = query_for(3);
        reinterpret_cast<uint8_t*>(&changed.mad)[at] ^= 4;
        Request impatient = changed;
        impatient.timeout_ms = 100;
        if (plain.send(impatient) != 0)
            continue;
        const Response expected = plain.receive();
        if (expected.header().status == ETIMEDOUT)
            continue;
        hit_twice();
        const Response response = client.ask(changed);
        REQUIRE(response.tid() == changed.tid());
        REQUIRE(response.content() == expected.content());
        ++compared;
    }
    CHECK(compared > 60);
}

TEST_CASE_FIXTURE(RepeatFixture, "a query to another LID or P_Key index than the last hit's is not answered like it")
{
    rig.gate().set_fault({.silent = true});
    Request other_lid = query_for(3), other_pkey = query_for(3);
    other_lid.destination_lid = rig_host(9).lid;
    other_pkey.pkey_index = 1;
    for (Request request : {other_lid, other_pkey}) {
        hit_twice();
        request.timeout_ms = 50;
        CHECK_FALSE(client.ask(request).ok());
    }
}

TEST_CASE_FIXTURE(RepeatFixture, "unread hits keep their order, and the answers that held when they were sent")
{
    const std::vector requests{query_for(3), query_for(1), query_for(0), query_for(2)};
    for (const Request& request : requests)
        REQUIRE(client.send(request) == 0);
    CHECK(rig.gate().traffic().paths() == 0);
    rig.with_sa([](ModelSa& sa) { sa.set_sl(3, 9); });
    REQUIRE(rig.sacache({"flush"}).status == 0);
    REQUIRE(client.send(query_for(3)) == 0);

    for (size_t i = 0; const int host : {3, 1, 0, 2}) {
        const Response response = client.receive();
        CHECK(response.tid() == requests[i++].tid());
        CHECK(is_path_to(response, host));
    }
    CHECK(be16toh(client.receive().path().qosclass_sl) == 9);
}

TEST_CASE_FIXTURE(RepeatFixture, "an unread hit keeps its form when a query of another shape hits after it")
{
    const Request get = query_for(3), table = query_for(2, UMAD_SA_METHOD_GET_TABLE);
    Client plain(rig.plain());
    client.ask(table);
    hit_twice();
    for (const Request& request : {get, table, table.again(), get.again()})
        REQUIRE(client.send(request) == 0);
    for (const Request& request : {get, table, table, get})
        CHECK(client.receive().content() == plain.ask(request).content());
}

TEST_CASE_FIXTURE(RepeatFixture, "a repeated query stops being a hit when its agent has stopped")
{
    REQUIRE(rig.sacache({"stop"}).status == 0);
    REQUIRE(eventually([&] { return rig.agent_pid() == 0; }));
    rig.with_sa([](ModelSa& sa) { sa.set_sl(3, 9); });
    CHECK(be16toh(client.ask(query_for(3)).path().qosclass_sl) == 9);
}

TEST_CASE_FIXTURE(RepeatFixture, "a query that would be a hit is refused while a miss with its TID is in flight")
{
    rig.gate().set_fault({.silent = true});
    const Request miss = query_for(100);
    REQUIRE(client.send(miss) == 0);
    hit_twice();
    Request same_tid = query_for(3);
    same_tid.mad.mad_hdr.tid = miss.mad.mad_hdr.tid;
    CHECK(client.send(same_tid) == -EIO);
}

} // namespace sacache::test
