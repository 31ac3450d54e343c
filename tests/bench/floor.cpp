#include "bench/timing.hpp"
#include "bench/yardsticks.hpp"

#include <atomic>
#include <memory>

namespace sacache::test {

Batch floor_lookups(int paths)
{
    struct Slot {
        std::atomic<uint64_t> sequence;
        umad_sa_packet mad;
    };
    const auto slots = std::make_shared<std::vector<Slot>>(paths);
    for (int index = 0; index < paths; ++index) {
        const auto path = path_between(rig_host(0), rig_host(index));
        std::memcpy((*slots)[index].mad.data, &path, sizeof path);
    }
    return [slots, peers = shuffled_peers(paths)] {
        umad_sa_packet copy;
        return time_lookups(peers, [&, first = slots->data()](Peer peer) -> __be16 {
            const Slot& slot = first[peer.index];
            const uint64_t begun = slot.sequence.load(std::memory_order_acquire);
            copy = slot.mad;
            // Or the compiler would copy only the two bytes that are looked at.
            asm volatile("" : : "r"(&copy) : "memory");
            std::atomic_thread_fence(std::memory_order_acquire);
            const bool whole = begun % 2 == 0 && slot.sequence.load(std::memory_order_relaxed) == begun;
            __be16 dlid = 0;
            std::memcpy(&dlid, copy.data + offsetof(ibv_path_record, dlid), sizeof dlid);
            return whole ? dlid : 0;
        });
    };
}

} // namespace sacache::test
