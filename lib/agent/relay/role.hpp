#pragma once

#include "agent/freshness/subscriptions.hpp"
#include "agent/relay/datagram.hpp"
#include "agent/relay/group_socket.hpp"

namespace sacache::relay {

// What a relay and a listener have in common: a socket, and a timer for the decisions behind it.
class Role : public Service {
public:
    // Why it does not work. Empty if it does.
    virtual std::string problem() const { return socket_.problem(); }

protected:
    Role(ServedPort& port, Subscriptions& subscriptions, const RelaySettings& settings, GroupSocket::Receiver receiver)
        : port_(port), subscriptions_(subscriptions), socket_(port.loop(), settings, std::move(receiver)),
          timer_(port.loop(), [this] { advance(); })
    {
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
                                 Party party);
std::unique_ptr<Role> make_listener(ServedPort& port, Subscriptions& subscriptions, const RelaySettings& settings,
                                    Party party);

// Throws std::runtime_error.
Key read_key_file(const std::string& path);
nlohmann::json describe_drops(const Party& party);

} // namespace sacache::relay
