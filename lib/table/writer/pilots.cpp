#include "table/writer/pilots.hpp"

#include <numeric>
#include <utility>

namespace sacache {

std::optional<PerfectHash::Pilot> take_cells(PerfectHash placement, std::span<const std::uint64_t> group,
                                             TakenCells& taken)
{
    for (std::uint32_t pilot = 0; pilot <= std::numeric_limits<PerfectHash::Pilot>::max(); ++pilot) {
        // Most pilots fail here, where no branch depends on a single cell.
        std::uint8_t is_any_taken = 0;
        for (const std::uint64_t hash : group)
            is_any_taken |= taken[placement.cell_of(hash, pilot)];
        if (is_any_taken)
            continue;

        // Two members may still want the same cell.
        std::size_t placed = 0;
        while (placed < group.size() && !std::exchange(taken[placement.cell_of(group[placed], pilot)], 1))
            ++placed;
        if (placed == group.size())
            return pilot;
        for (const std::uint64_t hash : group.first(placed))
            taken[placement.cell_of(hash, pilot)] = 0;
    }
    return {};
}

std::vector<PerfectHash::Pilot> pilots_for(PerfectHash placement, std::span<const std::uint64_t> hashes)
{
    // A counting sort by group, after which group n is from starts[n] to starts[n + 1].
    std::vector<std::uint32_t> starts(placement.groups + 1);
    for (const std::uint64_t hash : hashes)
        ++starts[placement.group_of(hash)];
    const std::uint32_t largest = std::ranges::max(starts);
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    std::vector<std::uint64_t> sorted(hashes.size());
    for (const std::uint64_t hash : hashes)
        sorted[--starts[placement.group_of(hash)]] = hash;

    // Large groups go first, while most cells are free.
    std::vector<PerfectHash::Pilot> pilots(placement.groups);
    TakenCells taken(placement.cells);
    for (std::uint32_t size = largest; size > 0; --size)
        for (std::uint32_t group = 0; group < placement.groups; ++group) {
            if (starts[group + 1] - starts[group] != size)
                continue;
            const auto pilot = take_cells(placement, {&sorted[starts[group]], size}, taken);
            if (!pilot)
                return {};
            pilots[group] = *pilot;
        }
    return pilots;
}

} // namespace sacache
