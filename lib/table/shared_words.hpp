// Access to memory that another process writes meanwhile. Everything in it is read and written in whole words.
#pragma once

#include "base/bytes.hpp"

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace sacache {

template <class Word>
[[gnu::always_inline]] inline Word load_relaxed(const Word& word, int order = __ATOMIC_RELAXED)
{
    return __atomic_load_n(&word, order);
}

template <class Word>
void store_relaxed(Word& word, Word value, int order = __ATOMIC_RELAXED)
{
    __atomic_store_n(&word, value, order);
}

template <class T>
const T* array_at(Bytes file, std::size_t offset)
{
    return reinterpret_cast<const T*>(file.data() + offset);
}

// The array may be null, too short, or unmapped by now.
template <class T>
[[gnu::always_inline]] inline void prefetch_elements(const T* array, std::size_t first, std::size_t count = 1)
{
    constexpr std::size_t cache_line = 64;
    const std::uintptr_t start = reinterpret_cast<std::uintptr_t>(array) + first * sizeof(T);
#pragma GCC unroll 8
    for (std::size_t at = 0; at < count * sizeof(T); at += cache_line)
        __builtin_prefetch(reinterpret_cast<const void*>(start + at));
}

// A T as words.
template <class T>
struct Shared {
    static_assert(sizeof(T) % 8 == 0);
    static constexpr std::size_t count = sizeof(T) / 8;
    std::uint64_t words[count];

    // Acquire loads, so that a sequence lock's second read cannot move before them. Pairs with the release in write().
    [[gnu::always_inline]] void read(T& value) const
    {
#pragma GCC unroll 12
        for (std::size_t i = 0; i < count; ++i) {
            const std::uint64_t word = load_relaxed(words[i], __ATOMIC_ACQUIRE);
            std::memcpy(reinterpret_cast<char*>(&value) + 8 * i, &word, 8);
        }
    }

    [[gnu::always_inline]] bool equals(const T& value) const
    {
        std::uint64_t difference = 0;
#pragma GCC unroll 12
        for (std::size_t i = 0; i < count; ++i) {
            std::uint64_t word;
            std::memcpy(&word, reinterpret_cast<const char*>(&value) + 8 * i, 8);
            difference |= word ^ load_relaxed(words[i], __ATOMIC_ACQUIRE);
        }
        return difference == 0;
    }

    void write(const T& value)
    {
        for (std::size_t i = 0; i < count; ++i) {
            std::uint64_t word;
            std::memcpy(&word, reinterpret_cast<const char*>(&value) + 8 * i, 8);
            store_relaxed(words[i], word, __ATOMIC_RELEASE);
        }
    }
};

// A sequence lock. The version is odd while the one writer is writing.
struct Sequence {
    std::uint32_t version;

    // Pairs with the last store in change().
    [[gnu::always_inline]] std::uint32_t look() const { return load_relaxed(version, __ATOMIC_ACQUIRE); }
    [[gnu::always_inline]] bool unchanged_since(std::uint32_t seen) const { return !(seen & 1) && look() == seen; }

    template <class Write>
    void change(Write write)
    {
        const std::uint32_t begun = load_relaxed(version) | 1;
        store_relaxed(version, begun);
        write();
        // If we die before this store the version stays odd, which readers take as a miss.
        store_relaxed(version, begun + 1, __ATOMIC_RELEASE);
    }
};

} // namespace sacache
