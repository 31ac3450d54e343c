#pragma once

#include "support/fake/packet.hpp"
#include "support/fake/protocol.h"
#include "support/fake/subnet.hpp"
#include "support/wait.hpp"

#include <deque>
#include <functional>
#include <map>
#include <optional>

namespace sacache::test {

// What sysfs shows of a port, and what decides whether its MADs reach the SA.
struct PortDescription {
    uint16_t lid = 0;
    uint8_t lmc = 0;
    uint16_t sm_lid = rig_sm_lid;
    bool active = true;
    std::vector<uint16_t> pkeys = {0xffff};
    // The SM's own. It drops a request whose P_Key matches none of them.
    std::vector<uint16_t> sm_pkeys = {0xffff};
    // As on an SR-IOV function: a send without a GRH fails, and the SA is at its well-known GUID.
    bool requires_grh = false;
};

// Does for the clients of device.c what ib_umad and ib_mad do: agents, TIDs, timeouts, retries, flow control and RMPP.
// Not thread-safe.
class FakeDriver {
public:
    // Gets each MAD that reaches the SA.
    using Wire = std::function<void(size_t port, const umad_sa_packet&)>;

    // For each MAD agent. Kernels before 2025 have no limit.
    static constexpr size_t kernel_max_in_flight = 16, no_limit = SIZE_MAX;

    explicit FakeDriver(Wire wire);
    ~FakeDriver();
    FakeDriver(const FakeDriver&) = delete;
    FakeDriver& operator=(const FakeDriver&) = delete;

    void add_device(size_t port, const std::string& path);
    // Its open files fail from now on.
    void remove_device(size_t port);
    PortDescription& description(size_t port) { return ports_[port]; }
    // SA requests past the limit wait, unsent and untimed, until one before them is answered or has timed out.
    void limit_in_flight(size_t limit) { max_in_flight_ = limit; }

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
        size_t in_flight = 0;
        std::deque<uint64_t> unsent = {}; // TIDs.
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
        std::optional<Deadlines::iterator> deadline; // Once it has been sent.
    };

    void watch(int operation, int fd, uint32_t events) const;
    void serve_file(int file);
    void close_file(int file);
    int register_agent(int file, const fake_umad_registration& registration);
    int unregister_agent(int file, uint32_t id);
    int send(int file, const Bytes& umad);
    void send_waiting(Agent& agent);
    void transmit(uint64_t tid, Send& send);
    void put_on_wire(size_t port, Send& send);
    void complete(uint64_t tid, Bytes umad);
    void expire();
    void enqueue(int file, Bytes umad);
    void flush(int file);

    Wire wire_;
    int epoll_;
    size_t max_in_flight_ = kernel_max_in_flight;
    std::map<size_t, PortDescription> ports_;
    std::map<int, size_t> listeners_;
    std::map<int, File> files_;
    std::map<uint32_t, Agent> agents_; // By their half of a TID.
    std::map<uint64_t, Send> sends_;   // By TID, in host order, so an agent's are adjacent.
    Deadlines deadlines_;
    uint32_t last_agent_ = 0;
};

} // namespace sacache::test
