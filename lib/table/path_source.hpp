#pragma once

#include "table/replica.hpp"

namespace sacache {

// Where the queries of one shape find their paths in compact form, and all that those answers have in common.
// It refers to the cache's mappings, and holds until the cache is reloaded.
class PathSource {
public:
    PathSource() = default;
    // The table's own answers to that shape.
    PathSource(const CellReader& cells, const PathShape& shape)
        : cells_(cells), tag_mask_(CellValue::tag_bits(0xff)), tag_(CellValue::tag_bits(shape.tag)),
          common_(shape.common), framing_(shape.framing)
    {
    }
    // Needs can_serve(). The two then decide as is_answer_to() does.
    PathSource(const Replica& replica, const QueryKey& key)
        : cells_(replica.cells()), by_lid_(key.mask & path_mask::dlid ? &replica : nullptr),
          tag_mask_(CellValue::tag_bits(CellValue::is_preferred |
                                        (key.path().reversible() ? CellValue::is_reversible : 0) |
                                        (key.mask & path_mask::slid ? CellValue::has_common_slid : 0))),
          tag_(tag_mask_), common_(replica.header().common), framing_(replica.framing_for(key))
    {
    }

    // `key` is of the replica's class, and asks for one path. It must name its destination in one way only, and what
    // else it names must be what the replica's paths have in common.
    static bool can_serve(const Replica& replica, const QueryKey& key)
    {
        const PathView asked = key.path(), common(replica.header().common);
        return replica.answers_source_of(key) && (key.mask & path_mask::destination) != path_mask::destination &&
               (!(key.mask & path_mask::sgid) || asked.sgid() == common.sgid()) &&
               (!(key.mask & path_mask::slid) || asked.slid() == replica.header().slid) &&
               (!(key.mask & path_mask::dgid) || asked.dgid().prefix() == common.dgid().prefix());
    }

    const RecordWords& common() const { return common_; }
    const Framing& framing() const { return framing_; }

    // From now on it finds only paths that were asked for at `earliest` or later. False if it can have none.
    bool set_earliest(Millis earliest)
    {
        const Millis time = std::max<Millis>(earliest - cells_.start, 0);
        if (time > CellValue::max_time)
            return false;
        lowest_value_ = CellValue::time_bits(time + 999);
        return true;
    }

    // A lookup has two steps, so that other work can be done while the cell comes from memory. `record` is a query's.
    [[gnu::always_inline]] CellReader::Place prefetch(const void* record) const
    {
        const auto place = cells_.place_of(guid_in(record));
        __builtin_prefetch(place.cell);
        return place;
    }
    [[gnu::always_inline]] bool find(const void* record, CellReader::Place place, CompactPath& path) const
    {
        if (by_lid_) [[unlikely]] {
            // A copy, so that `path` can stay in registers.
            CompactPath copy;
            if (!find_by_lid(record, copy))
                return false;
            path = copy;
        } else {
            if (!cells_.find(place, path)) [[unlikely]]
                return false;
            path.guid = guid_in(record);
        }
        return (path.value.word & tag_mask_) == tag_ && path.value.word >= lowest_value_;
    }

private:
    static std::uint64_t guid_in(const void* record)
    {
        return load<std::uint64_t>(static_cast<const std::uint8_t*>(record) + 8 * QueryKey::guid_word);
    }
    [[gnu::noinline]] bool find_by_lid(const void* record, CompactPath& path) const
    {
        const auto dlid = load<__be16>(static_cast<const std::uint8_t*>(record) + offsetof(ibv_path_record, dlid));
        return by_lid_->find(Lid{be16toh(dlid)}, path);
    }

    CellReader cells_;
    const Replica* by_lid_ = nullptr;
    // What a cell's value must have.
    std::uint64_t tag_mask_ = 0;
    std::uint64_t tag_ = 0;
    std::uint64_t lowest_value_ = 0;
    RecordWords common_{};
    Framing framing_{};
};

} // namespace sacache
