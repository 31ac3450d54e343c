// Checks on the size-tagged structs of the C API.
#pragma once

#include <algorithm>
#include <cerrno>
#include <cstddef>

namespace sacache {

// Zero if we may write a whole T there.
template <class T>
int check_output(const T* argument)
{
    return argument && argument->size >= sizeof(T) ? 0 : -EINVAL;
}

// Zero if we may read a whole T there, and a newer header's fields beyond it ask for nothing.
template <class T>
[[gnu::always_inline]] inline int check_input(const T* argument)
{
    constexpr std::size_t largest = 4096;
    if (argument && argument->size == sizeof(T)) [[likely]]
        return 0;
    if (!argument || argument->size < sizeof(T) || argument->size % alignof(T) != 0)
        return -EINVAL;
    const auto* bytes = reinterpret_cast<const unsigned char*>(argument);
    const auto is_zero = [](unsigned char byte) { return byte == 0; };
    return argument->size <= largest && std::all_of(bytes + sizeof(T), bytes + argument->size, is_zero) ? 0 : -E2BIG;
}

} // namespace sacache
