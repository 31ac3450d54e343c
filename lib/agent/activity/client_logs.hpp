#pragma once

#include "agent/activity/wire_requests.hpp"

#include <unordered_map>

namespace sacache {

// Reads the clients' counters and request logs, and pairs each request in a log with its end. It comes before the
// services that handle requests, since it looks at those of clients that keep no log.
class ClientLogs final : public Service {
public:
    ClientLogs(ServedPort& port, Recorder& recorder, WireRequests& wire) : port_(port), recorder_(recorder), wire_(wire)
    {
    }

    void read_all();

    // The kernel asks for a path. If a program has left that route to it, the two are one request. True if it is an
    // observed one, which is recorded here, and has to be declined.
    bool is_observed_route(const QueryKey& asked);
    // The kernel is left to ask the SA.
    void kernel_passed(const PathQuery& query);

    bool handle(Connection& connection, const Message& message) override;
    void disconnected(Connection& connection) override;
    void policy_will_change() override { read_all(); }
    void tick() override;

private:
    struct Waiting {
        LogEntry sent;
        Millis since = 0;
    };
    struct Reading {
        std::uint64_t next_entry = 1;
        // Of the client's counters, what has been counted or is waiting.
        Counters counted{};
        // By transaction, or for a route by route_id().
        std::unordered_multimap<std::uint64_t, Waiting> waiting;
    };

    void read(Connection& connection);
    void take(Connection& connection, Reading& reading, const LogEntry& entry);
    void record_waiting(Connection& connection, Reading& reading, Millis since_before);

    ServedPort& port_;
    Recorder& recorder_;
    WireRequests& wire_;
    std::unordered_map<const Connection*, Reading> readings_;
    std::size_t waiting_count_ = 0;
};

} // namespace sacache
