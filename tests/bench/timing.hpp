// The one loop that times every kind of lookup, so that their figures can be compared.
#pragma once

#include "support/fake/subnet.hpp"
#include "support/wait.hpp"

#include <numeric>
#include <random>
#include <stdexcept>

namespace sacache::test {

// A host of subnet.hpp, without the arithmetic for the fields that no lookup names.
struct Peer {
    int index;

    __be64 guid() const { return htobe64(FatTree::port_guid(index)); }
    __be16 lid() const { return htobe16(index + 2); }
};

// In an order that no prefetcher can guess.
inline std::vector<Peer> shuffled_peers(int count, unsigned order = 0)
{
    std::vector<Peer> peers(count);
    for (int index = 0; index < count; ++index)
        peers[index].index = index;
    std::ranges::shuffle(peers, std::minstd_rand(count + order));
    return peers;
}

inline double nanoseconds_on(clockid_t clock)
{
    timespec now{};
    clock_gettime(clock, &now);
    return static_cast<double>(now.tv_sec) * 1e9 + static_cast<double>(now.tv_nsec);
}

// The lookup returns the path's DLID.
template <typename Lookup>
void look_up_all(const std::vector<Peer>& peers, Lookup& lookup)
{
    for (const Peer peer : peers)
        if (lookup(peer) != peer.lid()) [[unlikely]]
            throw std::runtime_error("a lookup failed or gave another peer's path");
}

// Nanoseconds for a lookup, over whole passes of `lookups` each. In CPU time, which other work on the machine hardly
// changes.
template <typename Pass>
double time_passes(size_t lookups, Pass pass)
{
    pass();
    size_t count = 0;
    const double start = nanoseconds_on(CLOCK_THREAD_CPUTIME_ID);
    for (const auto end = Clock::now() + 20ms; count == 0 || Clock::now() < end; count += lookups)
        pass();
    return (nanoseconds_on(CLOCK_THREAD_CPUTIME_ID) - start) / static_cast<double>(count);
}

template <typename Lookup>
double time_lookups(const std::vector<Peer>& peers, Lookup lookup)
{
    return time_passes(peers.size(), [&] { look_up_all(peers, lookup); });
}

// Callgrind is told to zero its counts here.
extern "C" [[gnu::noinline]] inline void begin_counting()
{
    asm volatile("");
}

// Two passes, of which callgrind counts the second. Returns its lookups.
template <typename Pass>
double count_pass(size_t lookups, Pass pass)
{
    pass();
    begin_counting();
    pass();
    return static_cast<double>(lookups);
}

} // namespace sacache::test
