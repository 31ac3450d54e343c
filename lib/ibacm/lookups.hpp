#pragma once

#include "base/wakeup_fd.hpp"
#include "ibacm/lookup.hpp"

#include <mutex>

namespace sacache::ibacm {

// All that the provider has open, and the requests that wait. ibacm's thread answers hits; a thread of ours does
// whatever may take time. It lives as long as ibacm.
class Lookups {
public:
    // The first call makes it, and starts its thread. Throws std::system_error.
    static Lookups& instance();

    // These throw if memory runs out. Closing an endpoint fails the requests that wait on it.
    Port& open_port(const PortState& state);
    void close_port(Port& port);
    Endpoint& open_endpoint(Port& port, const acm_endpoint& handle);
    void close_endpoint(Endpoint& endpoint);
    LocalAddress& add_address(Endpoint& endpoint, const Address& address);
    void remove_address(LocalAddress& address);

    // Sees to exactly one response, now or later.
    void resolve(const LocalAddress& source, const Request& request) noexcept;
    std::array<std::uint64_t, ACM_MAX_COUNTER> counters_of(const Endpoint& endpoint);

private:
    Lookups();

    static void sa_responded(acm_sa_mad* mad) noexcept;

    [[noreturn]] void run() noexcept;
    void work();
    void wait();
    void refresh_hosts();

    const Options options_;
    // Our thread's alone.
    HostsFile hosts_file_;
    Millis next_hosts_check_ = 0;
    std::vector<pollfd> polled_;

    std::mutex mutex_;
    WakeupFd wakeup_;
    AddressBook addresses_;
    std::list<Port> ports_;
    std::list<Endpoint> endpoints_;
    std::list<Lookup> lookups_;
    // A request names a host that we do not know, and that the file may have gained.
    bool wants_hosts_check_ = false;
};

} // namespace sacache::ibacm
