#include "support/fake/job.hpp"
#include "support/fake/opensm_fabric.hpp"

#include <doctest/doctest.h>

namespace sacache::test {
namespace {

Request path_to(int host)
{
    return path_by_gid(Fabric::gid(0), Fabric::gid(host));
}

Request impatient(Request request)
{
    request.timeout_ms = 100;
    return request;
}

} // namespace

TEST_CASE("behind the fake driver, OpenSM gives whole tables and serves more clients than ibsim takes")
{
    OpenSmFabric rig({.hosts = 40});
    const size_t ports = 40 + 1 + FatTree{40}.switches();
    CHECK(records_in<ibv_path_record>(rig.ask_sa(paths_from(Fabric::gid(0), 0xffff))).size() == ports);
    CHECK(rig.gate().traffic().requests() == 0);

    Job(rig.plain(), {.ranks = 20, .peers = 40}).run();
    CHECK(rig.gate().traffic().path_gets == 20 * 40);
}

TEST_CASE("behind the fake driver, OpenSM tells two ports apart, sends Reports and forgets all in a restart")
{
    OpenSmFabric rig({.sa_key = 0x1234'5678'9abc}, 2);
    Process listener(rig.plain({build_path("tests/support/fake/umad-probe"), "own-reports"}));
    listener.read_until("waiting\n");
    CHECK(rig.is_subscribed(UMAD_SM_MGID_CREATED_TRAP, 0) != rig.is_subscribed(UMAD_SM_MGID_CREATED_TRAP, 1));

    rig.ask_sa(join_request(test_mgid(1), Fabric::gid(5), 3), 5);
    CHECK(listener.read_line() == gid_text(test_mgid(1)));
    CHECK(rig.join_state(test_mgid(1), 5) == 3);
    CHECK(rig.join_state(test_mgid(1), 0) == 0);

    Client client(rig.plain());
    rig.fabric().kill_sm();
    CHECK(client.ask(impatient(path_to(3))).header().status == ETIMEDOUT);
    rig.restart_sa();
    CHECK(client.ask(path_to(3)).ok());
    CHECK(rig.join_state(test_mgid(1), 5) == 0);
}

TEST_CASE("behind the fake driver, OpenSM applies its QoS policy")
{
    OpenSmFabric rig({.qos_policy = "qos-ulps\ndefault : 0\nany, service-id 0x77 : 5\nend-qos-ulps\n"});
    auto query = path_to(3).add_components(path_mask::service_id);
    CHECK(be16toh(rig.path(query).qosclass_sl) == 0);
    query.path().service_id = htobe64(0x77);
    CHECK(be16toh(Client(rig.plain()).ask(query).path().qosclass_sl) == 5);
}

TEST_CASE("where OpenSM puts a tenant's P_Key first, only requests on the default partition reach it")
{
    OpenSmFabric rig({.partitions = "Default=0x7fff : ALL=limited, SELF=full;\nblue=0x21, indx0 : " +
                                    FatTree::port_guid_text(0) + "=full;\n"});
    Client client(rig.plain());
    auto query = path_to(0);
    CHECK(client.ask(impatient(query)).header().status == ETIMEDOUT);
    CHECK(rig.gate().traffic().requests() == 0);
    query.pkey_index = 1;
    CHECK(client.ask(query.again()).ok());
}

} // namespace sacache::test
