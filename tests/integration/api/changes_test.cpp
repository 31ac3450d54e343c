// Groups, and learning that a path or a group has changed, through the C API.
#include "integration/api/remote.hpp"
#include "support/fake/opensm_fabric.hpp"

namespace sacache::test {
namespace {

sacache_membership membership_of(const RawGid& mgid)
{
    Request join = join_request(mgid, {}, 0);
    const uint64_t defaults = UMAD_SA_MCM_COMP_MASK_PORT_GID | UMAD_SA_MCM_COMP_MASK_JOIN_STATE;
    return {sizeof(sacache_membership), be64toh(join.mad.comp_mask) & ~defaults, join.member(), 50'000};
}

void wait_for_subscription(FakeHost& rig, uint16_t trap)
{
    REQUIRE(eventually([&] { return rig.is_subscribed(trap); }));
}

} // namespace

TEST_CASE("joins through the API and through libibumad are counted together")
{
    OpenSmFabric rig;
    rig.start_agent();
    const RawGid mgid = test_mgid(1);
    Remote first(rig.plain());
    Remote second(rig.plain());
    Client third(rig.cached());
    const Returned joined = first.call("join", membership_of(mgid));
    REQUIRE(joined.result == 0);
    CHECK(be16toh(joined.as<umad_sa_mcmember_record>().mlid) >= 0xc000);
    CHECK(second.call("join", membership_of(mgid)).bytes == joined.bytes);
    CHECK(third.ask(join_request(mgid, rig_host(0).gid())).ok());
    auto mismatched = membership_of(mgid);
    mismatched.record.qkey = 7;
    CHECK(second.call("join", mismatched).result == -EREMOTEIO);

    CHECK(first.call("leave", membership_of(mgid)).result == 0);
    CHECK(third.ask(leave_request(mgid, rig_host(0).gid())).ok());
    CHECK(second.call("close").result == 0);
    CHECK(rig.gate().traffic().joins == 1);
    CHECK(rig.join_state(mgid) == 1);
    second.process().kill();
    CHECK(eventually([&] { return rig.join_state(mgid) == 0; }));
}

TEST_CASE("without an agent a group is made, joined and left on the wire")
{
    OpenSmFabric rig;
    for (const Command& command : {without_agent(rig.plain()), rig.plain().with("SACACHE_MODE", "off")}) {
        Remote remote(command);
        const Returned made = remote.call("join", membership_of({}));
        REQUIRE(made.result == 0);
        const auto mgid = made.as<RawGid>();
        CHECK(rig.join_state(mgid) == 1);
        CHECK(remote.call("leave", membership_of(mgid)).result == 0);
        CHECK(rig.join_state(mgid) == 0);
    }
    CHECK(rig.agent_pid() == 0);
}

TEST_CASE("a watcher hears that a path has gone, come back and changed, and nothing else")
{
    FakeFabric rig;
    Process& agent = rig.start_agent();
    Remote remote(rig.plain());
    for (const int host : {5, 6})
        REQUIRE(remote.call("watch-path", query_to(host), context_of(host), path_to(host)).result == 0);
    wait_for_subscription(rig, 64);
    wait_for_subscription(rig, 65);

    rig.with_sa([](ModelSa& sa) { sa.set_up(5, false); });
    const sacache_event gone = remote.next_event();
    CHECK(gone.type == SACACHE_EVENT_PATH_CHANGED);
    CHECK(gone.context == context_of(5));
    CHECK(gone.result == -ENXIO);
    rig.with_sa([](ModelSa& sa) { sa.set_up(5, true); });
    CHECK(is_path_to(remote.next_event().path, 5));

    // A flush makes it ask again for both, of which one differs.
    const auto check_hears_of_sl = [&](uint8_t sl) {
        const sacache_event changed = remote.next_event();
        CHECK(changed.context == context_of(6));
        CHECK(be16toh(changed.path.qosclass_sl) == sl);
        CHECK(remote.has_no_event(200));
    };
    rig.with_sa([](ModelSa& sa) { sa.set_sl(6, 11); });
    REQUIRE(rig.sacache({"flush"}).status == 0);
    check_hears_of_sl(11);

    rig.with_sa([](ModelSa& sa) { sa.set_sl(6, 12); });
    agent.kill();
    check_hears_of_sl(12);
}

TEST_CASE("a watch reports a path that is stale already, and its events end with it")
{
    FakeFabric rig;
    Remote remote(rig.plain());
    for (int host = 0; host < 300; ++host)
        REQUIRE(remote.call("watch-path", query_to(host), context_of(1), path_to(host == 299 ? 0 : host)).result == 0);
    CHECK(is_path_to(remote.next_event().path, 299));

    REQUIRE(remote.call("watch-path", query_to(1), context_of(1)).result == 0);
    REQUIRE(remote.call("watch-path", query_to(2), context_of(2)).result == 0);
    CHECK(remote.call("unwatch", context_of(1)).result == 0);
    CHECK(remote.call("unwatch", context_of(1)).result == -ENOENT);
    CHECK(is_path_to(remote.next_event().path, 2));
    CHECK(remote.has_no_event(200));
}

TEST_CASE("a watcher hears that a group has been deleted, and made again otherwise")
{
    FakeFabric rig;
    rig.start_agent();
    Remote owner(rig.plain());
    Remote watcher(rig.plain());
    auto membership = membership_of(test_mgid(2));
    const auto granted = owner.call("join", membership).as<umad_sa_mcmember_record>();
    REQUIRE(watcher.call("watch-group", granted, context_of(7)).result == 0);
    wait_for_subscription(rig, 66);
    wait_for_subscription(rig, 67);
    CHECK(watcher.has_no_event(200));

    REQUIRE(owner.call("leave", membership).result == 0);
    const sacache_event deleted = watcher.next_event();
    CHECK(deleted.type == SACACHE_EVENT_GROUP_CHANGED);
    CHECK(deleted.result == -ENXIO);

    membership.record.qkey = htobe32(0x2222);
    REQUIRE(owner.call("join", membership).result == 0);
    const sacache_event made = watcher.next_event();
    CHECK(made.context == context_of(7));
    CHECK(made.group.qkey == membership.record.qkey);
}

} // namespace sacache::test
