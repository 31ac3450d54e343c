// The files in which people name hosts, as they really save them: in UTF-8 or UTF-16, with any line ends.
#pragma once

#include "agent/warm/hostlist.hpp"
#include "mad/types.hpp"

#include <map>

namespace sacache {

inline constexpr std::size_t max_hostfile = 64 << 20;
// The agent reads it on its one thread.
inline constexpr std::size_t max_node_name_map = 16 << 20;

// The hosts of an Open MPI hostfile or rankfile, an MPICH machinefile or a plain list, each once.
// Throws InputError, which names the file and the line.
std::vector<std::string> parse_hostfile(std::string_view contents, const std::string& file_name);

// The node-name-map of infiniband-diags: on each line a node's GUID, and its name in quotes.
using NodeNameMap = std::map<Guid, std::string>;
// Throws InputError too.
NodeNameMap parse_node_name_map(std::string_view contents, const std::string& file_name);

} // namespace sacache
