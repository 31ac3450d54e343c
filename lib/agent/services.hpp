#pragma once

#include "agent/core/served_port.hpp"

namespace sacache {

// Gives a port that has just been opened its services.
void add_services(ServedPort& port);

} // namespace sacache
