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
        : cells_(cells), common_(shape.common), framing_(shape.framing)
    {
    }
    // `key` is of the replica's class, and asks for one path by DGID or by DLID.
    PathSource(const Replica& replica, const QueryKey& key)
        : cells_(replica.cells()), by_lid_(key.mask & path_mask::dlid ? &replica : nullptr),
          slid_bits_(key.mask & path_mask::slid ? htobe64(0x0000'ffff'0000'0000) : 0),
          slid_(key.fields[QueryKey::lid_word]), reversible_(key.fields[6] & htobe64(0x0080'0000'0000'0000)),
          preference_bits_(htobe64(0x00ff'0000'0000'0000)), common_(replica.header().common),
          framing_(replica.framing_for(key))
    {
    }

    // The replica's paths have the ends that `key` names, as far as those are the same for all of them.
    static bool can_serve(const Replica& replica, const QueryKey& key)
    {
        const PathView common(replica.header().common);
        return replica.answers_source_of(key) && (key.mask & path_mask::destination) != path_mask::destination &&
               (!(key.mask & path_mask::sgid) || key.path().sgid() == common.sgid()) &&
               (!(key.mask & path_mask::dgid) || key.path().dgid().prefix() == common.dgid().prefix());
    }

    bool is_by_lid() const { return by_lid_ != nullptr; }
    const RecordWords& common() const { return common_; }
    const Framing& framing() const { return framing_; }

    // The path to the destination of `record`, a query's 64 bytes. With can_serve(), it decides as is_answer_to() does.
    [[gnu::always_inline]] bool find(const void* record, CompactPath& path) const
    {
        const auto* bytes = static_cast<const std::uint8_t*>(record);
        const bool found = by_lid_ ? by_lid_->find(Lid{be16toh(load<__be16>(bytes + 8 * QueryKey::lid_word))}, path)
                                   : cells_.find(load<std::uint64_t>(bytes + 8 * QueryKey::guid_word), path);
        return found && (((path.lids_and_flow ^ slid_) & slid_bits_) | (~path.class_to_rate & reversible_) |
                         (path.lifetime_and_preference & preference_bits_)) == 0;
    }

private:
    CellReader cells_;
    const Replica* by_lid_ = nullptr;
    // What a path must satisfy. All are zero for exact answers.
    std::uint64_t slid_bits_ = 0;
    std::uint64_t slid_ = 0;
    std::uint64_t reversible_ = 0;
    std::uint64_t preference_bits_ = 0;
    RecordWords common_{};
    Framing framing_{};
};

} // namespace sacache
