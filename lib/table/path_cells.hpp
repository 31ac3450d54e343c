// Paths in 16 bytes each: a cell for each destination, and a dictionary of the few tuples of attributes that they have.
// A perfect hash names the one cell that can hold a destination, so a lookup has no probing and no branch to
// mispredict.
#pragma once

#include "base/clock.hpp"
#include "mad/framing.hpp"
#include "mad/query_key.hpp"
#include "table/shared_words.hpp"

#include <bit>

namespace sacache {

// The words of `record` that all paths of a replica or a shape have in common, and zeros for the others.
inline RecordWords common_words(const RecordWords& record)
{
    return {record[0], record[1], 0, record[3], record[4], 0, 0, 0};
}

// The response is one MAD with one PathRecord.
inline bool frames_one_path(const Framing& framing)
{
    return framing.records_size == sizeof(RecordWords) && framing.length >= sa_header_size + sizeof(RecordWords) &&
           framing.length <= mad_size;
}

// What differs between paths, besides their destinations.
struct PathTuple {
    // The word with the LIDs, which has PacketLifeTime and Preference in the DLID's place.
    std::uint64_t first;
    std::uint64_t class_to_rate;

    // Empty if the reserved bytes at the record's end are not zero.
    static std::optional<PathTuple> of(const RecordWords& record)
    {
        if (record[7] & ~QueryKey::dlid_bits())
            return {};
        return PathTuple{(record[QueryKey::lid_word] & ~QueryKey::dlid_bits()) | record[7], record[6]};
    }
    auto operator<=>(const PathTuple&) const = default;
};

// The first two bytes of a word in memory, and a word that starts with them.
inline std::uint16_t first_bytes_of(std::uint64_t word)
{
    return std::endian::native == std::endian::little ? word : word >> 48;
}
inline std::uint64_t word_starting_with(std::uint16_t bytes)
{
    return std::endian::native == std::endian::little ? bytes : std::uint64_t{bytes} << 48;
}

// One word, so that a cell is dropped in one store. It is zero in a free cell. From the lowest bit: the DLID (16), the
// tuple's number plus one (16), the tag (8), and the time in seconds (24).
struct CellValue {
    // The number of a shape in the table. In a replica, these flags.
    enum Tag : std::uint8_t {
        answers_dlid = 1 << 0,
        is_reversible = 1 << 1,
        // Its Preference is zero.
        is_preferred = 1 << 2,
        has_common_slid = 1 << 3,
    };
    static constexpr std::uint32_t max_tuples = 0xffff;
    static constexpr Millis max_time = Millis{0xff'ffff} * 1000;

    std::uint64_t word = 0;

    // `time` counts from the start of the replica or shape. It is rounded down, so that no age is understated.
    static CellValue of(const RecordWords& record, std::uint32_t tuple, std::uint8_t tag, Millis time)
    {
        return {first_bytes_of(record[QueryKey::lid_word]) | std::uint64_t{tuple + 1} << 16 | tag_bits(tag) |
                time_bits(time)};
    }
    static std::uint64_t tag_bits(std::uint8_t tag) { return std::uint64_t{tag} << 32; }
    // Words compare as their times do.
    static std::uint64_t time_bits(Millis time) { return static_cast<std::uint64_t>(time / 1000) << 40; }

    __be16 dlid() const { return word; }
    // Beyond any dictionary in a free cell.
    std::uint32_t tuple() const { return (static_cast<std::uint32_t>(word) >> 16) - 1; }
    std::uint8_t tag() const { return word >> 32; }
    Millis time() const { return static_cast<Millis>(word >> 40) * 1000; }

    [[gnu::always_inline]] std::uint64_t checksum(const PathTuple& attributes, std::uint64_t seed) const
    {
        return fold_multiply(fold_multiply(word ^ seed, attributes.first ^ golden_ratio) ^ attributes.class_to_rate,
                             golden_ratio);
    }
};

struct alignas(16) PathCell {
    // The GUID's hash, XOR the checksum of the value and its tuple. So one comparison shows that the cell is this
    // destination's, and that it is neither torn nor damaged.
    std::uint64_t key;
    CellValue value;
};

// A path as it is read from a cell.
struct CompactPath {
    // In wire order.
    std::uint64_t guid;
    CellValue value;
    PathTuple tuple;

    // Completes a record that has its common words.
    [[gnu::always_inline]] void write_to(void* record) const
    {
        auto* bytes = static_cast<std::uint8_t*>(record);
        store(bytes + 8 * QueryKey::guid_word, guid);
        store(bytes + 8 * QueryKey::lid_word,
              (tuple.first & ~QueryKey::dlid_bits()) | word_starting_with(value.dlid()));
        store(bytes + 8 * 6, tuple.class_to_rate);
        store(bytes + 8 * 7, tuple.first & QueryKey::dlid_bits());
    }
};

// No two GUIDs have the same hash. `guid` is in wire order.
[[gnu::always_inline]] inline std::uint64_t hash_guid(std::uint64_t guid, std::uint64_t seed)
{
    const std::uint64_t product = (be64toh(guid) ^ seed) * golden_ratio;
    return (product ^ product >> 32) * golden_ratio;
}

inline std::uint64_t guid_with_hash(std::uint64_t hash, std::uint64_t seed)
{
    constexpr std::uint64_t inverse = 0xf1de'83e1'9937'733d;
    static_assert(inverse * golden_ratio == 1);
    const std::uint64_t mixed = hash * inverse;
    return htobe64((mixed ^ mixed >> 32) * inverse ^ seed);
}

// Hash and displace: a hash falls into a small group, and the writer picks a number for each group, its pilot, that
// sends all of its members to free cells.
struct PerfectHash {
    using Pilot = std::uint16_t;

    std::uint32_t groups = 1;
    std::uint32_t cells = 1;

    std::uint32_t group_of(std::uint64_t hash) const { return scale_hash(hash, groups); }
    std::uint32_t cell_of(std::uint64_t hash, Pilot pilot) const
    {
        return scale_hash((hash ^ pilot) * golden_ratio, cells);
    }
};

// Reads the cells of a replica, or those of one shape of query in the table. It checks every bound that it reads.
struct CellReader {
    const PerfectHash::Pilot* pilots = nullptr;
    const PathCell* cells = nullptr;
    const PathTuple* tuples = nullptr;
    PerfectHash placement;
    std::uint32_t tuple_count = 0;
    std::uint64_t seed = 0;
    Millis start = 0;

    [[gnu::always_inline]] std::uint32_t locate(std::uint64_t hash) const
    {
        return placement.cell_of(hash, load_relaxed(pilots[placement.group_of(hash)]));
    }

    // Where a GUID would be.
    struct Place {
        std::uint64_t hash;
        const PathCell* cell;
    };
    // `guid` is in wire order.
    [[gnu::always_inline]] Place place_of(std::uint64_t guid) const
    {
        const std::uint64_t hash = hash_guid(guid, seed);
        return {hash, &cells[locate(hash)]};
    }

    // These two fill in all of `path` but the GUID.
    [[gnu::always_inline]] bool find(Place place, CompactPath& path) const
    {
        std::uint64_t hash = 0;
        return read(*place.cell, hash, path) && hash == place.hash;
    }
    // False if the cell is free. Damage shows only as another `hash`.
    [[gnu::always_inline]] bool read(const PathCell& cell, std::uint64_t& hash, CompactPath& path) const
    {
        path.value.word = load_relaxed(cell.value.word);
        if (path.value.tuple() >= tuple_count) [[unlikely]]
            return false;
        const PathTuple& shared = tuples[path.value.tuple()];
        path.tuple = {load_relaxed(shared.first), load_relaxed(shared.class_to_rate)};
        hash = load_relaxed(cell.key) ^ path.value.checksum(path.tuple, seed);
        return true;
    }
};

} // namespace sacache
