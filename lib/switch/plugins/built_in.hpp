#pragma once

#include "switch/port.hpp"

namespace sacache {

// Gives a port that has just been opened its plug-ins, in the order in which they are offered a MAD.
void attach_plugins(Port& port);

} // namespace sacache
