// Seeded hashing for indexes and for noticing damage. It is no defence against forgery.
// The join journal stores hash_bytes(), so its results are part of that format.
#pragma once

#include "base/bytes.hpp"

#include <algorithm>
#include <array>

namespace sacache {

inline constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;

inline std::uint64_t fold_multiply(std::uint64_t a, std::uint64_t b)
{
    __extension__ const auto product = static_cast<unsigned __int128>(a) * b;
    return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64);
}

// The products do not depend on each other, so the processor overlaps them.
template <std::size_t count>
[[gnu::always_inline]] inline std::uint64_t hash_words(const std::array<std::uint64_t, count>& words,
                                                       std::uint64_t seed)
{
    static_assert(count % 2 == 0);
    std::uint64_t sum = 0;
#pragma GCC unroll 16
    for (std::size_t i = 0; i < count; i += 2)
        sum += fold_multiply(words[i] ^ (seed + golden_ratio * (i + 1)), words[i + 1] ^ (golden_ratio * (i + 3)));
    return fold_multiply(sum, golden_ratio);
}

inline std::uint64_t hash_bytes(Bytes bytes, std::uint64_t seed)
{
    std::uint64_t hash = seed + bytes.size();
    for (std::size_t at = 0; at < bytes.size(); at += 64) {
        std::array<std::uint64_t, 8> block{};
        std::memcpy(block.data(), bytes.data() + at, std::min<std::size_t>(64, bytes.size() - at));
        hash = hash_words(block, hash);
    }
    return hash;
}

// Spreads a hash evenly over [0, size) without a division.
inline std::uint32_t scale_hash(std::uint64_t hash, std::uint32_t size)
{
    return static_cast<std::uint32_t>((hash >> 32) * size >> 32);
}

} // namespace sacache
