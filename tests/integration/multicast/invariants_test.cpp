// Joins and leaves are never worse than the wire. The SA is stock OpenSM, and the control is the same case without
// sacache.
#include "hold_fixture.hpp"
#include "support/skip.hpp"

#include <doctest/doctest.h>
#include <random>
#include <sys/resource.h>
#include <sys/stat.h>
#include <utility>

namespace sacache::test {
namespace {

bool is_member_request(const umad_sa_packet& request, uint8_t method)
{
    return request.mad_hdr.method == method && be16toh(request.mad_hdr.attr_id) == UMAD_SA_ATTR_MCMEMBER_REC;
}

struct ControlledFixture : HoldFixture {
    // For longer than the agent takes to act on a death.
    bool sends_no_leave()
    {
        return throughout(1s, [&] { return rig.gate().traffic().leaves == 0; });
    }
    // Makes the process unable to write its hold file, in one of two ways. False if that cannot be done here.
    bool disable_hold_file(Client& client, bool drops_privileges)
    {
        const rlimit nothing{};
        chmod(rig.directory().c_str(), 0755);
        return drops_privileges ? client.tell("become " + to_hex(bytes_of(uid_t{65534}))) == "0"
                                : prlimit(client.pid(), RLIMIT_FSIZE, &nothing, nullptr) == 0;
    }

    // Call it first. The case runs twice.
    void with_and_without_sacache()
    {
        SUBCASE("on the wire")
        {
            is_cached = false;
        }
        SUBCASE("with sacache")
        {
            agent = &rig.start_agent();
        }
    }
    void signal_agent(int number) const
    {
        if (agent)
            agent->signal(number);
    }

    Process* agent = nullptr;
};

} // namespace

TEST_CASE_FIXTURE(ControlledFixture,
                  "leaves that are queued for a dead holder do not evict who joins on the wire meanwhile")
{
    constexpr unsigned groups = 20;
    rig.configure("max_outstanding = 1\n");
    with_and_without_sacache();
    Client doomed = process();
    for (unsigned group = 1; group <= groups; ++group)
        REQUIRE(doomed.ask(join(group)).ok());
    Client late = process();
    rig.gate().set_script([](const umad_sa_packet& request) {
        return Fault{.delay = is_member_request(request, UMAD_SA_METHOD_DELETE) ? 500ms : 0ms};
    });
    doomed.kill();
    REQUIRE(eventually([&] { return !is_cached || rig.gate().traffic().leaves > 0; }));
    signal_agent(SIGSTOP);

    for (unsigned group = 1; group <= groups; ++group)
        REQUIRE(late.ask(hasty(join(group))).ok());
    rig.gate().take_traffic();
    signal_agent(SIGCONT);
    CHECK(sends_no_leave());
    for (unsigned group = 1; group <= groups; ++group)
        CHECK(state(group) == 1);
}

TEST_CASE_FIXTURE(ControlledFixture, "an agent that is stopped just as it sends a leave evicts nobody when it goes on")
{
    Process stopping(
        rig.cached({sacache_program(), "agent"}, build_path("tests/integration/multicast/libstop-at-leave.so")));
    REQUIRE(eventually([&] { return rig.sacache({"status"}).status == 0; }));
    holder().kill();
    REQUIRE(
        eventually([&] { return contains(read_file("/proc/" + std::to_string(stopping.pid()) + "/stat"), ") T "); }));

    Client late = process();
    REQUIRE(late.ask(hasty(join())).ok());
    stopping.signal(SIGCONT);
    CHECK(sends_no_leave());
    CHECK(state() == 1);
    late.kill();
    CHECK(comes_to(0));
}

TEST_CASE_FIXTURE(ControlledFixture, "a joiner that cannot write its hold file is not evicted when the others end")
{
    with_and_without_sacache();
    unsigned group = 0;
    for (const bool drops_privileges : {false, true})
        for (const bool is_agent_stopped : {false, true}) {
            CAPTURE(drops_privileges);
            CAPTURE(is_agent_stopped);
            Client other = holder(++group);
            Client unrecorded = process();
            if (!disable_hold_file(unrecorded, drops_privileges))
                return skip("only root can drop its privileges");
            signal_agent(is_agent_stopped ? SIGSTOP : SIGCONT);
            REQUIRE(unrecorded.ask(hasty(join(group))).ok());
            other.kill();
            rig.gate().take_traffic();
            signal_agent(SIGCONT);
            CHECK(sends_no_leave());
            CHECK(state(group) == 1);
            unrecorded.kill();
            // Whether it is left now does not matter, as long as that is over before the next round.
            CHECK(eventually(
                [&] { return !is_cached || !contains(rig.sacache({"groups"}).out, gid_text(test_mgid(group))); }));
        }
}

TEST_CASE_FIXTURE(ControlledFixture,
                  "a joiner with no hold file is protected from the next agent, and its leave evicts nobody")
{
    agent = &rig.start_agent();
    Client doomed = holder(1);
    Client other = holder(2);
    Client unrecorded = process();
    if (!disable_hold_file(unrecorded, true))
        return skip("only root can drop its privileges");
    agent->kill();
    doomed.kill();
    REQUIRE(unrecorded.ask(hasty(join(1))).ok());
    REQUIRE(unrecorded.ask(hasty(join(2))).ok());
    CHECK(unrecorded.ask(hasty(leave(2))).ok());
    rig.start_agent();
    CHECK(sends_no_leave());
    unrecorded.kill();
    CHECK(comes_to(0, 1));
    CHECK(state(2) == 1);
}

TEST_CASE_FIXTURE(ControlledFixture,
                  "a program that joins and leaves a shared group cuts the host off only on the wire")
{
    with_and_without_sacache();
    const RawGid broadcast = make_gid(0xff12'401b'ffff'0000, 0xffff'ffff);
    for (const RawGid& mgid : {broadcast, test_mgid(1)}) {
        CAPTURE(gid_text(mgid));
        Request request = join_request(mgid, rig_host(0).gid());
        if (mgid == broadcast)
            request.mad.comp_mask = leave().mad.comp_mask;
        rig.ask_sa(request);
        REQUIRE(rig.join_state(mgid) == 1);

        Client program = process();
        REQUIRE(program.ask(request.again()).ok());
        CHECK(program.ask(leave_request(mgid, rig_host(0).gid())).ok());
        program.kill();
        CHECK(rig.join_state(mgid) == (is_cached ? 1 : 0));
    }
    if (!is_cached)
        return;
    // Nor does a leave by a process that never joined, with an agent or without.
    CHECK(process().ask(leave_request(broadcast, rig_host(0).gid())).ok());
    forbid_agents();
    agent->kill(SIGTERM);
    CHECK(process().ask(leave_request(broadcast, rig_host(0).gid())).ok());
    CHECK(sends_no_leave());
}

TEST_CASE_FIXTURE(ControlledFixture,
                  "when the full member goes first, the others stay and OpenSM still frees the group")
{
    with_and_without_sacache();
    for (const uint8_t bit : {8, 2}) {
        CAPTURE(+bit);
        Client first = holder(bit, 1);
        Client second = holder(bit, bit);
        CHECK(first.ask(leave(bit, 1)).ok());
        CHECK((state(bit) & bit) == (is_cached ? bit : 0));
        CHECK(second.ask(leave(bit, bit)).ok() == is_cached);
        CHECK(state(bit) == 0);
        const bool is_leaked = Client(rig.plain()).ask(group_query(test_mgid(bit))).ok();
        CHECK(is_leaked == (!is_cached && bit == 8));
    }
}

TEST_CASE_FIXTURE(ControlledFixture,
                  "with no agent, leaves that were answered locally do not make OpenSM leak the group")
{
    forbid_agents();
    Client full = holder(1, 1);
    Client sender = holder(1, 8);
    CHECK(sender.ask(leave(1, 8)).ok());
    CHECK(full.ask(leave(1, 1)).ok());
    REQUIRE(eventually([&] { return rig.agent_pid() == 0; }));
    rig.configure("");
    rig.start_agent();
    CHECK(eventually([&] { return !Client(rig.plain()).ask(group_query(test_mgid(1))).ok(); }, 10s));
}

// The SA takes 60% of the timeout, so that two round trips are too many. The times are long for a loaded machine.
TEST_CASE_FIXTURE(ControlledFixture, "a join succeeds against a slow SA, whatever else its group has under way")
{
    with_and_without_sacache();
    const auto timely = [](const Request& request) { return with_timeout(request, 2s); };
    Client first = process();
    Client second = process();
    REQUIRE(first.ask(join(2)).ok());
    REQUIRE(first.ask(join(3)).ok());
    rig.gate().take_traffic();
    rig.gate().set_fault({.delay = 1200ms});

    // Behind the probe, behind a leave, behind a join of another bit, and behind a join that will be refused.
    Request mismatched = join(3, 8);
    mismatched.member().qkey = 0;
    for (const Request& request : {leave(2), join(4, 8), mismatched})
        REQUIRE(first.send(timely(request)) == 0);
    REQUIRE(eventually([&] { return rig.gate().traffic().leaves == 1; }));
    for (const Request& request : {join(1), join(2), join(4, 1), join(3, 8)})
        REQUIRE(second.send(timely(request)) == 0);
    for (int answer = 0; answer < 4; ++answer)
        CHECK(second.receive().ok());
    CHECK(state(2) == 1);
    CHECK(state(4) == 9);

    // The probe was answered first, so the group is known not to be shared.
    second.kill();
    CHECK(comes_to(is_cached ? 0 : 1));
}

TEST_CASE_FIXTURE(ControlledFixture, "1,000 joins reach the SA while their sender does something else")
{
    constexpr unsigned groups = 1'000;
    SUBCASE("on the wire")
    {
        is_cached = false;
    }
    SUBCASE("with an agent that starts itself") {}
    SUBCASE("with an agent that is stopped for a while")
    {
        agent = &rig.start_agent();
    }
    SUBCASE("with an agent that stays stopped")
    {
        rig.start_agent().signal(SIGSTOP);
    }
    Client client = process();
    signal_agent(SIGSTOP);
    for (unsigned group = 1; group <= groups; ++group)
        REQUIRE(client.send(join(group)) == 0);
    signal_agent(SIGCONT);
    for (unsigned group = 1; group <= groups; ++group)
        REQUIRE(eventually([&] { return state(group) == 1; }, 20s));
    for (unsigned group = 1; group <= groups; ++group)
        REQUIRE(client.receive().ok());
}

TEST_CASE_FIXTURE(ControlledFixture, "256 ranks join 17 groups each")
{
    with_and_without_sacache();
    std::vector<Request> joins;
    for (unsigned group = 1; group <= 17; ++group)
        joins.push_back(join(group));
    std::vector<Client> ranks;
    for (int rank = 0; rank < 256; ++rank)
        REQUIRE(std::ranges::all_of(ranks.emplace_back(process()).ask_all(joins), &Response::ok));
    CHECK(rig.gate().traffic().joins == (is_cached ? 17 : 256 * 17));
}

namespace {

// Processes join, leave and die in a few groups, while the agent is stopped and continued at random moments.
// The gate sees every request in the SA's order, so an eviction is noticed even if it is repaired at once.
class RandomStops : public ControlledFixture {
public:
    RandomStops(unsigned seed, bool with_sacache) : random_(seed)
    {
        is_cached = with_sacache;
        agent = is_cached ? &rig.start_agent() : nullptr;
        for (Member& member : members_)
            member.client.emplace(process());
        rig.gate().set_script([this](const umad_sa_packet& request) {
            observe(request);
            return Fault{};
        });
    }
    ~RandomStops() { rig.gate().set_fault({}); }

    void run(unsigned joins)
    {
        for (bool is_stopped = false; joins_ < joins;) {
            for (Member& member : members_)
                begin_step(member);
            if (below(is_stopped ? 2 : 4) == 0) {
                std::this_thread::sleep_for(std::chrono::microseconds(below(300)));
                is_stopped = !is_stopped;
                stops += is_stopped;
                signal_agent(is_stopped ? SIGSTOP : SIGCONT);
            }
            for (Member& member : members_)
                end_step(member);
        }
    }

    std::atomic<unsigned> evictions = 0;
    std::atomic<unsigned> joins_on_wire = 0;
    unsigned stops = 0;

private:
    struct Member {
        std::optional<Client> client;
        bool is_waiting = false;
        // The group that it holds or is joining, and the TID of that join.
        std::atomic<unsigned> group = 0;
        std::atomic<uint32_t> tid = 0;
        // From when the SA or the agent has granted the join.
        std::atomic<bool> relies_on_it = false;
    };

    unsigned below(unsigned limit) { return random_() % limit; }

    void begin_step(Member& member)
    {
        member.relies_on_it = false;
        member.tid = 0;
        const unsigned held = member.group.exchange(0);
        if (held && below(20) == 0) {
            member.client->kill();
            member.client.emplace(process());
            return;
        }
        const unsigned group = held ? held : 1 + below(3);
        const Request request = with_timeout(held ? leave(group) : join(group), 80ms, 400);
        if (!held) {
            member.group = group;
            member.tid = request.tid();
            ++joins_;
        }
        REQUIRE(member.client->send(request) == 0);
        member.is_waiting = true;
    }

    void end_step(Member& member)
    {
        if (!std::exchange(member.is_waiting, false))
            return;
        const Response response = member.client->receive();
        if (!member.group)
            return;
        REQUIRE_MESSAGE(response.ok(), response.content());
        member.relies_on_it = true;
        evictions += state(member.group) == 0;
    }

    void observe(const umad_sa_packet& request)
    {
        for (Member& member : members_) {
            if (read_at<RawGid>(request.data) != test_mgid(member.group))
                continue;
            if (is_member_request(request, UMAD_SA_METHOD_DELETE)) {
                evictions += member.relies_on_it;
            } else if (static_cast<uint32_t>(be64toh(request.mad_hdr.tid)) == member.tid) {
                member.relies_on_it = true;
                ++joins_on_wire;
            }
        }
    }

    std::mt19937 random_;
    std::array<Member, 4> members_;
    unsigned joins_ = 0;
};

unsigned number_in_environment(const char* name, unsigned fallback)
{
    const char* text = std::getenv(name);
    return text ? std::stoul(text) : fallback;
}

} // namespace

// scripts/chaos runs it with more joins.
TEST_CASE("joins among random stops of the agent are never evicted")
{
    const unsigned seed = number_in_environment("CHAOS_SEED", 1);
    const unsigned joins = number_in_environment("CHAOS_JOINS", 500);
    CAPTURE(seed);
    {
        RandomStops control(seed, false);
        control.run(100);
        CHECK(control.evictions > 0);
    }
    RandomStops host(seed, true);
    host.run(joins);
    MESSAGE(joins, " joins, ", host.joins_on_wire.load(), " on the wire, among ", host.stops, " stops");
    CHECK(host.evictions == 0);
    CHECK(host.joins_on_wire > 0);
}

} // namespace sacache::test
