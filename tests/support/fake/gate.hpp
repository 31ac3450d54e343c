#pragma once

#include "support/fake/packet.hpp"
#include "support/wait.hpp"

#include <functional>
#include <map>
#include <mutex>
#include <optional>

namespace sacache::test {

// How the SA misbehaves. A request meets the fault that is in force when it arrives.
struct Fault {
    bool silent = false;
    bool busy = false;
    bool twice = false;
    // Added to every answer.
    std::chrono::microseconds delay{};
    // The SA answers one request after the other, and takes this long for each.
    std::chrono::microseconds service_time{};
    // Drops a request that would wait longer than this for its turn, as an overloaded OpenSM does.
    std::optional<std::chrono::microseconds> max_wait{};
    // Added to the answer to a whole table. Other requests do not wait for it.
    std::chrono::microseconds table_delay{};
    // Answers a request for a whole table with "no resources".
    bool refuses_tables = false;
    // NVIDIA's enhanced trust model: without this SA key, all but a few kinds of request are dropped.
    std::optional<uint64_t> trust_key{};
};

// Requests that reached the SA, resends included.
struct Traffic {
    size_t path_gets = 0;
    size_t path_tables = 0;
    size_t joins = 0;
    size_t leaves = 0;
    size_t report_answers = 0;
    size_t others = 0;
    // Of all those, the requests for a whole table, and the ones that a fault dropped.
    size_t whole_tables = 0;
    size_t dropped = 0;
    // In the answers to requests for a whole table.
    size_t table_records = 0;

    size_t paths() const { return path_gets + path_tables; }
    size_t requests() const { return paths() + joins + leaves + others; }
};

// Asks for the paths to or from every port, or for every node.
bool is_whole_table(const umad_sa_packet& request);

// Stands before an SA, real or modelled: counts what reaches it and makes it misbehave. Tests call the first four
// methods from any thread; the rest belong to the thread that carries the MADs.
class Gate {
public:
    struct Answer {
        size_t port;
        Bytes packet;
    };
    // Sees each request as it arrives, in the carrying thread. It must not call the gate or the rig.
    using Script = std::function<Fault(const umad_sa_packet& request)>;

    void set_fault(const Fault& fault);
    // Chooses a fault for each request, until the next set_fault(). Reports then meet no fault.
    void set_script(Script script);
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
    struct Schedule {
        Clock::time_point due;
        bool twice;
        bool is_whole_table = false;
    };

    bool drops(const Fault& fault, const umad_sa_packet& request) const;
    Schedule take_turn(const Fault& fault);
    void enqueue(const Schedule& schedule, Answer answer);

    mutable std::mutex mutex_;
    Fault fault_;
    Script script_;
    Traffic traffic_;
    Clock::time_point idle_from_;
    // The requests that the SA has yet to answer, by port and TID.
    std::multimap<std::pair<size_t, uint64_t>, Schedule> admitted_;
    std::multimap<Clock::time_point, Answer> held_;
};

} // namespace sacache::test
