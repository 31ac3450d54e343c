// The file through which the chaos run watches its workers. It is shared memory, so it is exact at any SIGKILL.
#pragma once

#include "support/fake/sockets.hpp"

#include <array>
#include <atomic>
#include <fcntl.h>
#include <sys/mman.h>

namespace sacache::test {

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
        // JoinState bits.
        std::array<std::atomic<uint8_t>, groups> held;
    };

    // While this is not zero, workers neither join nor leave.
    std::atomic<int> freeze;
    // While this is set, a holder that finds itself no member fails at once.
    std::atomic<bool> sa_remembers;
    std::array<Seat, seats> seat;

    // In the working directory of the workers. It stays mapped for the life of the process.
    static Board& map(const std::string& directory)
    {
        const int file = or_throw(open((directory + "/board").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600), "open");
        or_throw(ftruncate(file, sizeof(Board)), "ftruncate");
        void* memory = mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        close(file);
        or_throw(memory == MAP_FAILED ? -1 : 0, "mmap");
        return *static_cast<Board*>(memory);
    }
};

} // namespace sacache::test
