#pragma once

#include "table/layout.hpp"

namespace sacache {

// Reads the exact answers of one table.
class TableReader {
public:
    // False, and closed, unless `file` is a whole table of our layout. The caller keeps it mapped.
    bool open(Bytes file);
    bool is_open() const { return header_ != nullptr; }

    // The rest needs an open table.
    Millis heartbeat() const { return load_relaxed(header_->heartbeat); }
    const Confirmations& confirmations() const { return header_->confirmations; }
    std::uint32_t settings_version() const { return header_->settings_sequence.look(); }
    std::uint32_t capacity() const { return geometry_.capacity; }

    // False, with `settings` undefined, if they are being written or are damaged.
    bool read_settings(Settings& settings, std::uint32_t& version) const;

    std::uint64_t seed() const { return geometry_.seed; }

    [[gnu::always_inline]] void prefetch(std::uint64_t hash, IndexState index) const
    {
        prefetch_elements(index_, scale_hash(hash, index.homes));
        prefetch_elements(slots_, index.likely_slot(hash), 2);
    }

    // `hash` is the key's, with seed().
    [[gnu::always_inline]] bool find(const QueryKey& key, std::uint64_t hash, IndexState index, Answer& answer) const
    {
        const IndexCell* cell = index_ + scale_hash(hash, index.homes);
        for (const IndexCell* end = cell + max_probes; cell != end; ++cell) {
            const IndexCell value = load_relaxed(*cell);
            if (value == 0)
                return false;
            // Out of range unless the tags agree.
            const std::uint32_t number = (value ^ index_tag(hash)) - 1;
            if (number >= geometry_.capacity)
                continue;
            const Slot& slot = slots_[number];
            __builtin_prefetch(&slot.checksum);
            const std::uint32_t version = slot.sequence.look();
            if (slot.key.equals(key))
                return read_answer(slot, version, hash, index.generation, answer);
        }
        return false;
    }

    // False unless that slot, below capacity(), holds an answer.
    bool read_slot(std::uint32_t number, std::uint32_t generation, QueryKey& key, Answer& answer) const;

    // Copies the records of a spilled answer. False if they have been overwritten since it was found.
    bool read_ring(const Answer& answer, std::uint8_t* records) const;

    // `shape` is one of `state`, which read_settings() gave.
    CellReader cells_of(const CellState& state, const PathShape& shape) const;

private:
    bool is_sound(const CellState& state) const;

    [[gnu::always_inline]] bool read_answer(const Slot& slot, std::uint32_t version, std::uint64_t key_hash,
                                            std::uint32_t generation, Answer& answer) const
    {
        slot.answer.read(answer);
        return load_relaxed(slot.generation, __ATOMIC_ACQUIRE) == generation &&
               load_relaxed(slot.checksum, __ATOMIC_ACQUIRE) == answer.checksum(key_hash) &&
               slot.sequence.unchanged_since(version) && fits(answer);
    }

    [[gnu::always_inline]] bool fits(const Answer& answer) const
    {
        const Framing& framing = answer.framing;
        const std::uint64_t used = sa_header_size + framing.records_size;
        return framing.records_size <= geometry_.ring_size && used <= framing.length &&
               (framing.length <= mad_size || framing.length == used);
    }

    const TableHeader* header_ = nullptr;
    const IndexCell* index_ = nullptr;
    const Slot* slots_ = nullptr;
    const std::uint64_t* ring_ = nullptr;
    Bytes file_;
    // A copy, so that no later damage to the file can move a bound.
    Geometry geometry_;
};

} // namespace sacache
