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

// Nanoseconds for a lookup, over whole passes. By default in CPU time, which other work on the machine hardly changes.
template <typename Lookup>
double time_lookups(const std::vector<Peer>& peers, Lookup lookup, clockid_t clock = CLOCK_THREAD_CPUTIME_ID)
{
    look_up_all(peers, lookup);
    size_t count = 0;
    const double start = nanoseconds_on(clock);
    for (const auto end = Clock::now() + 20ms; count == 0 || Clock::now() < end; count += peers.size())
        look_up_all(peers, lookup);
    return (nanoseconds_on(clock) - start) / static_cast<double>(count);
}

} // namespace sacache::test
