#pragma once

#include "umad/transport.hpp"

namespace sacache {

// Null unless the descriptor is one of the simulator's.
const Transport* ibsim_transport_of(int port);

} // namespace sacache
