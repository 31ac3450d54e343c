#pragma once

#include "switch/port.hpp"

namespace sacache {

// Takes the plug-ins that the agent has published for the port, those of SACACHE_PLUGINS and one that the program is
// linked to, and puts them ahead of the built-in ones. One that cannot be used is skipped and logged. Call it without
// the port's lock.
void attach_external_plugins(Port& port);

} // namespace sacache
