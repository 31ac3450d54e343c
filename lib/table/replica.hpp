// A replica: the SA's first path to each destination, for one class of query, in a file of its own.
// Once published, a cell changes only by being dropped, in one store, so reading needs no lock.
#pragma once

#include "table/layout.hpp"

namespace sacache {

// Followed by the cells, the tuples, a check for each cell, the pilots, and the index by LID.
struct alignas(64) ReplicaHeader {
    static constexpr std::uint64_t replica_magic = 0x4c50'4552'4341'5321;
    // A checksum of the hash in a cell, for a reader that does not know which GUID to expect.
    using Check = std::uint32_t;
    // The number of the cell with that LID, cut to 16 bits. The cell itself says whether it answers by LID.
    using LidEntry = std::uint16_t;

    std::uint64_t magic = replica_magic;
    std::uint64_t id = 0;
    PathClass path_class;
    // common_words() of all its records.
    RecordWords common{};
    Framing get_framing{};
    Framing table_framing{};
    Millis start = 0;
    // Of the published tables that it came from. Zero if the SA gave it to this host.
    std::uint64_t generation = 0;
    std::uint64_t seed = 0;
    PerfectHash placement;
    std::uint32_t tuple_count = 0;
    // The range of the index by LID.
    std::uint32_t first_lid = 0;
    std::uint32_t lid_count = 0;
    // Zero if the port has alias GUIDs, since a query by SLID is then answered for each of them.
    std::uint16_t answers_slid = 0;
    // That of the paths that are tagged has_common_slid.
    Lid slid{};
    std::uint64_t checksum = 0;

    static Check check_of(std::uint64_t hash) { return fold_multiply(hash, golden_ratio); }

    std::size_t cells_offset() const { return sizeof *this; }
    std::size_t tuples_offset() const { return cells_offset() + placement.cells * sizeof(PathCell); }
    std::size_t checks_offset() const { return tuples_offset() + tuple_count * sizeof(PathTuple); }
    std::size_t pilots_offset() const { return checks_offset() + placement.cells * sizeof(Check); }
    std::size_t lid_index_offset() const { return pilots_offset() + placement.groups * sizeof(PerfectHash::Pilot); }
    std::size_t file_size() const { return lid_index_offset() + lid_count * sizeof(LidEntry); }
    std::uint64_t expected_checksum() const
    {
        return hash_bytes(bytes_of(*this).first(offsetof(ReplicaHeader, checksum)), Geometry::this_layout);
    }
};

class Replica {
public:
    // False, and closed, unless `file` is the whole replica `id`. The caller keeps it mapped.
    bool open(Bytes file, std::uint64_t id);
    bool is_open() const { return cells_.cells != nullptr; }

    const ReplicaHeader& header() const { return header_; }
    const CellReader& cells() const { return cells_; }

    const Framing& framing_for(const QueryKey& key) const
    {
        return key.method() == UMAD_METHOD_GET ? header_.get_framing : header_.table_framing;
    }
    bool answers_source_of(const QueryKey& key) const { return (key.mask & path_mask::sgid) || header_.answers_slid; }

    // `key` is of this class and asks for one path.
    [[gnu::always_inline]] bool find(const QueryKey& key, Answer& answer) const
    {
        if (!answers_source_of(key) ||
            !((key.mask & path_mask::dgid) ? find(key.path().dgid().guid(), answer) : find(key.path().dlid(), answer)))
            return false;
        answer.framing = framing_for(key);
        return is_answer_to(key, PathView(answer.record));
    }

    // These three fill in the record and its time, but no framing.
    [[gnu::always_inline]] bool find(Guid guid, Answer& answer) const
    {
        CompactPath path{htobe64(raw(guid))};
        return cells_.find(cells_.place_of(path.guid), path) && expand(path, answer);
    }
    [[gnu::always_inline]] bool find(Lid lid, Answer& answer) const
    {
        CompactPath path;
        return find(lid, path) && expand(path, answer);
    }
    // False unless that cell, below header().placement.cells, holds a path.
    bool read_cell(std::uint32_t number, Answer& answer) const
    {
        CompactPath path;
        return read_cell(number, path) && expand(path, answer);
    }

    [[gnu::always_inline]] bool find(Lid lid, CompactPath& path) const
    {
        const std::uint32_t place = raw(lid) - header_.first_lid;
        if (place >= header_.lid_count)
            return false;
        for (std::size_t number = load_relaxed(lid_index_[place]); number < cells_.placement.cells; number += 1 << 16)
            if (read_cell(number, path) && (path.value.tag() & CellValue::answers_dlid) &&
                path.value.dlid() == htobe16(raw(lid))) [[likely]]
                return true;
        return false;
    }

    // Calls visit(const Answer&) for each path, framed as the answer to a Get.
    template <class Visit>
    void for_each(const Visit& visit) const
    {
        Answer answer{header_.get_framing};
        for (std::uint32_t number = 0; is_open() && number < cells_.placement.cells; ++number)
            if (read_cell(number, answer))
                visit(answer);
    }

private:
    // A path that cannot be found by its GUID could not be dropped either, so it does not count.
    [[gnu::always_inline]] bool read_cell(std::uint32_t number, CompactPath& path) const
    {
        std::uint64_t hash = 0;
        if (!cells_.read(cells_.cells[number], hash, path))
            return false;
        path.guid = guid_with_hash(hash, cells_.seed);
        return load_relaxed(checks_[number]) == ReplicaHeader::check_of(hash) && cells_.locate(hash) == number;
    }

    // Always true.
    [[gnu::always_inline]] bool expand(const CompactPath& path, Answer& answer) const
    {
        answer.asked_at = cells_.start + path.value.time();
        answer.record = header_.common;
        path.write_to(answer.record.data());
        return true;
    }

    // A copy, so that no later damage to the file can move a bound.
    ReplicaHeader header_;
    CellReader cells_;
    const ReplicaHeader::Check* checks_ = nullptr;
    const ReplicaHeader::LidEntry* lid_index_ = nullptr;
};

} // namespace sacache
