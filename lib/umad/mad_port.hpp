#pragma once

#include "base/fd.hpp"
#include "base/memory.hpp"
#include "umad/transport.hpp"

namespace sacache {

// A umad descriptor of our own. It never blocks. Failures are negative errno values.
class MadPort {
public:
    // The MAD has at least mad_header_size bytes, and lasts until the next receive().
    // A header with a status is a send of ours that timed out.
    struct Received {
        ib_user_mad_t header{};
        MadView mad{Bytes{}};
    };

    MadPort() = default;
    MadPort(const MadPort&) = delete;
    MadPort& operator=(const MadPort&) = delete;
    ~MadPort() { close(); }

    int open(const PortState& port);
    // Makes a system call to see that the program has not closed it.
    bool is_open();
    void close();
    // The parent keeps the port, and its responses.
    void after_fork_in_child();

    // The rest needs an open port.
    const Transport& transport() const { return *transport_; }
    int pollable_fd() const { return transport_->pollable_fd(fd_); }
    std::optional<PortState> state(const PortState& known, PKeys pkeys) const
    {
        return transport_->port_state(fd_, known, pkeys);
    }

    // Returns the MAD agent's id. `methods` has a bit for each that is wanted unsolicited.
    int register_agent(std::uint8_t management_class, std::uint8_t version, bool rmpp, std::uint64_t methods = 0);
    void unregister_agent(int mad_agent) { transport_->unregister_agent(fd_, mad_agent); }

    // With no timeout, a response is dropped.
    int send(int mad_agent, const ib_mad_addr_t& to, Bytes mad, Millis timeout);
    // While this is on, whatever the kernel has not taken yet is sent as a Get. A signal handler may call it.
    void set_sends_voided(bool are_voided);
    // -EAGAIN if nothing is queued, and -EIO if the device has gone.
    int receive(Received& received);

private:
    int fd_ = -1;
    FileId file_;
    const Transport* transport_ = nullptr;
    bool takes_requests_ = false;
    std::uint64_t unanswered_ = 0;
    volatile bool are_sends_voided_ = false;
    alignas(ib_user_mad_t) std::uint8_t send_buffer_[sizeof(ib_user_mad_t) + mad_size] = {};
    Malloced<std::uint8_t> large_buffer_;
    alignas(ib_user_mad_t) std::uint8_t buffer_[sizeof(ib_user_mad_t) + mad_size] = {};
};

} // namespace sacache
