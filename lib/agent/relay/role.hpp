#pragma once

#include "agent/freshness/subscriptions.hpp"
#include "agent/relay/datagram.hpp"
#include "agent/relay/generation_news.hpp"
#include "agent/relay/group_socket.hpp"

namespace sacache::relay {

// What a relay and a listener have in common: a socket, and a timer for advance().
class Role : public Service {
public:
    // Why it does not work. Empty if it does.
    virtual std::string problem() const { return socket_.problem(); }
    virtual Endpoint& endpoint() = 0;
    virtual void exchange(GenerationNews& news) = 0;

    void tick() override
    {
        socket_.maintain();
        advance();
    }

protected:
    Role(ServedPort& port, Subscriptions& subscriptions, const RelaySettings& settings, GroupSocket::Receiver receiver)
        : port_(port), subscriptions_(subscriptions), socket_(port.loop(), settings, std::move(receiver)),
          timer_(port.loop(), [this] { advance(); })
    {
        timer_.start_in(0);
    }

    virtual void advance() = 0;

    Clocks now() const
    {
        timespec wall;
        clock_gettime(CLOCK_REALTIME, &wall);
        return {port_.loop().now(), static_cast<Stamp>(wall.tv_sec) * 1'000'000 + wall.tv_nsec / 1'000};
    }

    ServedPort& port_;
    Subscriptions& subscriptions_;
    GroupSocket socket_;
    Timer timer_;
};

std::unique_ptr<Role> make_relay(ServedPort& port, Subscriptions& subscriptions, const RelaySettings& settings,
                                 Endpoint endpoint);
std::unique_ptr<Role> make_listener(ServedPort& port, Subscriptions& subscriptions, const RelaySettings& settings,
                                    Endpoint endpoint);

// Throws std::runtime_error.
Key read_key_file(const std::string& path);

} // namespace sacache::relay
