#pragma once

#include "mad/port_state.hpp"
#include "mad/sa_mad.hpp"

#include <infiniband/umad_sm.h>

namespace sacache {

// A Get that goes no further than the local port.
umad_smp make_local_smp(std::uint16_t attribute, std::uint32_t modifier);
// Takes what the response to one says of the port, and ignores any other MAD.
void update_from_smp(PortState& state, MadView response);

// Asks a local port for its PortInfo and its first P_Keys, and updates `state` with what it says within 100 ms.
// `port` is a umad descriptor with nothing else to receive. Returns what umad_send does.
int query_local_port(int port, int smp_agent, PortState& state);

} // namespace sacache
