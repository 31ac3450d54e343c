#pragma once

#include "proto/run_directory.hpp"

namespace sacache {

// Where `sacache agent --self-started` finds what it is handed.
inline constexpr int inherited_socket_fd = 3;
inline constexpr int inherited_lock_fd = 4;

// Takes the lock, binds the socket and starts an agent with both. Returns a connection that waits in its backlog.
// On failure errno is EWOULDBLOCK if somebody else has the lock.
// The agent is no child of ours: the program gets no SIGCHLD, and wait() shows it nothing.
Fd launch_agent(const RunDirectory& run_directory, int directory);

} // namespace sacache
