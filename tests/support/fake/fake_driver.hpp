#pragma once

#include "support/fake/packet.hpp"
#include "support/fake/protocol.h"
#include "support/wait.hpp"

#include <deque>
#include <functional>
#include <map>
#include <optional>

namespace sacache::test {

// Does for the clients of device.c what ib_umad and ib_mad do: agents, TIDs, timeouts, retries and RMPP.
// Not thread-safe.
class FakeDriver {
public:
    // Gets each MAD that a port puts on the wire.
    using Wire = std::function<void(size_t port, const umad_sa_packet&)>;

    explicit FakeDriver(Wire wire);
    ~FakeDriver();
    FakeDriver(const FakeDriver&) = delete;
    FakeDriver& operator=(const FakeDriver&) = delete;

    void add_device(size_t port, const std::string& path);
    // Its open files fail from now on.
    void remove_device(size_t port);

    // Readable when serve() has calls to answer.
    int fd() const { return epoll_; }
    std::optional<Clock::time_point> next_timeout() const;
    void serve();

    // A MAD from the wire. One that nobody waits or is registered for is dropped.
    void deliver(size_t port, Bytes mad);

private:
    struct Agent {
        int file;
        uint32_t id;
        fake_umad_registration registration;
    };
    struct File {
        size_t port;
        std::map<uint32_t, uint32_t> agents = {}; // From an agent's id to its half of a TID.
        std::deque<Bytes> backlog = {};           // What the socket had no room for.
    };
    using Deadlines = std::multimap<Clock::time_point, uint64_t>;
    struct Send {
        Bytes umad; // As the client wrote it.
        umad_sa_packet mad;
        uint32_t retries_left;
        Deadlines::iterator deadline;
    };

    void watch(int operation, int fd, uint32_t events) const;
    void serve_file(int file);
    void close_file(int file);
    int register_agent(int file, const fake_umad_registration& registration);
    int unregister_agent(int file, uint32_t id);
    int send(int file, const Bytes& umad);
    void transmit(uint64_t tid, Send& send);
    void expire();
    void enqueue(int file, Bytes umad);
    void flush(int file);

    Wire wire_;
    int epoll_;
    std::map<int, size_t> listeners_;
    std::map<int, File> files_;
    std::map<uint32_t, Agent> agents_; // By their half of a TID.
    std::map<uint64_t, Send> sends_;   // By TID, in host order, so an agent's are adjacent.
    Deadlines deadlines_;
    uint32_t last_agent_ = 0;
};

} // namespace sacache::test
