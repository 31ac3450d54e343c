#pragma once

#include <string>
#include <string_view>

namespace sacache {

struct AgentOptions {
    // Empty for SACACHE_CONFIG, or else the default file.
    std::string config_path;
    // By a client, which has handed over the lock and the socket.
    bool self_started = false;
};

// An agent that cannot start refuses those who wait on its socket, with this and the cause.
inline constexpr std::string_view start_failure_prefix = "the agent cannot start: ";
inline constexpr const char* no_port_message =
    "this host has no InfiniBand port (is there an adapter, and is its driver loaded?)";

// Runs the agent in this process until it is stopped. Reports failures itself, and returns the exit status.
int run_agent(const AgentOptions& options);

} // namespace sacache
