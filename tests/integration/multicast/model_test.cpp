// The random steps of tests/unit/groups/model_test.cpp, taken by real processes against stock OpenSM.
#include "support/ibsim/fabric_fixture.hpp"

#include <random>
#include <set>
#include <utility>

namespace sacache::test {
namespace {

class RandomMembers {
public:
    explicit RandomMembers(unsigned seed) : random_(seed)
    {
        sustain_groups();
        scene_.host.start_agent();
        for (Seat& seat : seats_)
            seat.process.emplace(scene_.host.cached());
    }

    // Steps that take a second or more are rare, so that the test stays short.
    void step()
    {
        Seat& seat = seats_[below(seats_.size())];
        const unsigned choice = below(2'000);
        if (choice < 12)
            kill(seat);
        else if (choice < 18 && seat.child == 0)
            seat.child = seat.process->fork_sleeper();
        else if (choice == 18)
            restart_agent();
        else if (choice == 19)
            ask_silent_sa(seat);
        else
            choice % 2 ? join(seat) : leave(seat);
    }

    void restart_sm()
    {
        scene_.fabric.restart_sm();
        sustain_groups();
    }

    void settle_and_check()
    {
        for (unsigned group = 0; group < group_count; ++group)
            REQUIRE_MESSAGE(eventually([&] { return is_settled(group); }), "group ", group, " is held as ", held(group),
                            ", but the SA has ", scene_.join_state(test_mgid(group)));
        if (!orphans_.empty()) {
            kill_descendant(orphans_.front().first);
            orphans_.erase(orphans_.begin());
        }
    }

    // So that a restart of the SM has something to lose.
    void hold_something() { REQUIRE(try_join(seats_[0], 0, 1, 30'000).ok()); }

    // Those of the rare steps that have been taken.
    std::set<std::string> taken;

private:
    static constexpr unsigned group_count = 4;
    using States = std::array<unsigned, group_count>;

    struct Seat {
        std::optional<Client> process;
        pid_t child = 0;
        States held{};
    };

    unsigned below(size_t limit) { return random_() % limit; }
    static bool is_sustained(unsigned group) { return group % 2 != 0; }

    // A full member elsewhere, so that all four bits can be held.
    void sustain_groups()
    {
        auto& remote = scene_.fabric.host(1);
        auto member = remote.plain_client();
        for (unsigned group = 1; group < group_count; group += 2)
            REQUIRE(eventually([&] { return member.ask(join_at_own_mlid(group, remote.gid(), 1)).ok(); }));
        member.exit();
    }

    static Request join_at_own_mlid(unsigned group, const RawGid& port, unsigned state)
    {
        auto request = join_request(test_mgid(group), port, state).add_components(UMAD_SA_MCM_COMP_MASK_MLID);
        request.member().mlid = htobe16(0xc100 + group);
        return request;
    }

    Response try_join(Seat& seat, unsigned group, unsigned state, int timeout_ms)
    {
        auto request = join_at_own_mlid(group, scene_.host.gid(), state);
        request.timeout_ms = timeout_ms;
        REQUIRE(seat.process->send(request) == 0);
        auto response = seat.process->receive(wait_limit);
        if (response.ok())
            seat.held[group] |= state;
        return response;
    }

    void join(Seat& seat)
    {
        const unsigned group = below(group_count);
        const unsigned state = is_sustained(group) ? 1U << below(4) : below(4) ? 1 : 8;
        const auto response = try_join(seat, group, state, 30'000);
        REQUIRE_MESSAGE(response.ok(), response.content());
        REQUIRE((scene_.join_state(test_mgid(group)) & state) == state);
    }

    void leave(Seat& seat)
    {
        const unsigned group = below(group_count);
        const unsigned state = seat.held[group] & (below(4) ? 15 : below(16));
        if (state == 0)
            return;
        const auto response = seat.process->ask(leave_request(test_mgid(group), scene_.host.gid(), state));
        REQUIRE_MESSAGE(response.ok(), response.content());
        seat.held[group] &= ~state;
    }

    // A leave or a join, which times out if it needs the SA.
    void ask_silent_sa(Seat& seat)
    {
        taken.insert("silence");
        const auto drop = [this](bool dropping) {
            for (const uint8_t method : {+UMAD_METHOD_SET, +UMAD_SA_METHOD_DELETE})
                scene_.traffic.drop(method, UMAD_SA_ATTR_MCMEMBER_REC, dropping);
        };
        drop(true);
        const unsigned group = below(group_count);
        if (const unsigned state = std::exchange(seat.held[group], 0)) {
            auto request = leave_request(test_mgid(group), scene_.host.gid(), state);
            request.timeout_ms = 2'000;
            REQUIRE(seat.process->send(request) == 0);
            seat.process->receive(wait_limit);
        } else {
            try_join(seat, group, 1, 2'000);
        }
        drop(false);
    }

    void kill(Seat& seat)
    {
        seat.process->kill();
        if (const pid_t child = std::exchange(seat.child, 0)) {
            taken.insert("kill of a parent");
            orphans_.emplace_back(child, seat.held);
        }
        if (orphans_.size() > 1) {
            kill_descendant(orphans_.front().first);
            orphans_.erase(orphans_.begin());
        }
        seat.held = {};
        seat.process.emplace(scene_.host.cached());
    }

    void restart_agent()
    {
        taken.insert("agent restart");
        scene_.host.kill_agent();
        if (below(2))
            kill(seats_[below(seats_.size())]);
        scene_.host.start_agent();
    }

    unsigned held(unsigned group) const
    {
        unsigned all = 0;
        for (const Seat& seat : seats_)
            all |= seat.held[group];
        for (const auto& [pid, inherited] : orphans_)
            all |= inherited[group];
        return all;
    }

    // While a group is held, the port keeps a full member's bit, or all its bits if it has none of those.
    bool is_settled(unsigned group)
    {
        const unsigned state = scene_.join_state(test_mgid(group));
        const unsigned may_keep = held(group) == 0 ? 0 : state & 1 ? 1 : state & 8 ? 8 : 6;
        return (state & held(group)) == held(group) && (state & ~held(group) & ~may_keep) == 0;
    }

    FabricFixture scene_;
    std::mt19937 random_;
    std::array<Seat, 3> seats_;
    // Children that have outlived the process that joined.
    std::vector<std::pair<pid_t, States>> orphans_;
};

} // namespace

TEST_CASE("through 10,000 random steps, OpenSM settles on the union of the living holders' states" *
          doctest::test_suite("waiting"))
{
    RandomMembers members(3);
    for (int step = 1; step <= 10'000; ++step) {
        CAPTURE(step);
        members.step();
        if (step == 5'000) {
            members.settle_and_check();
            members.hold_something();
            members.restart_sm();
        }
        if (step % 100 == 0)
            members.settle_and_check();
    }
    CHECK(members.taken.size() == 3);
}

} // namespace sacache::test
