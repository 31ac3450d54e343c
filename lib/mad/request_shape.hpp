#pragma once

#include "mad/query_key.hpp"

namespace sacache {

// Recognises a request that repeats the last one but for its TID and its destination, and so needs none of the checks
// that the last one passed.
class RequestShape {
public:
    // `key` was made from `request`, whose mask selects `selected`.
    void learn(const ib_mad_addr_t& address, MadView request, const QueryKey& key, const RecordWords& selected)
    {
        envelope_ = envelope_of(address, request);
        key_ = key;
        fixed_bits_ = selected;
        guid_bits_ = key.is_path() ? selected[QueryKey::guid_word] : 0;
        dlid_bits_ = key.is_path() ? selected[QueryKey::lid_word] & QueryKey::dlid_bits() : 0;
        fixed_bits_[QueryKey::guid_word] &= ~guid_bits_;
        fixed_bits_[QueryKey::lid_word] &= ~dlid_bits_;
    }

    // Puts the destination of a request of mad_size bytes into key(). The DLID is not checked, so the key may not be
    // cacheable.
    [[gnu::always_inline]] void take_destination(MadView request)
    {
        const auto take = [&](std::size_t i, std::uint64_t bits) {
            key_.fields[i] = (key_.fields[i] & ~bits) | (record_word(request, i) & bits);
        };
        take(QueryKey::guid_word, guid_bits_);
        take(QueryKey::lid_word, dlid_bits_);
    }

    // If it does, key() is the request's once its destination has been taken.
    [[gnu::always_inline]] bool matches(const ib_mad_addr_t& address, MadView request) const
    {
        const Envelope envelope = envelope_of(address, request);
        std::uint64_t difference = 0;
#pragma GCC unroll 16
        for (std::size_t i = 0; i < envelope.size(); ++i)
            difference |= envelope[i] ^ envelope_[i];
#pragma GCC unroll 8
        for (std::size_t i = 0; i < fixed_bits_.size(); ++i)
            difference |= (record_word(request, i) ^ key_.fields[i]) & fixed_bits_[i];
        return difference == 0;
    }

    const QueryKey& key() const
    {
        return key_;
    }

private:
    // The address without its GRH fields, and the MAD's headers without the TID.
    using Envelope = std::array<std::uint64_t, 9>;

    [[gnu::always_inline]] static std::uint64_t record_word(MadView request, std::size_t i)
    {
        return load<std::uint64_t>(request.data().data() + 8 * i);
    }

    [[gnu::always_inline]] static Envelope envelope_of(const ib_mad_addr_t& address, MadView request)
    {
        const auto header = [&](std::size_t i) { return load<std::uint64_t>(request.bytes().data() + 8 * i); };
        return {load<std::uint64_t>(&address.qpn),
                load<std::uint64_t>(&address.lid),
                address.pkey_index,
                header(0),
                header(2),
                header(3),
                header(4),
                header(5),
                header(6)};
    }

    // No request matches this before one has been learnt: its class would be zero.
    Envelope envelope_{};
    RecordWords fixed_bits_{};
    std::uint64_t guid_bits_ = 0;
    std::uint64_t dlid_bits_ = 0;
    QueryKey key_;
};

} // namespace sacache
