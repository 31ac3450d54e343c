#include "integration/relay/simulation.hpp"

#include <doctest/doctest.h>

namespace sacache::relay {
namespace {

constexpr Millis beat = Simulation::beat;
constexpr Millis until_fallback = Listener::max_missed_heartbeats * beat + Simulation::fallback_jitter + 10;

void lose_changes(Simulation& world, int count)
{
    world.lost = 100;
    for (int i = 0; i < count; ++i)
        world.change();
    world.run(10);
    world.lost = 0;
}

} // namespace

TEST_CASE("each notice is published once, and a storm of them shares datagrams")
{
    Simulation world;
    world.said.clear();
    for (int i = 0; i < 6'000; ++i)
        world.change();
    world.run(10);
    CHECK(world.stale.empty());
    CHECK(world.said.size() == 6'000 / Datagram::max_notices);
    CHECK(world.listener->sequence() == 6'000);
    CHECK(world.listener->counts().gaps == 0);
    CHECK(world.flushes == 0);
    CHECK(!world.is_subscribed);
}

TEST_CASE("a heartbeat shows that the last notices were lost, and they are recovered without a flush")
{
    Simulation world;
    lose_changes(world, 200);
    REQUIRE(world.stale.size() == 200);
    world.run(2 * beat);
    CHECK(world.stale.empty());
    CHECK(world.listener->counts().gaps == 1);
    CHECK(world.listener->counts().recovered == 1);
    CHECK(world.flushes == 0);
}

TEST_CASE("a gap that cannot be filled costs one flush")
{
    for (const bool is_too_wide : {false, true}) {
        Simulation world;
        world.loses_requests = !is_too_wide;
        lose_changes(world, is_too_wide ? 5'000 : 1);
        world.run(2 * beat);
        CHECK(world.stale.empty());
        world.run(10 * beat);
        CHECK(world.flushes == 1);
        CHECK(world.listener->counts().recovered == 0);
    }
}

TEST_CASE("a relay repeats a notice once for many listeners, and nothing for a replayed or impossible request")
{
    Simulation world;
    for (std::size_t i = 0; i < Publisher::history_size + 10; ++i)
        world.change();
    world.run(10);
    Publisher& relay = *world.relays[0];
    const auto request = [&](std::size_t asker, Sequence first, std::uint64_t epoch) {
        return Simulation::endpoint(asker).encode_next(
            {.kind = Datagram::Kind::request, .epoch = epoch, .first = first, .last = first}, world.now());
    };
    const auto first_request = request(200, 11, relay.epoch());
    world.deliver(0, first_request);
    for (std::size_t asker = 201; asker < 250; ++asker)
        world.deliver(0, request(asker, 11, relay.epoch()));
    CHECK(relay.repeated() == 1);

    world.run(beat);
    world.deliver(0, first_request);
    CHECK(relay.endpoint().dropped()[raw(Drop::replayed)] == 1);
    world.deliver(0, request(300, 10, relay.epoch()));
    world.deliver(0, request(301, relay.sequence() + 1, relay.epoch()));
    world.deliver(0, request(302, 11, relay.epoch() + 2));
    CHECK(relay.repeated() == 1);
}

TEST_CASE("the only relay's new epoch flushes, since notices may have passed between the two")
{
    Simulation world;
    world.relays[0].reset();
    world.change();
    world.run(100);
    world.start_relay(0);
    world.run(10);
    CHECK(world.stale.empty());
    CHECK(world.flushes == 1);
}

TEST_CASE("two relays can be restarted in turn without a flush or a subscription")
{
    Simulation world(1, 2);
    for (const std::size_t index : {0, 1, 0}) {
        world.relays[index].reset();
        world.change();
        world.run(2 * until_fallback);
        CHECK(world.listener->relays_heard().size() == 1);
        world.start_relay(index);
        world.run(3 * beat);
        CHECK(world.stale.empty());
    }
    CHECK(world.flushes == 0);
    CHECK(world.listener->counts().fallbacks == 0);
}

TEST_CASE("a relay that starts just after the other has died does not hide the hole between them")
{
    Simulation world(1, 2);
    for (auto& relay : world.relays)
        relay.reset();
    world.change();
    world.run(100);
    world.start_relay(1);
    world.run(Listener::max_missed_heartbeats * beat);
    CHECK(world.stale.empty());
    CHECK(world.flushes == 1);
}

TEST_CASE("when the relays fall silent listeners subscribe at different times, and let go without a flush")
{
    std::set<Millis> times;
    for (unsigned seed = 0; seed < 20; ++seed) {
        Simulation world(seed);
        world.relays[0].reset();
        const Millis died_at = world.now().steady;
        while (!world.is_subscribed && world.now().steady < died_at + until_fallback)
            world.run(50);
        REQUIRE(world.is_subscribed);
        CHECK(world.now().steady >= died_at + (Listener::max_missed_heartbeats - 1) * beat);
        times.insert(world.now().steady);

        world.start_relay(0);
        world.run(beat / 2);
        CHECK(world.is_subscribed);
        world.run(2 * beat);
        CHECK(!world.is_subscribed);
        CHECK(world.flushes == 0);
    }
    CHECK(times.size() > 10);
}

TEST_CASE("the heartbeats of a relay that has no subscription vouch for nothing")
{
    Simulation world;
    world.relays[0]->begin_epoch(0, world.now());
    world.run(until_fallback);
    CHECK(world.is_subscribed);
}

TEST_CASE("an SM restart reaches the listener once, even if the announcement is lost")
{
    Simulation world;
    world.lost = 100;
    world.relays[0]->announce_sm_restart(world.now());
    world.run(beat);
    world.relays[0]->begin_epoch(77, world.now());
    world.lost = 0;
    world.run(2 * until_fallback);
    CHECK(world.sm_restarts == 1);
    CHECK(world.listener->counts().fallbacks == 0);
}

TEST_CASE("replayed datagrams are counted, change nothing, and do not keep a dead relay alive")
{
    Simulation world;
    world.change();
    world.run(beat);
    world.start_relay(0);
    world.run(beat);
    world.relays[0].reset();
    const int flushes = world.flushes;
    constexpr std::size_t rounds = 100;
    for (std::size_t round = 0; round < rounds; ++round) {
        world.run(beat);
        for (const auto& packet : world.said)
            world.deliver(Simulation::to_listener, packet);
    }
    CHECK(world.dropped(Drop::replayed) > 0);
    CHECK(world.dropped(Drop::replayed) + world.dropped(Drop::outdated) == rounds * world.said.size());
    CHECK(world.listener->counts().notices == 1);
    CHECK(world.flushes == flushes);
    CHECK(world.is_subscribed);
}

TEST_CASE("with 30% of datagrams lost, doubled and late, nothing is stale two heartbeats after the loss ends")
{
    std::uint64_t gaps = 0, recovered = 0;
    for (unsigned seed = 0; seed < 150; ++seed) {
        CAPTURE(seed);
        Simulation world(seed, 1 + seed % 2);
        world.lost = world.doubled = world.late = 30;
        for (int step = 0; step < 30; ++step) {
            world.run(static_cast<Millis>(world.random() % 600));
            for (auto count = 1 + world.random() % 3; count > 0; --count)
                world.change();
        }
        world.run(5);
        world.lost = world.doubled = world.late = 0;
        world.run(2 * beat - 5);
        REQUIRE(world.stale.empty());
        gaps += world.listener->counts().gaps;
        recovered += world.listener->counts().recovered;
    }
    CHECK(gaps > 500);
    CHECK(recovered > gaps * 8 / 10);
}

TEST_CASE("however relays die and return on a bad network, nothing stays stale beyond the fallback")
{
    for (unsigned seed = 0; seed < 150; ++seed) {
        CAPTURE(seed);
        Simulation world(seed, 2);
        world.lost = world.doubled = 30;
        for (int step = 0; step < 30; ++step) {
            world.run(static_cast<Millis>(world.random() % 1'500));
            const std::size_t index = world.random() % 2;
            if (const auto choice = world.random() % 5; choice == 0)
                world.relays[index].reset();
            else if (choice == 1)
                world.start_relay(index);
            else
                world.change();
        }
        world.run(5);
        world.lost = 0;
        world.run(until_fallback + beat);
        REQUIRE(world.stale.empty());
    }
}

} // namespace sacache::relay
