// A replica: the SA's first path to each destination, for one class of query, in a file of its own.
// Once published, an entry changes only by being dropped, in one store, so reading needs no lock.
#pragma once

#include "table/layout.hpp"

namespace sacache {

// What differs between the records of a replica. Words are in wire order.
struct ReplicaEntry {
    struct Tail {
        // The record's last two bytes; the six reserved ones after them are zero.
        std::uint16_t lifetime_and_preference;
        std::uint16_t seconds_after_start;
        // Wrong in an entry that has been dropped.
        std::uint32_t checksum;
    };

    // Zero in a free entry.
    std::uint64_t guid;
    std::uint64_t lids_and_flow;
    std::uint64_t class_to_rate;
    std::uint64_t tail;

    [[gnu::always_inline]] std::uint32_t checksum(std::uint64_t seed) const
    {
        const std::uint64_t covered = tail & std::bit_cast<std::uint64_t>(Tail{0xffff, 0xffff, 0});
        return fold_multiply(seed + guid + lids_and_flow + class_to_rate + covered, golden_ratio);
    }
};

// Followed by the entries, hashed by GUID, and by as many cells that lead from a LID to an entry's number plus one.
struct alignas(64) ReplicaHeader {
    static constexpr std::uint64_t replica_magic = 0x4c50'4552'4341'5321;

    std::uint64_t magic = replica_magic;
    std::uint64_t id = 0;
    PathClass path_class;
    // The words that all records have in common, and zeros for the others.
    RecordWords common{};
    Framing get_framing{};
    Framing table_framing{};
    Millis start = 0;
    // Of the published tables that it came from. Zero if the SA gave it to this host.
    std::uint64_t generation = 0;
    std::uint32_t homes = 0;
    // Zero if the port has alias GUIDs, since a query by SLID is then answered for each of them.
    std::uint32_t answers_slid = 0;
    std::uint64_t checksum = 0;

    std::size_t cells() const { return std::size_t{homes} + max_probes; }
    std::size_t lid_index_offset() const { return sizeof *this + cells() * sizeof(ReplicaEntry); }
    std::size_t file_size() const { return lid_index_offset() + cells() * sizeof(std::uint32_t); }
    std::uint64_t expected_checksum() const
    {
        return hash_bytes(bytes_of(*this).first(offsetof(ReplicaHeader, checksum)), Geometry::this_layout);
    }

    // GUIDs and LIDs come in runs, which this spreads more evenly than a random hash would.
    std::uint32_t home_of(std::uint64_t address) const { return scale_hash(address * golden_ratio, homes); }
};

class Replica {
public:
    // False, and closed, unless `file` is the whole replica `id`. The caller keeps it mapped.
    bool open(Bytes file, std::uint64_t id);
    bool is_open() const { return entries_ != nullptr; }

    const ReplicaHeader& header() const { return header_; }

    [[gnu::always_inline]] void prefetch(const QueryKey& key) const
    {
        if (key.mask & path_mask::dgid)
            prefetch_elements(entries_, header_.home_of(raw(key.path().dgid().guid())));
        else
            prefetch_elements(lid_index_, header_.home_of(raw(key.path().dlid())));
    }

    // `key` is of this class and asks for one path.
    [[gnu::always_inline]] bool find(const QueryKey& key, Answer& answer) const
    {
        if (!(key.mask & path_mask::sgid) && !header_.answers_slid)
            return false;
        if (!((key.mask & path_mask::dgid) ? find(key.path().dgid().guid(), answer) : find(key.path().dlid(), answer)))
            return false;
        answer.framing = key.method() == UMAD_METHOD_GET ? header_.get_framing : header_.table_framing;
        return is_answer_to(key, PathView(answer.record));
    }

    // These three fill in the record and its time, but no framing.
    [[gnu::always_inline]] bool find(Guid guid, Answer& answer) const
    {
        const std::size_t home = header_.home_of(raw(guid));
        for (std::size_t number = home; number < home + max_probes; ++number) {
            const std::uint64_t there = load_relaxed(entries_[number].guid);
            if (there == htobe64(raw(guid)))
                return read_entry(number, answer);
            if (there == 0)
                break;
        }
        return false;
    }

    [[gnu::always_inline]] bool find(Lid lid, Answer& answer) const
    {
        const std::size_t home = header_.home_of(raw(lid));
        for (std::size_t cell = home; cell < home + max_probes; ++cell) {
            const std::uint32_t number = load_relaxed(lid_index_[cell]) - 1;
            if (number >= header_.cells())
                break;
            if (read_entry(number, answer) && PathView(answer.record).dlid() == lid)
                return true;
        }
        return false;
    }

    // False unless that entry, below header().cells(), holds a path.
    [[gnu::always_inline]] bool read_entry(std::size_t number, Answer& answer) const
    {
        const ReplicaEntry& shared = entries_[number];
        const ReplicaEntry entry{load_relaxed(shared.guid), load_relaxed(shared.lids_and_flow),
                                 load_relaxed(shared.class_to_rate), load_relaxed(shared.tail)};
        const auto tail = std::bit_cast<ReplicaEntry::Tail>(entry.tail);
        const RecordWords& common = header_.common;
        answer.asked_at = header_.start + Millis{tail.seconds_after_start} * 1000;
        answer.record = {
            common[0],           common[1],
            entry.guid,          common[3],
            common[4],           entry.lids_and_flow,
            entry.class_to_rate, std::bit_cast<std::uint64_t>(ReplicaEntry::Tail{tail.lifetime_and_preference, 0, 0})};
        return entry.guid != 0 && tail.checksum == entry.checksum(header_.id);
    }

    // Calls visit(const Answer&) for each path, framed as the answer to a Get.
    template <class Visit>
    void for_each(const Visit& visit) const
    {
        Answer answer{header_.get_framing};
        for (std::size_t number = 0; is_open() && number < header_.cells(); ++number)
            if (read_entry(number, answer))
                visit(answer);
    }

private:
    // A copy, so that no later damage to the file can move a bound.
    ReplicaHeader header_;
    const ReplicaEntry* entries_ = nullptr;
    const std::uint32_t* lid_index_ = nullptr;
};

} // namespace sacache
