// Relays and a listener on a simulated clock and network, with a cache that knows what in it is stale.
#pragma once

#include "agent/relay/listener.hpp"
#include "agent/relay/publisher.hpp"

#include <random>

namespace sacache::relay {

class Simulation final : Listener::Effects {
public:
    static constexpr Millis beat = 1'000;
    static constexpr Millis fallback_jitter = 3'000;
    static constexpr std::size_t to_listener = SIZE_MAX;
    using Packet = std::vector<std::uint8_t>;

    // The listener's cache is empty at first, and has every destination from then on.
    explicit Simulation(unsigned seed = 1, std::size_t relay_count = 1) : random(seed), relays(relay_count)
    {
        listener.emplace(endpoint(100), static_cast<Effects&>(*this), beat, fallback_jitter, now());
        for (std::size_t index = 0; index < relay_count; ++index)
            start_relay(index);
        run(2 * beat);
        is_empty = false;
    }

    Clocks now() const { return {time_, static_cast<Stamp>(1'700'000'000'000 + time_) * 1000}; }
    static Endpoint endpoint(std::size_t guid) { return {Key(32, 'k'), Guid{guid}, link_local_prefix}; }
    std::uint64_t dropped(Drop reason) { return listener->endpoint().dropped()[raw(reason)]; }

    void start_relay(std::size_t index)
    {
        relays[index].emplace(endpoint(index + 1), beat, [this](Bytes news) {
            said.emplace_back(news.begin(), news.end());
            transmit(to_listener, news);
        });
        relays[index]->begin_epoch(random() | 1, now());
    }

    // Something on the fabric changes, and the SA tells its subscribers.
    void change()
    {
        const Notice notice{65, Gid::of(link_local_prefix, Guid{++changes_})};
        if (!is_subscribed)
            stale.insert(notice.gid);
        for (auto& relay : relays)
            if (relay)
                relay->publish(notice, now());
    }

    // The listener is advanced only when it asked to be, so a missed deadline shows.
    void run(Millis span)
    {
        for (const Millis end = time_ + span; time_ < end;) {
            Millis next = end;
            for (auto& relay : relays)
                if (relay)
                    next = std::min(next, relay->advance(now()));
            if (time_ >= listener_due_)
                listener_due_ = listener->advance(now());
            next = std::min({next, listener_due_, in_flight_.empty() ? end : in_flight_.begin()->first});
            time_ = std::max(next, time_ + 1);
            while (!in_flight_.empty() && in_flight_.begin()->first <= time_) {
                const auto [to, packet] = in_flight_.extract(in_flight_.begin()).mapped();
                deliver(to, packet);
            }
        }
    }

    void deliver(std::size_t to, Bytes packet)
    {
        if (to == to_listener) {
            listener->receive(packet, now());
            listener_due_ = listener->advance(now());
        } else if (relays[to]) {
            relays[to]->receive(packet, now());
        }
    }

    std::mt19937_64 random;
    std::vector<std::optional<Publisher>> relays;
    std::optional<Listener> listener;
    // In percent. A late datagram takes up to a heartbeat.
    unsigned lost = 0, doubled = 0, late = 0;
    bool loses_requests = false;
    std::vector<Packet> said, asked;

    std::set<Gid> stale;
    bool is_empty = true;
    bool is_subscribed = false;
    int flushes = 0;
    int sm_restarts = 0;

private:
    void transmit(std::size_t to, Bytes bytes)
    {
        for (int copies = random() % 100 < lost ? 0 : random() % 100 < doubled ? 2 : 1; copies > 0; --copies)
            in_flight_.insert(
                {time_ + 1 + (random() % 100 < late ? jitter(beat) : 0), {to, {bytes.begin(), bytes.end()}}});
    }

    void notice(const Notice& notice) override { stale.erase(notice.gid); }
    bool is_self_sufficient() override { return is_empty || is_subscribed; }
    Millis jitter(Millis longest) override { return static_cast<Millis>(random() % (longest + 1)); }

    void flush() override
    {
        ++flushes;
        stale.clear();
    }

    void sm_restarted() override
    {
        ++sm_restarts;
        stale.clear();
    }

    void set_relayed(bool relayed) override
    {
        is_subscribed = !relayed;
        if (is_subscribed)
            stale.clear();
    }

    void send_to(Guid relay, Bytes request) override
    {
        asked.emplace_back(request.begin(), request.end());
        if (!loses_requests)
            transmit(raw(relay) - 1, request);
    }

    Millis time_ = 0;
    Millis listener_due_ = 0;
    std::uint64_t changes_ = 0;
    std::multimap<Millis, std::pair<std::size_t, Packet>> in_flight_;
};

} // namespace sacache::relay
