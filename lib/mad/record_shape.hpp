#pragma once

#include "mad/query_key.hpp"

namespace sacache {

// Recognises the record of a query that repeats the last one but for its destination, and keeps its key.
class RecordShape {
public:
    // `selected` are the bits that `key` took from its record.
    void learn(const QueryKey& key, const RecordWords& selected)
    {
        key_ = key;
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
        std::uint64_t bits = 0;
#pragma GCC unroll 8
        for (std::size_t i = 0; i < fixed_bits_.size(); ++i)
            bits |= (word_of(record, i) ^ key_.fields[i]) & fixed_bits_[i];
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
    std::uint64_t guid_bits_ = 0;
    std::uint64_t dlid_bits_ = 0;
    QueryKey key_;
};

} // namespace sacache
