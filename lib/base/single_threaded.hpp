#pragma once

#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#endif

namespace sacache {

// True only if the process has no other thread. Before version 2.32, glibc does not tell.
inline bool is_single_threaded()
{
#if __has_include(<sys/single_threaded.h>)
    return __libc_single_threaded;
#else
    return false;
#endif
}

} // namespace sacache
