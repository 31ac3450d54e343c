#pragma once

#include "base/hash.hpp"

#include <ctime>
#include <sys/random.h>
#include <unistd.h>

namespace sacache {

// For seeds and unique names. It never blocks, even early in boot.
inline std::uint64_t random_word()
{
    std::uint64_t word = 0;
    if (getrandom(&word, sizeof word, GRND_NONBLOCK) == sizeof word)
        return word;
    timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return hash_bytes(bytes_of(time), getpid());
}

} // namespace sacache
