// The other tests trust the simulated fabric and its counters. These check them, with no sacache involved.
#include "support/ibsim/fabric.hpp"

#include <doctest/doctest.h>

namespace sacache::test {

TEST_CASE("OpenSM assigns the LIDs that the harness expects, also when it reassigns them")
{
    Fabric fabric({.lmc = 2});
    const auto check_lids = [&] {
        auto client = fabric.host().plain_client();
        for (int host = 0; host < fabric.size(); ++host)
            CHECK(be16toh(client.ask(path_by_gid(Fabric::gid(0), Fabric::gid(host))).path().dlid) == fabric.lid(host));
    };
    check_lids();
    const auto before = fabric.lid(5);
    fabric.restart_sm(Lids::reassigned);
    CHECK(fabric.lid(5) != before);
    check_lids();
}

TEST_CASE("the tap in OpenSM counts each request, and drops those it is told to")
{
    Fabric fabric;
    auto& host = fabric.host();
    auto client = host.plain_client();
    CHECK(client.ask(path_by_lid(host.lid(), fabric.lid(3))).ok());
    CHECK(client.ask(join_request(test_mgid(1), host.gid())).ok());
    CHECK(fabric.traffic().path_queries() == 1);
    CHECK(fabric.traffic().joins() == 1);
    CHECK(fabric.traffic().total() == 2);

    fabric.traffic().drop(UMAD_SA_METHOD_DELETE, UMAD_SA_ATTR_MCMEMBER_REC);
    client.send(leave_request(test_mgid(1), host.gid()));
    CHECK(client.ask(group_query(test_mgid(1))).mad().mad_hdr.method == UMAD_METHOD_GET_RESP);
    CHECK(fabric.traffic().leaves() == 1);
    CHECK(client.receive(100ms).result == -ETIMEDOUT);
}

TEST_CASE("killed processes do not use up the simulator's slots")
{
    Fabric fabric;
    for (int round = 0; round < 12; ++round)
        CHECK(fabric.host().plain_client().ask(path_by_lid(fabric.lid(0), fabric.lid(1))).ok());
}

} // namespace sacache::test
