// The files in which other tools name hosts, in UTF-8 or UTF-16 and with any line ends.
#pragma once

#include "agent/warm/hostlist.hpp"
#include "mad/types.hpp"

#include <functional>
#include <map>

namespace sacache {

inline constexpr std::size_t max_hostfile = 64 << 20;
// The agent reads it on its one thread.
inline constexpr std::size_t max_node_name_map = 16 << 20;

// Hears of each line that is not used whole, in a sentence that starts with "FILE:LINE: " and is safe to print. After
// `max_line_problems`, one more sentence counts the rest.
using LineProblem = std::function<void(const std::string&)>;
inline constexpr std::size_t max_line_problems = 20;
void log_line_problem(const std::string& problem);

// The hosts of a file of Open MPI, MPICH, Slurm, PBS, LSF or Grid Engine, or of a plain list, each once. They may be
// hostlists. Throws InputError if the file is no text, passes a limit or names no host.
std::vector<std::string> parse_hostfile(std::string_view contents, const std::string& file_name,
                                        const LineProblem& report);

// The node-name-map of infiniband-diags: on each line a node's GUID, and its name in quotes.
using NodeNameMap = std::map<Guid, std::string>;
// Throws InputError if the file is no text or passes a limit.
NodeNameMap parse_node_name_map(std::string_view contents, const std::string& file_name,
                                const LineProblem& report = log_line_problem);

} // namespace sacache
