#pragma once

#include <string>

namespace sacache {

struct AgentOptions {
    // Empty for SACACHE_CONFIG, or else the default file.
    std::string config_path;
    // By a client, which has handed over the lock and the socket.
    bool self_started = false;
};

// Runs the agent in this process until it is stopped. Reports failures itself, and returns the exit status.
int run_agent(const AgentOptions& options);

} // namespace sacache
