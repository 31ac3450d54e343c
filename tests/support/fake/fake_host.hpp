#pragma once

#include "support/fake/fake_driver.hpp"
#include "support/fake/rig.hpp"

#include <atomic>
#include <condition_variable>
#include <poll.h>
#include <thread>

namespace sacache::test {

// The way to an SA. Hosts are named by their number. No call blocks.
class SaLink {
public:
    virtual ~SaLink() = default;

    virtual void send(size_t host, const umad_sa_packet& mad) = 0;
    // The responses and Reports that the SA has sent since the last call.
    virtual std::vector<Gate::Answer> receive() = 0;
    // What to wait for before the next receive().
    virtual pollfd wanted_event() const { return {-1}; }
    // The SA key that makes a request trusted.
    virtual uint64_t key() const { return 1; }
};

// A host for any number of processes. They use the real libibumad, with device.c below it; the driver is a thread of
// this process. Port n is host n of the subnet, on the device "fake<n>". The SA is a subclass's.
class FakeHost : public Rig {
public:
    ~FakeHost() override;

    // Returns the whole MAD that the SA answers to that host. The gate neither sees nor counts the request.
    Bytes ask_sa(const Request& request, size_t host = 0);
    // The JoinState bits that the SA has for the host.
    uint8_t join_state(const RawGid& mgid, int host = 0);
    bool is_subscribed(uint16_t trap, int host = 0);
    // The SA forgets all groups and subscriptions, and tells nobody.
    virtual void restart_sa() = 0;

    // Takes effect in sysfs and in the driver at once. It raises no event, and the SA does not learn of it.
    void change_port(int port, const std::function<void(PortDescription&)>& change);
    // FakeDriver::kernel_max_in_flight, which is the default, or FakeDriver::no_limit.
    void limit_in_flight(size_t limit);
    // Of the first port.
    void remove_device() override;
    // Its mode and owner decide who may open the port.
    std::string device_path(int port) const { return directory() + "/dev/infiniband/umad" + std::to_string(port); }

protected:
    FakeHost(std::unique_ptr<SaLink> link, int ports, Environment environment = {});

    int port_count() const { return ports_; }
    // The driver's thread uses it, unless lock_link() keeps it from that.
    SaLink& link() { return *link_; }
    // When the lock is released, whatever the SA has sent meanwhile is carried.
    std::unique_lock<std::mutex> lock_link();

private:
    void describe_port(int port);
    void write_attributes(const std::string& folder, const std::map<std::string, std::string>& attributes) const;
    bool carry_answers();
    void serve();

    std::unique_ptr<SaLink> link_;
    int ports_;
    std::mutex mutex_;
    FakeDriver driver_;
    // What ask_sa() waits for, by TID; empty until it has come.
    std::map<uint64_t, Bytes> own_answers_;
    std::condition_variable own_answer_came_;
    int wakeup_;
    std::atomic<bool> stopping_ = false;
    std::thread thread_;
};

} // namespace sacache::test
