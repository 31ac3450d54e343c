#pragma once

#include "mad/port_state.hpp"

namespace sacache {

// Asks a local port for its PortInfo and its first P_Keys, and updates `state` with what it says within 100 ms.
// `port` is a umad descriptor with nothing else to receive. Returns what umad_send does.
int query_local_port(int port, int smp_agent, PortState& state);

} // namespace sacache
