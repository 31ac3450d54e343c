// Programs that use threads, signals and descriptors awkwardly.
#include "support/fake/fake_fabric.hpp"
#include "support/ibsim/fabric.hpp"

#include <doctest/doctest.h>

namespace sacache::test {
namespace {

template <typename Place>
void play(Place& place, const std::string& scenario)
{
    const Outcome outcome = run(place.cached({build_path("tests/integration/switch/switch-scenario"), scenario}));
    CHECK(outcome.err == "");
    CHECK(outcome.out == "ok\n");
    CHECK(outcome.status == 0);
}

// Returns how many path queries reached the SA.
size_t play_with_agent(const std::string& scenario)
{
    FakeFabric rig({.hosts = 256});
    rig.start_agent();
    play(rig, scenario);
    return rig.gate().traffic().paths();
}

} // namespace

// For the cases of contract_test.cpp.
std::unique_ptr<Rig> make_rig()
{
    return std::make_unique<FakeFabric>();
}

TEST_CASE("three senders and three kinds of waiter on one port see each response once")
{
    CHECK(play_with_agent("crowd") <= 200);
}

TEST_CASE("threads open, use and close ports side by side, with misses in flight")
{
    CHECK(play_with_agent("ports-come-and-go") <= 40 + 4 * 10);
}

TEST_CASE("a port goes on hitting after a thread that waited on it is cancelled")
{
    CHECK(play_with_agent("cancelled-waiter") == 41);
}

TEST_CASE("a program can exit while one of its threads waits and a miss is in flight")
{
    play_with_agent("exit-under-waiter");
}

TEST_CASE("a signal interrupts a wait, as it does without sacache")
{
    play_with_agent("interrupted-waiter");
}

TEST_CASE("a signal handler can send while the thread that it interrupts is inside the switch")
{
    play_with_agent("sends-from-signal-handler");
}

TEST_CASE("children forked beside a busy thread get hits")
{
    CHECK(play_with_agent("forks-beside-busy-threads") == 40);
}

TEST_CASE("a program that has started the agent has no child and gets no SIGCHLD")
{
    FakeFabric rig({.hosts = 256});
    play(rig, "sees-no-child");
    CHECK(rig.agent_pid() != 0);
}

TEST_CASE("a repeated hit sets errno, survives a short buffer, heeds the wire's mark, and wakes whoever waits")
{
    CHECK(play_with_agent("repeats-hits") == 2);
}

TEST_CASE("a MAD agent that has been unregistered gets no more hits")
{
    CHECK(play_with_agent("unregisters-after-hits") == 1);
}

TEST_CASE("a program with no descriptor to spare gets its answers")
{
    // Not on the fake fabric, whose own sends need descriptors.
    Fabric fabric({.hosts = 32});
    play(fabric.host(), "out-of-descriptors");
}

TEST_CASE("the fd of umad_get_fd still wakes a program that has closed all that it does not know")
{
    CHECK(play_with_agent("watched-after-closing-strangers") == 41);
}

} // namespace sacache::test
