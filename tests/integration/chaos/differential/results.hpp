// The file in which the programs of one host record what they saw.
#pragma once

#include "integration/chaos/board.hpp"
#include "support/sa_messages.hpp"

namespace sacache::test {

struct Result {
    enum class State : uint8_t { unsent, pending, succeeded, no_path, refused, busy, timed_out, failed, killed };

    std::atomic<State> state;
    // These are written before the state.
    Duration sent, done;
    int error;
    ibv_path_record path;
    uint16_t mlid;
};

struct Results {
    static constexpr size_t capacity = 4096;

    // Programs wait until it is set.
    std::atomic<Clock::time_point> start;
    // By the index of the operation.
    std::array<Result, capacity> of;

    Duration now() const { return std::chrono::floor<Duration>(Clock::now() - start.load()); }
    static Results& map(const std::string& directory) { return map_shared<Results>(directory + "/results"); }
};

} // namespace sacache::test
