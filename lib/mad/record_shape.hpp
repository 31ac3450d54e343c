#pragma once

#include "mad/equivalence.hpp"

namespace sacache {

// Recognises the record of a query that repeats the last one but for its destination and an equal ServiceID, and
// keeps the key to look up.
class RecordShape {
public:
    // `selected` are the bits that `asked` took from its record. `key` is its shared key, for all of `service_ids`.
    void learn(const QueryKey& asked, const RecordWords& selected, const QueryKey& key, ValueRange service_ids)
    {
        key_ = key;
        asked_ = asked.fields;
        first_service_id_ = service_ids.first;
        service_id_span_ = service_ids.last - service_ids.first;
        fixed_bits_ = selected;
        guid_bits_ = key.is_path() ? selected[QueryKey::guid_word] : 0;
        dlid_bits_ = key.is_path() ? selected[QueryKey::lid_word] & QueryKey::dlid_bits() : 0;
        fixed_bits_[QueryKey::guid_word] &= ~guid_bits_;
        fixed_bits_[QueryKey::lid_word] &= ~dlid_bits_;
    }

    // Puts the destination of a record of 64 bytes into key(). The DLID is not checked, so the key may not be
    // cacheable.
    [[gnu::always_inline]] void take_destination(const void* record)
    {
        const auto take = [&](std::size_t i, std::uint64_t bits) {
            key_.fields[i] = (key_.fields[i] & ~bits) | (word_of(record, i) & bits);
        };
        take(QueryKey::guid_word, guid_bits_);
        take(QueryKey::lid_word, dlid_bits_);
    }

    // Zero if `record` has this shape.
    [[gnu::always_inline]] std::uint64_t difference(const void* record) const
    {
        // In a record of another type the first word is no ServiceID, and its range has one value.
        std::uint64_t bits = be64toh(word_of(record, 0) & fixed_bits_[0]) - first_service_id_ > service_id_span_;
#pragma GCC unroll 8
        for (std::size_t i = 1; i < fixed_bits_.size(); ++i)
            bits |= (word_of(record, i) ^ asked_[i]) & fixed_bits_[i];
        return bits;
    }

    const QueryKey& key() const
    {
        return key_;
    }

private:
    [[gnu::always_inline]] static std::uint64_t word_of(const void* record, std::size_t i)
    {
        return load<std::uint64_t>(static_cast<const std::uint8_t*>(record) + 8 * i);
    }

    RecordWords fixed_bits_{};
    RecordWords asked_{};
    std::uint64_t first_service_id_ = 0;
    std::uint64_t service_id_span_ = 0;
    std::uint64_t guid_bits_ = 0;
    std::uint64_t dlid_bits_ = 0;
    QueryKey key_;
};

} // namespace sacache
