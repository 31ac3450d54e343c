#pragma once

#include "mad/port_state.hpp"

namespace sacache {

// The state of the InfiniBand port that umad_open_port(device, number) opens, or has opened as `fd`. It comes from the
// agent's table where there is one, for at most three reads of sysfs.
std::optional<PortState> look_up_port(const char* device, int number, int fd = -1);

} // namespace sacache
