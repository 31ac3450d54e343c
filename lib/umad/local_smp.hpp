// Asking our own port about itself, for where sysfs does not follow it.
#pragma once

#include "mad/port_state.hpp"
#include "mad/sa_mad.hpp"

#include <infiniband/umad_sm.h>

namespace sacache {

// A Get by the empty directed route, and where to send it.
umad_smp make_local_smp(std::uint16_t attribute, std::uint32_t modifier);
ib_mad_addr_t local_smp_address();

// Takes what a response with PortInfo, or with the first block of P_Keys, says. False for any other MAD.
bool update_from_smp(PortState& state, MadView response);

} // namespace sacache
