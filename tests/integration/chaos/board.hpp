// The file through which the chaos run watches its workers. It is shared memory, so it is exact at any SIGKILL.
#pragma once

#include "support/fake/sockets.hpp"
#include "support/sa_messages.hpp"

#include <array>
#include <atomic>
#include <fcntl.h>
#include <sys/mman.h>

namespace sacache::test {

// Creates the file, full of zeros, if there is none.
template <typename Contents>
Contents& map_shared(const std::string& path)
{
    const int file = or_throw(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600), "open");
    or_throw(ftruncate(file, sizeof(Contents)), "ftruncate");
    void* memory = mmap(nullptr, sizeof(Contents), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    or_throw(memory == MAP_FAILED ? -1 : 0, "mmap");
    return *static_cast<Contents*>(memory);
}

struct Board {
    static constexpr int hosts = 2048;
    static constexpr int groups = 12;
    static constexpr int seats = 8;
    // It holds no group and is never killed, so that any growth shows.
    static constexpr int veteran = 0;

    struct Seat {
        std::atomic<uint64_t> answers;
        // The last value of `freeze` that the worker has seen with no join or leave under way.
        std::atomic<int> frozen;
        // In the differential test, those that have made all their requests.
        std::atomic<int> finished_threads;
        // JoinState bits.
        std::array<std::atomic<uint8_t>, groups> held;
    };

    // While this is not zero, workers neither join nor leave.
    std::atomic<int> freeze;
    // While this is set, a holder that finds itself no member fails at once.
    std::atomic<bool> sa_remembers;
    std::array<Seat, seats> seat;

    // In the working directory of the workers.
    static Board& map(const std::string& directory) { return map_shared<Board>(directory + "/board"); }

    // With an MLID of its own, which the group can therefore get back after any restart.
    static Request join(int group, const RawGid& port, uint8_t state)
    {
        auto request = join_request(test_mgid(group), port, state);
        request.add_components(UMAD_SA_MCM_COMP_MASK_MLID).member().mlid = htobe16(0xc100 + group);
        return request;
    }
};

} // namespace sacache::test
