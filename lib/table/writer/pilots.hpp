// The writer's half of PerfectHash: the search for pilots.
#pragma once

#include "table/path_cells.hpp"

#include <vector>

namespace sacache {

// Which cells are taken. A byte each is quicker to search than a bit.
using TakenCells = std::vector<std::uint8_t>;

// The first pilot that sends the hashes of one group to free cells, which it takes. Empty if there is none.
std::optional<PerfectHash::Pilot> take_cells(PerfectHash placement, std::span<const std::uint64_t> group,
                                             TakenCells& taken);

// A pilot for each group. Empty if one group has none: try again with other hashes.
std::vector<PerfectHash::Pilot> pilots_for(PerfectHash placement, std::span<const std::uint64_t> hashes);

} // namespace sacache
