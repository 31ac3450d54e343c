// The table of one port: a header, an index, the slots, a ring for answers that outgrow a slot, and cells that hold a
// compact copy of the answers that are one path to a DGID.
// The agent alone writes it. A reader checks every bound and checksum, and takes anything odd as a miss.
#pragma once

#include "mad/equivalence.hpp"
#include "mad/framing.hpp"
#include "table/confirmation.hpp"
#include "table/path_cells.hpp"
#include "table/policy.hpp"
#include "table/shared_words.hpp"

#include <bit>

namespace sacache {

inline constexpr std::size_t max_replicas = 16;
inline constexpr std::uint32_t max_capacity = 1 << 22;
inline constexpr unsigned max_probes = 64;
// The agent updates the heartbeat every second.
inline constexpr Millis heartbeat_timeout = 3'000;

// Safe to add to and to subtract.
inline bool is_plausible_time(Millis time)
{
    return time >= -forever && time <= forever;
}

// A response of the SA, as it is stored.
struct Answer {
    Framing framing;
    // When the SA was asked, so that an age is never understated.
    Millis asked_at;
    // The records if they fit; otherwise their place in the ring and their checksum.
    RecordWords record;

    bool is_spilled() const { return framing.records_size > sizeof record; }
    std::uint64_t& ring_offset() { return record[0]; }
    std::uint64_t ring_offset() const { return record[0]; }
    std::uint64_t& ring_checksum() { return record[1]; }
    std::uint64_t ring_checksum() const { return record[1]; }

    // A plain sum is enough to notice damage, since the hash that it starts from is seeded.
    [[gnu::always_inline]] std::uint64_t checksum(std::uint64_t key_hash) const
    {
#pragma GCC unroll 12
        for (std::size_t at = 0; at < sizeof *this; at += 8)
            key_hash += load<std::uint64_t>(reinterpret_cast<const char*>(this) + at);
        return key_hash;
    }
};

struct alignas(64) Slot {
    Sequence sequence;
    // The slot is in use while this is the table's generation.
    std::uint32_t generation;
    Shared<QueryKey> key;
    Shared<Answer> answer;
    std::uint64_t checksum;
};
static_assert(sizeof(Slot) == 192);

// Zero if free; otherwise a byte of the key's hash above the slot's number plus one. Probing is linear.
using IndexCell = std::uint32_t;
inline constexpr IndexCell index_slot_bits = 0xff'ffff;

inline IndexCell index_tag(std::uint64_t hash)
{
    return static_cast<IndexCell>(hash) & ~index_slot_bits;
}

struct IndexState {
    // Never zero. A flush raises it.
    std::uint32_t generation = 1;
    // How much of the index is in use. It grows with the table, so that a small one stays in the processor's cache.
    std::uint32_t homes = 0;

    // The slots in use grow with it.
    std::uint32_t slots() const { return homes / 2; }
    // An answer takes the first free slot from here on, so a reader can fetch it before the index has named it.
    std::uint32_t likely_slot(std::uint64_t hash) const { return scale_hash(hash, homes) / 2; }
};

// Queries that differ only in the GUID of their DGID, and what their answers have in common.
struct PathShape {
    // With a zero GUID. All zero in a shape that was never used.
    QueryKey key;
    RecordWords common{};
    Framing framing{};
    std::uint64_t seed = 0;
    Millis start = 0;
    // Its place among the shapes, which its cells carry.
    std::uint64_t tag = 0;

    static bool can_hold(const QueryKey& asked)
    {
        return asked.is_path() && (asked.mask & path_mask::destination) == path_mask::dgid;
    }
};

struct CellState {
    static constexpr std::size_t max_shapes = 16;

    // How many of the cells and pilots are in use. All shapes share them.
    PerfectHash placement;
    std::array<PathShape, max_shapes> shapes{};

    // Null if answers to `key` have no cells.
    const PathShape* shape_of(QueryKey key) const
    {
        if (!PathShape::can_hold(key))
            return nullptr;
        key.fields[QueryKey::guid_word] = 0;
        const auto* found = std::ranges::find(shapes, key, &PathShape::key);
        return found == shapes.end() ? nullptr : found;
    }
};

// The part of the header that seldom changes. Readers work from a copy.
struct Settings {
    PortState port;
    Policy policy;
    Equivalence equivalence;
    IndexState index;
    CellState cells;
    std::uint64_t replica_count = 0;
    // Each names a file beside the table.
    std::array<std::uint64_t, max_replicas> replicas{};
};

// The part of the header that never changes.
struct Geometry {
    static constexpr std::uint64_t table_magic = 0x4c42'4154'4341'5321;
    // Raise the first number with any change of meaning that the sizes do not show.
    static constexpr std::uint64_t this_layout = 3 | sizeof(Slot) << 16 | sizeof(Settings) << 32;

    std::uint64_t magic = table_magic;
    std::uint64_t layout = this_layout;
    std::uint64_t seed = 0;
    std::uint32_t capacity = 0;
    std::uint32_t ring_size = 0;

    // At most half full, and longer than a probe, so that none has to wrap around.
    std::uint32_t max_homes() const { return 2 * capacity; }
    std::size_t index_cells() const { return max_homes() + max_probes; }
    std::size_t index_offset() const;
    std::size_t slots_offset() const { return (index_offset() + index_cells() * sizeof(IndexCell) + 63) / 64 * 64; }
    std::size_t ring_offset() const { return slots_offset() + capacity * sizeof(Slot); }

    // The cells are at most four fifths full, with a pilot for each path. Then a group seldom has to move far.
    static std::uint32_t cells_for(std::uint32_t paths) { return paths + paths / 4 + 1; }
    static PerfectHash placement_for(std::uint32_t cells) { return {cells - cells / 5, cells}; }
    // More would not stay in the processor's cache, and would make the agent pause as they grow.
    std::uint32_t max_paths() const { return std::min(capacity, 1U << 17); }
    std::uint32_t max_tuples() const { return std::min(capacity, 1U << 12); }
    PerfectHash max_placement() const { return placement_for(cells_for(max_paths())); }
    std::size_t cells_offset() const { return (ring_offset() + ring_size + 63) / 64 * 64; }
    std::size_t tuples_offset() const { return cells_offset() + max_placement().cells * sizeof(PathCell); }
    std::size_t pilots_offset() const { return tuples_offset() + max_tuples() * sizeof(PathTuple); }
    std::size_t file_size() const { return pilots_offset() + max_placement().groups * sizeof(PerfectHash::Pilot); }
    bool operator==(const Geometry&) const = default;
};

struct TableHeader {
    // The heartbeat of a table that has been replaced, or whose agent has stopped.
    static constexpr Millis retired = -forever;

    Geometry geometry;
    // A hit reads this line of the header, and for an older answer one of the confirmations.
    alignas(64) Millis heartbeat;
    Sequence settings_sequence;
    alignas(64) Shared<Settings> settings;
    std::uint64_t settings_checksum;
    Confirmations confirmations;
};

inline std::size_t Geometry::index_offset() const
{
    return sizeof(TableHeader);
}

} // namespace sacache
