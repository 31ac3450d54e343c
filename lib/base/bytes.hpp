#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>

namespace sacache {

using Bytes = std::span<const std::uint8_t>;

// Reads a T from memory of any alignment.
template <class T>
T load(const void* from)
{
    static_assert(std::is_trivially_copyable_v<T>);
    T value;
    std::memcpy(&value, from, sizeof value);
    return value;
}

template <class T>
void store(void* to, const T& value)
{
    static_assert(std::is_trivially_copyable_v<T>);
    std::memcpy(to, &value, sizeof value);
}

// For the hit path, where the compiler would turn memcpy and memset into slow `rep` instructions. A copy in words can
// follow word stores without a stall.
using Vector [[gnu::vector_size(16)]] = std::uint8_t;

template <std::size_t size, class Unit = Vector>
[[gnu::always_inline]] inline void copy_fixed(void* to, const void* from)
{
    static_assert(size % 8 == 0);
    constexpr std::size_t whole = size / sizeof(Unit) * sizeof(Unit);
#pragma GCC unroll 16
    for (std::size_t at = 0; at < whole; at += sizeof(Unit))
        store(static_cast<std::uint8_t*>(to) + at, load<Unit>(static_cast<const std::uint8_t*>(from) + at));
    if constexpr (whole < size)
        std::memcpy(static_cast<std::uint8_t*>(to) + whole, static_cast<const std::uint8_t*>(from) + whole, 8);
}

template <std::size_t size>
[[gnu::always_inline]] inline void zero_fixed(void* to)
{
    static_assert(size >= sizeof(Vector));
#pragma GCC unroll 16
    for (std::size_t at = 0; at < size; at += sizeof(Vector))
        store(static_cast<std::uint8_t*>(to) + (at + sizeof(Vector) > size ? size - sizeof(Vector) : at), Vector{});
}

template <class T>
Bytes bytes_of(const T& value)
{
    static_assert(std::is_trivially_copyable_v<T>);
    return {reinterpret_cast<const std::uint8_t*>(&value), sizeof value};
}

// False unless the bytes are exactly one T.
template <class T>
bool decode(Bytes bytes, T& value)
{
    if (bytes.size() != sizeof value)
        return false;
    value = load<T>(bytes.data());
    return true;
}

// Copies as much of `text` as fits, and fills the rest of the field with zeros.
template <std::size_t size>
void copy_text(char (&field)[size], const char* text)
{
    std::memset(field, 0, size);
    std::memcpy(field, text, strnlen(text, size - 1));
}

} // namespace sacache
