// Memory for code that has no C++ runtime.
#pragma once

#include <cstdlib>
#include <memory>

namespace sacache {

struct FreeMemory {
    void operator()(void* memory) const { std::free(memory); }
};

template <class T>
using Malloced = std::unique_ptr<T[], FreeMemory>;

// Null if memory is short.
template <class T>
Malloced<T> allocate_zeroed(std::size_t count)
{
    return Malloced<T>(static_cast<T*>(std::calloc(count, sizeof(T))));
}

} // namespace sacache
