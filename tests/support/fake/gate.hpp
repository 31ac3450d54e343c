#pragma once

#include "support/fake/packet.hpp"
#include "support/wait.hpp"

#include <map>
#include <mutex>
#include <optional>

namespace sacache::test {

// How the SA misbehaves.
struct Fault {
    bool silent = false;
    bool busy = false;
    bool twice = false;
    // Added to every answer.
    std::chrono::microseconds delay{};
    // The SA answers one request after the other, and takes this long for each.
    std::chrono::microseconds service_time{};
};

// Requests that reached the SA, resends included.
struct Traffic {
    size_t path_gets = 0;
    size_t path_tables = 0;
    size_t joins = 0;
    size_t leaves = 0;
    size_t report_answers = 0;
    size_t others = 0;

    size_t paths() const { return path_gets + path_tables; }
};

// Stands before an SA, real or modelled: counts what reaches it and makes it misbehave. Tests call the first three
// methods from any thread; the rest belong to the thread that carries the MADs.
class Gate {
public:
    struct Answer {
        size_t port;
        Bytes packet;
    };

    void set_fault(const Fault& fault);
    Traffic traffic() const;
    // Returns the counts and zeroes them.
    Traffic take_traffic();

    // Whether the SA gets to see the request.
    bool admit(size_t port, const umad_sa_packet& request);
    // Keeps what the SA sends until it is due.
    void hold(size_t port, Bytes packet);
    std::optional<Answer> pop_due();
    std::optional<Clock::time_point> next_due() const;

private:
    mutable std::mutex mutex_;
    Fault fault_;
    Traffic traffic_;
    Clock::time_point idle_from_;
    std::multimap<Clock::time_point, Answer> held_;
};

} // namespace sacache::test
