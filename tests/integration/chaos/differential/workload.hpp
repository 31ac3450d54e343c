// One round of the differential test: what the programs ask, and what happens to the SA and to them meanwhile.
// It depends on the seed alone. Times are from the start of the round.
#pragma once

#include "integration/chaos/board.hpp"
#include "support/fake/gate.hpp"

namespace sacache::test {

// A seat is one program. Without sacache each is a plain libibumad program.
enum class FrontEnd : uint8_t { preload, api, ibacm };
inline constexpr std::array seats{FrontEnd::preload, FrontEnd::preload, FrontEnd::preload,
                                  FrontEnd::api,     FrontEnd::api,     FrontEnd::ibacm};
static_assert(seats.size() <= Board::seats);
const char* name_of(FrontEnd front_end);

// Lookups for higher host numbers find nobody.
inline constexpr int workload_hosts = 4096;

// ibacm has one timeout for all, and the C API divides a request's time into such tries.
inline constexpr Duration usual_try = 1s;

struct Operation {
    enum class Kind : uint8_t { lookup, join, leave };

    Duration at;
    int seat;
    Kind kind;
    int target; // A host or a group.
    uint64_t service_id = 0;
    uint8_t join_state = 0;
    Duration timeout = usual_try;
    int retries = 1;

    Duration budget() const { return timeout * (retries + 1); }
    // As a libibumad program sends it.
    Request request() const;
    std::string text() const;
};

struct Phase {
    Duration from, until;
    std::string sa, programs; // In words.
    Fault fault;
    // The SA forgets all at the start.
    bool restarts = false;

    // Whether a request may get no answer.
    bool is_lossy() const { return fault.silent || fault.busy || fault.max_wait; }
};

struct Event {
    enum class Kind : uint8_t { kill, stop_agent };

    Duration at;
    Kind kind;
    int seat = 0;
    Duration length{};
};

struct Workload {
    explicit Workload(unsigned seed);

    // The last one lasts for ever.
    const Phase& phase_at(Duration time) const;
    Duration length() const { return phases.back().until; }

    bool has_flow_control;
    // Each in order of time.
    std::vector<Phase> phases;
    std::vector<Operation> operations;
    std::vector<Event> events;
};

} // namespace sacache::test
