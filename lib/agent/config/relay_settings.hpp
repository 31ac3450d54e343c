#pragma once

#include "base/clock.hpp"

#include <array>
#include <string>

namespace sacache {

inline constexpr std::array relay_role_names{"relay", "listener"};

// One [[relay]] table: a port's role in relaying notices by multicast.
struct RelaySettings {
    enum class Role { relay, listener };
    static constexpr Millis min_heartbeat = 50;
    static constexpr Millis max_heartbeat = 60'000;

    Role role = Role::listener;
    // Empty for the host's only port.
    std::string port;
    std::string interface;
    std::string key_file;
    std::string group = "239.255.83.65";
    std::uint16_t udp_port = 6126;
    Millis heartbeat = 1'000;
    Millis fallback_jitter = 10'000;

    bool operator==(const RelaySettings&) const = default;
};

} // namespace sacache
