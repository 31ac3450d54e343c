#pragma once

#include "base/clock.hpp"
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

// Random spans of time, so that the hosts of a cluster do not act in step.
class Jitter {
public:
    Millis operator()(Millis shortest, Millis longest)
    {
        state_ += golden_ratio;
        const std::uint64_t choices = std::max<Millis>(longest - shortest, 0) + 1;
        return shortest + static_cast<Millis>(fold_multiply(state_, state_ ^ ~golden_ratio) % choices);
    }

private:
    std::uint64_t state_ = random_word();
};

} // namespace sacache
