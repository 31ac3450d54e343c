#include "support/ibsim/fabric_fixture.hpp"

#include <functional>

namespace sacache::test {
namespace {

struct GroupFixture : FabricFixture {
    using FabricFixture::FabricFixture;

    Request join(uint8_t state = 1) const { return join_request(group, host.gid(), state); }
    Request leave(uint8_t state = 1) const { return leave_request(group, host.gid(), state); }
    unsigned state() { return join_state(group); }

    // A new process that has joined.
    Client holder(uint8_t state = 1)
    {
        auto client = host.cached_client();
        REQUIRE(client.ask(join(state)).ok());
        return client;
    }

    bool leaves_within(Duration limit)
    {
        return eventually([&] { return state() == 0; }, limit);
    }

    // For longer than the agent takes to act on a death.
    bool stays_member()
    {
        return throughout(2500ms, [&] { return state() != 0; });
    }

    // Lets the SA assign the MGID, which becomes the scene's group.
    Client creator_of_anonymous_group()
    {
        auto client = host.cached_client();
        const auto created = client.ask(join_request({}, host.gid()));
        REQUIRE(created.ok());
        std::ranges::copy(created.member().mgid, group.begin());
        return client;
    }

    RawGid group = test_mgid(1);
};

std::vector<Request> varied_joins(const GroupFixture& scene)
{
    std::vector<Request> joins;
    const auto vary = [&](uint64_t components, const std::function<void(umad_sa_mcmember_record&)>& change) {
        change(joins.emplace_back(scene.join().add_components(components)).member());
    };
    vary(0, [](auto&) {});
    vary(0, [](auto& record) { record.qkey ^= htobe32(1); });
    vary(0, [](auto& record) { record.tclass = 5; });
    vary(0, [](auto& record) { record.pkey = htobe16(0x8001); });
    vary(0, [](auto& record) { record.pkey = htobe16(0x7fff); });
    vary(0, [](auto& record) { record.sl_flow_hop = umad_sa_mcm_set_sl_flow_hop(3, 0, 0); });
    vary(0, [](auto& record) { record.sl_flow_hop = umad_sa_mcm_set_sl_flow_hop(0, 9, 0); });
    vary(0, [](auto& record) { record.scope_state &= 0xf0; });
    vary(UMAD_SA_MCM_COMP_MASK_MLID, [](auto& record) { record.mlid = htobe16(0xc123); });
    vary(UMAD_SA_MCM_COMP_MASK_SCOPE, [](auto& record) { record.scope_state = 0x51; });
    vary(UMAD_SA_MCM_COMP_MASK_HOP_LIMIT, [](auto& record) { record.sl_flow_hop = htobe32(7); });
    for (const uint8_t selector : {0, 1, 2, 3}) {
        for (const uint8_t value : {2, 3, 4, 5}) {
            const uint8_t field = umad_sa_set_rate_mtu_or_life(selector, value);
            vary(UMAD_SA_MCM_COMP_MASK_MTU | UMAD_SA_MCM_COMP_MASK_MTU_SEL, [&](auto& record) { record.mtu = field; });
            vary(UMAD_SA_MCM_COMP_MASK_RATE | UMAD_SA_MCM_COMP_MASK_RATE_SEL,
                 [&](auto& record) { record.rate = field; });
        }
    }
    joins.emplace_back(scene.leave()).mad.mad_hdr.method = UMAD_METHOD_SET; // With the fewest components.
    return joins;
}

} // namespace

TEST_CASE("three processes cause one join, and the port stays a member until the last of them is killed")
{
    GroupFixture scene;
    auto leaver = scene.holder();
    auto victim = scene.holder();
    auto last = scene.holder();
    CHECK(scene.traffic.joins() == 1);

    CHECK(leaver.ask(scene.leave()).ok());
    victim.kill();
    CHECK(scene.stays_member());
    CHECK(scene.traffic.leaves() == 0);

    last.kill();
    CHECK(scene.leaves_within(2s));
    CHECK(scene.traffic.leaves() == 1);
}

TEST_CASE("without the preload, the first leave evicts all three processes")
{
    GroupFixture scene;
    std::array processes{scene.host.plain_client(), scene.host.plain_client(), scene.host.plain_client()};
    for (auto& process : processes)
        REQUIRE(process.ask(scene.join()).ok());
    CHECK(scene.traffic.joins() == 3);
    CHECK(scene.state() == 1);
    CHECK(processes[0].ask(scene.leave()).ok());
    CHECK(scene.state() == 0);
}

TEST_CASE("a later join is granted or refused with the very response that OpenSM would give")
{
    GroupFixture scene;
    auto first = scene.holder();
    auto second = scene.host.cached_client();
    unsigned refused = 0;
    for (const auto& join : varied_joins(scene)) {
        INFO(to_hex({reinterpret_cast<const uint8_t*>(&join.mad), 112}));
        const auto expected = scene.witness.ask(join);
        CHECK(second.ask(join).content() == expected.content());
        refused += !expected.ok();
    }
    CHECK(refused >= 10);
}

TEST_CASE("joins and leaves get OpenSM's responses, whether or not they reach it")
{
    GroupFixture scene;
    const auto joined = scene.witness.ask(scene.join()).content();
    const auto left = scene.witness.ask(scene.leave()).content();

    std::array processes{scene.host.cached_client(), scene.host.cached_client()};
    for (auto& process : processes)
        CHECK(process.ask(scene.join()).content() == joined);
    for (auto& process : processes)
        CHECK(process.ask(scene.leave()).content() == left);
    CHECK(scene.state() == 0);
    scene.check_answer(processes[0], scene.leave());
}

TEST_CASE("a refused join holds nothing")
{
    GroupFixture scene;
    auto holder = scene.holder();
    auto refused = scene.host.cached_client();
    auto mismatched = scene.join();
    mismatched.member().qkey = 0;
    CHECK(refused.ask(mismatched).status() == UMAD_SA_STATUS_REQ_INVALID << 8);
    CHECK(holder.ask(scene.leave()).ok());
    CHECK(scene.state() == 0);
}

TEST_CASE("each of the four JoinState bits is counted by itself")
{
    GroupFixture scene;
    // A full member elsewhere keeps the group in being.
    auto& remote = scene.fabric.host(1);
    REQUIRE(remote.plain_client().ask(join_request(scene.group, remote.gid())).ok());

    auto first = scene.holder(0b0011);
    auto second = scene.holder(0b1110);
    CHECK(scene.state() == 0b1111);
    // The port stays a full member for as long as anybody holds the group.
    CHECK(first.ask(scene.leave(0b0011)).ok());
    CHECK(scene.state() == 0b1111);
    CHECK(second.ask(scene.leave(0b0100)).ok());
    CHECK(scene.state() == 0b1011);
    second.kill();
    CHECK(scene.leaves_within(2s));
}

TEST_CASE("a leave by a process that holds nothing evicts nobody")
{
    GroupFixture scene;
    auto holder = scene.holder();
    scene.host.cached_client().ask(scene.leave());
    CHECK(scene.state() == 1);
    CHECK(scene.traffic.leaves() == 0);
}

TEST_CASE("a process that joins twice leaves once")
{
    GroupFixture scene;
    auto holder = scene.holder();
    CHECK(holder.ask(scene.join()).ok());
    CHECK(holder.ask(scene.leave()).ok());
    CHECK(scene.state() == 0);
}

TEST_CASE("processes that race to join and leave never evict one another")
{
    GroupFixture scene;
    std::vector<Request> churn;
    for (int round = 0; round < 100; ++round) {
        churn.push_back(scene.join());
        churn.push_back(scene.leave());
    }
    std::array racers{scene.host.cached_client(), scene.host.cached_client(), scene.host.cached_client()};
    auto watcher = scene.host.cached_client();
    for (auto& racer : racers)
        racer.begin_asking(churn);
    for (int round = 0; round < 50; ++round) {
        REQUIRE(watcher.ask(scene.join()).ok());
        REQUIRE(scene.state() == 1);
        REQUIRE(watcher.ask(scene.leave()).ok());
    }
    for (auto& racer : racers)
        CHECK(std::ranges::count_if(racer.responses(), &Response::ok) == std::ssize(churn));
    CHECK(scene.state() == 0);
}

TEST_CASE("a join that times out leaves no hold behind")
{
    GroupFixture scene;
    scene.host.start_agent();
    auto unlucky = scene.host.cached_client();
    auto join = scene.join();
    join.timeout_ms = 1500;
    scene.traffic.drop(UMAD_METHOD_SET, UMAD_SA_ATTR_MCMEMBER_REC);
    unlucky.send(join);
    CHECK(unlucky.receive().header().status == ETIMEDOUT);
    scene.traffic.drop(UMAD_METHOD_SET, UMAD_SA_ATTR_MCMEMBER_REC, false);

    auto holder = scene.holder();
    CHECK(scene.state() == 1);
    CHECK(holder.ask(scene.leave()).ok());
    CHECK(scene.leaves_within(2s));
}

TEST_CASE("a hold outlives the closing of the port, and is left through a new one")
{
    GroupFixture scene;
    auto holder = scene.holder();
    holder.close_port();
    CHECK(scene.stays_member());
    holder.open_port();
    CHECK(holder.ask(scene.leave()).ok());
    CHECK(scene.state() == 0);
}

TEST_CASE("a hold outlives the closing of all of sacache's fds")
{
    GroupFixture scene;
    auto holder = scene.holder();
    holder.tell("close-fds");
    CHECK(scene.stays_member());
    holder.kill();
    CHECK(scene.leaves_within(2s));
}

TEST_CASE("a holder that exits without leaving is left for")
{
    GroupFixture scene;
    auto holder = scene.holder();
    check_quiet_exit(holder);
    CHECK(scene.leaves_within(2s));
}

TEST_CASE("a child forked after the join keeps the hold when its parent dies")
{
    GroupFixture scene;
    auto parent = scene.holder();
    const pid_t child = parent.fork_sleeper();
    parent.kill();
    CHECK(scene.stays_member());
    kill_descendant(child);
    CHECK(scene.leaves_within(2s));
}

TEST_CASE("a group created with a zero MGID is created once, and counted from then on")
{
    GroupFixture scene;
    auto creator = scene.creator_of_anonymous_group();
    auto second = scene.holder();
    CHECK(scene.traffic.joins() == 1);
    CHECK(creator.ask(scene.leave()).ok());
    CHECK(scene.state() == 1);
    second.kill();
    CHECK(scene.leaves_within(2s));
}

TEST_CASE("joins for another port are passed on, and never undone")
{
    GroupFixture scene;
    auto client = scene.host.cached_client();
    const auto for_other = with_sa_key(join_request(scene.group, Fabric::gid(5)));
    CHECK(client.ask(for_other).ok());
    scene.check_answer(client, join_request(scene.group, Fabric::gid(5)));
    CHECK(scene.traffic.joins() == 3);
    client.kill();
    CHECK(throughout(2500ms, [&] { return scene.join_state(scene.group, 5) == 1; }));
}

TEST_CASE("queries by MGID are served from the cache, and those about a member are not")
{
    GroupFixture scene;
    REQUIRE(scene.witness.ask(scene.join()).ok());
    auto client = scene.host.cached_client();
    const auto queries_when_repeated = [&](const Request& query) {
        scene.check_answer(client, query);
        const auto expected = scene.witness.ask(query).content();
        scene.traffic.reset();
        CHECK(client.ask(query.again()).content() == expected);
        return scene.traffic.member_queries();
    };
    CHECK(queries_when_repeated(group_query(scene.group)) == 0);
    CHECK(queries_when_repeated(group_query(scene.group, UMAD_SA_METHOD_GET_TABLE)) == 0);

    auto about_member = group_query(scene.group).add_components(UMAD_SA_MCM_COMP_MASK_PORT_GID);
    std::ranges::copy(scene.host.gid(), about_member.member().portgid);
    CHECK(queries_when_repeated(about_member) == 1);
    CHECK(queries_when_repeated(group_query(test_mgid(2))) == 1);
}

TEST_CASE("a group that is deleted elsewhere is no longer served")
{
    GroupFixture scene;
    scene.host.start_agent();
    auto& remote = scene.fabric.host(1);
    auto owner = remote.plain_client();
    REQUIRE(owner.ask(join_request(scene.group, remote.gid())).ok());
    auto client = scene.host.cached_client();
    REQUIRE(client.ask(group_query(scene.group)).ok());
    REQUIRE(eventually([&] { return scene.host.hears_notices(); }));

    REQUIRE(owner.ask(leave_request(scene.group, remote.gid())).ok());
    CHECK(eventually([&] { return !client.ask(group_query(scene.group)).ok(); }, 2s));
}

TEST_CASE("the agent does not leave a group that the port was in before")
{
    GroupFixture scene;
    REQUIRE(scene.witness.ask(scene.join()).ok());
    scene.holder().kill();
    CHECK(scene.stays_member());
}

TEST_CASE("the agent does not leave a group of IPoIB")
{
    GroupFixture scene;
    scene.group = make_gid(0xff12'401b'ffff'0000, 0xffff'ffff);
    auto join = scene.leave();
    join.mad.mad_hdr.method = UMAD_METHOD_SET;
    REQUIRE(scene.host.cached_client().ask(join).ok());
    CHECK(scene.stays_member());
}

TEST_CASE("with on_exit set to keep, the agent does not leave for the dead")
{
    GroupFixture scene({}, "on_exit = \"keep\"\n");
    scene.holder().kill();
    CHECK(scene.stays_member());
}

TEST_CASE("a leave that the SA does not answer is repeated until it does")
{
    GroupFixture scene;
    auto holder = scene.holder();
    scene.traffic.drop(UMAD_SA_METHOD_DELETE, UMAD_SA_ATTR_MCMEMBER_REC);
    holder.kill();
    CHECK(eventually([&] { return scene.traffic.leaves() >= 3; }));
    CHECK(scene.state() == 1);
    scene.traffic.drop(UMAD_SA_METHOD_DELETE, UMAD_SA_ATTR_MCMEMBER_REC, false);
    CHECK(scene.leaves_within(wait_limit));
}

TEST_CASE("a user past the limit on holds is told that there are no resources")
{
    GroupFixture scene({}, "max_holds = 2\n");
    auto holder = scene.holder();
    CHECK(holder.ask(join_request(test_mgid(2), scene.host.gid())).ok());
    CHECK(holder.ask(join_request(test_mgid(3), scene.host.gid())).status() == UMAD_SA_STATUS_NO_RESOURCES << 8);
    CHECK(scene.join_state(test_mgid(3)) == 0);

    CHECK(holder.ask(scene.leave()).ok());
    CHECK(holder.ask(join_request(test_mgid(3), scene.host.gid())).ok());
}

TEST_CASE("after OpenSM restarts, a sleeping holder's membership is back within 15 s with its old MLID" *
          doctest::test_suite("waiting"))
{
    GroupFixture scene({}, "");
    // This group takes the first free MLID and does not come back, so the old one is given only if asked for.
    REQUIRE(scene.witness.ask(join_request(test_mgid(2), scene.host.gid())).ok());
    auto holder = scene.holder();
    const auto mlid = scene.witness.ask(group_query(scene.group)).member().mlid;

    scene.fabric.restart_sm();
    CHECK(eventually([&] { return scene.state() == 1; }, 15s));
    CHECK(scene.witness.ask(group_query(scene.group)).member().mlid == mlid);
    holder.kill();
    CHECK(scene.leaves_within(2s));
}

TEST_CASE("after a failover to an SM on another host, a sleeping holder's membership is back within 15 s" *
          doctest::test_suite("waiting"))
{
    GroupFixture scene({}, "");
    auto holder = scene.holder();
    scene.fabric.fail_over_to(9);
    auto witness = scene.host.plain_client();
    const auto state = [&] { return witness.join_state(scene.group, scene.host.gid()); };
    CHECK(eventually([&] { return state() == 1; }, 15s));
    holder.kill();
    CHECK(eventually([&] { return state() == 0; }, 2s));
}

TEST_CASE("a hold that cannot be restored after OpenSM restarts is shown as broken" * doctest::test_suite("waiting"))
{
    GroupFixture scene({}, "");
    auto creator = scene.creator_of_anonymous_group();
    CHECK_FALSE(contains(succeeds(scene.host.sacache({"groups"})), "broken"));
    scene.fabric.restart_sm();
    CHECK(eventually([&] {
        std::this_thread::sleep_for(500ms);
        return contains(scene.host.sacache({"groups"}).out, "broken");
    }));
}

TEST_CASE("a membership survives the agent's death, and the next agent ends it with its holder")
{
    GroupFixture scene;
    auto holder = scene.holder();
    scene.host.kill_agent();
    CHECK(scene.stays_member());
    scene.host.start_agent();
    CHECK(scene.stays_member());
    holder.kill();
    CHECK(scene.leaves_within(5s));
}

TEST_CASE("an agent that is stopped and started again keeps the living holders' groups and leaves the dead ones'")
{
    GroupFixture scene;
    auto living = scene.host.cached_client();
    REQUIRE(living.ask(join_request(test_mgid(2), scene.host.gid())).ok());
    auto doomed = scene.holder();
    scene.host.stop_agent();
    doomed.kill();
    CHECK(scene.state() == 1);

    scene.host.start_agent();
    CHECK(scene.leaves_within(5s));
    CHECK(scene.join_state(test_mgid(2)) == 1);
}

TEST_CASE("while no agent can run, a leave does not evict the other holder")
{
    GroupFixture scene;
    auto leaver = scene.holder();
    auto other = scene.holder();
    scene.host.configure("this is not TOML");
    scene.host.kill_agent();
    CHECK(leaver.ask(scene.leave()).ok());
    CHECK(scene.state() == 1);

    scene.host.configure("");
    scene.host.start_agent();
    other.kill();
    CHECK(scene.leaves_within(5s));
}

TEST_CASE("a join made on the wire while no agent could run is counted once one does")
{
    GroupFixture scene({}, "this is not TOML");
    auto early = scene.holder();
    REQUIRE(eventually([&] { return scene.host.agent_pid() == 0; }));
    scene.host.configure("");
    scene.host.start_agent();

    auto late = scene.holder();
    CHECK(late.ask(scene.leave()).ok());
    CHECK(scene.stays_member());
    check_mentions(succeeds(scene.host.sacache({"groups"})), std::to_string(early.pid()));
}

TEST_CASE("a torn or corrupt journal is reported, and causes no leave for a living holder")
{
    for (const bool torn : {true, false}) {
        CAPTURE(torn);
        GroupFixture scene;
        auto living = scene.holder();
        auto doomed = scene.holder();
        scene.host.kill_agent();
        doomed.kill();
        auto journal = read_file(scene.host.run_file("journal-"));
        REQUIRE(journal.size() > 16);
        if (torn)
            journal.resize(journal.size() - 5);
        else
            journal[journal.size() / 2] ^= 0x55;
        write_file(scene.host.run_file("journal-"), journal);

        auto& agent = scene.host.start_agent();
        CHECK(scene.stays_member());
        check_mentions(agent.errors(), "journal");
    }
}

TEST_CASE("sacache groups names the group, its MLID and each holder")
{
    GroupFixture scene;
    const std::array holders{scene.holder(), scene.holder()};
    const auto listing = succeeds(scene.host.sacache({"groups"}));
    check_mentions(listing, gid_text(scene.group));
    const auto record = scene.witness.ask(group_query(scene.group)).member();
    check_mentions(listing, to_hex({reinterpret_cast<const uint8_t*>(&record.mlid), sizeof record.mlid}));
    check_mentions(listing, "umad-client");
    for (const auto& holder : holders)
        check_mentions(listing, std::to_string(holder.pid()));
}

TEST_CASE("reloading the config drops no group")
{
    GroupFixture scene;
    auto holder = scene.holder();
    scene.host.configure("max_age = \"1m\"\ncapacity = 5000\n");
    succeeds(scene.host.sacache({"reload"}));
    CHECK(scene.stays_member());
    CHECK(scene.traffic.leaves() == 0);
    holder.kill();
    CHECK(scene.leaves_within(2s));
}

} // namespace sacache::test
