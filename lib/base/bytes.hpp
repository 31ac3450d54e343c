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
