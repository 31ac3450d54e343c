// The variables by which the loader puts our library into a program.
#pragma once

#include "base/memory.hpp"

#include <climits>

namespace sacache {

// A value of LD_PRELOAD without any copy of our library, and with `ours` first unless it is null. Only a sanitizer's
// runtime stays ahead of it. `list` may be null. Null if memory is short.
Malloced<char> preload_list(const char* list, const char* ours);

// Where this installation has the preload and the shim libibumad.so.
class Preloading {
public:
    // Zero; ENOENT if the library is not where it belongs; EINVAL if the loader cannot take its path.
    // A caller that is neither the library nor the program gives the library's directory, relative to its own.
    int find(const char* place = ".");
    const char* library() const { return library_; }

    // Both take the variable's present value or null, and return null if memory is short.
    Malloced<char> preload(const char* list) const;
    Malloced<char> library_path(const char* list) const;

private:
    char library_[PATH_MAX] = {};
    // To go before the library path, with a colon after each.
    char directories_[2 * PATH_MAX + 2] = {};
};

} // namespace sacache
