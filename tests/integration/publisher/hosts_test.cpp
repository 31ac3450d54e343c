// A real publisher and a real agent, from a change in the fabric to a program's answer.
#include "integration/publisher/publisher_fixture.hpp"
#include "support/client.hpp"

#include <doctest/doctest.h>

namespace sacache::test {

TEST_CASE("a change of QoS for one destination, which raises no trap, reaches a program within 35 s")
{
    const auto policy_for = [](int sl) {
        return policy_with(group_of("one", "port-guid: " + guid_range(9, 9)), rule_of("destination: one", sl));
    };
    PublisherFixture fixture({.qos_policy = policy_for(1)});
    // No audit comes in time to find it.
    fixture.configure(
        fmt::format("audit_interval = \"1h\"\n[published]\nurls = [\"file://{}\"]\npublic_key_file = \"{}.pub\"\n",
                    fixture.output(), fixture.key_file()));
    fixture.publish();
    fixture.rig.start_agent();
    Process publisher(fixture.command());
    REQUIRE(eventually([&] {
        std::this_thread::sleep_for(300ms);
        return contains(fixture.rig.sacache({"paths"}).out, "(published)");
    }));

    std::atomic<int> single_queries = 0;
    fixture.rig.gate().set_script([&](const umad_sa_packet& request) {
        single_queries += be16toh(request.mad_hdr.attr_id) == UMAD_SA_ATTR_PATH_REC && !is_whole_table(request);
        return Fault{};
    });
    Client program(fixture.rig.cached());
    const auto sl = [&] {
        return be16toh(program.ask(path_by_gid(Fabric::gid(0), Fabric::gid(9))).path().qosclass_sl);
    };
    CHECK(sl() == 1);
    // The publisher's copy of the file stays as it is, so only the sweep can tell it.
    fixture.rig.fabric().change_qos_policy(policy_for(2));
    CHECK(eventually([&] { return sl() == 2; }, 35s));
    fixture.rig.gate().set_fault({});
    CHECK(single_queries == 0);
}

} // namespace sacache::test
