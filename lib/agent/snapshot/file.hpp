// The snapshot on disk. Both calls may come from any thread. They say in the agent's log what goes wrong, and set a
// file that cannot be used aside, under another name.
#pragma once

#include "agent/snapshot/format.hpp"

namespace sacache {

// Empty if the file has nothing for that port.
std::optional<PortSnapshot> load_snapshot(const std::string& path, Guid port);

// Keeps the other ports' sections. The file is replaced whole, or not at all.
void save_snapshot(const std::string& path, const PortSnapshot& snapshot);

} // namespace sacache
