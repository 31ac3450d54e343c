#pragma once

#include "base/clock.hpp"
#include "mad/sa_mad.hpp"
#include "umad/port_discovery.hpp"

namespace sacache {

// What is behind a umad descriptor. This class is the kernel. ibsim's subclass acts as the kernel does where it can,
// and its traits say where it cannot. Calls take libibumad's arguments and return its results.
class Transport {
public:
    struct Traits {
        // A response without RMPP has mad_size bytes, however few of them are used.
        bool pads_responses = true;
        // Without RMPP, a long response is cut and its end is garbled.
        bool has_rmpp = true;
        // It drops the response to a send with no timeout, and refuses a TID that is in flight.
        bool tracks_requests = true;
        bool signals_interrupt_waits = true;
        bool can_reopen = true;
    };

    static const Transport& of(int port);

    const Traits& traits() const { return traits_; }
    bool is_cut(MadView mad) const { return !traits_.has_rmpp && mad.bytes().size() > intact_size; }

    // For poll and epoll: it is readable while receive() would not block. Negative if there is none to be had.
    virtual int pollable_fd(int port) const { return port; }
    virtual int send(int port, int mad_agent, void* umad, int length, int timeout_ms, int retries) const;
    virtual int receive(int port, void* umad, int* length, int timeout_ms) const;
    virtual int poll(int port, int timeout_ms) const;
    virtual int close(int port, bool response_may_come) const;

    // The rest is for ports that we opened ourselves. `methods` has a bit for each that is wanted unsolicited.
    virtual int register_agent(int port, std::uint8_t management_class, std::uint8_t version, bool rmpp,
                               std::uint64_t methods) const;
    virtual void unregister_agent(int port, int mad_agent) const;
    // Clears what is undefined in a MAD that has been received.
    virtual void sanitize(ib_user_mad_t& /*header*/, std::span<std::uint8_t> /*mad*/) const {}
    // The present state of the port that was `known`. Empty if it cannot be read.
    virtual std::optional<PortState> port_state(int port, const PortState& known, PKeys pkeys) const;

protected:
    static constexpr std::size_t intact_size = mad_size - 32;

    constexpr explicit Transport(Traits traits) : traits_(traits) {}
    ~Transport() = default;

private:
    Traits traits_;
};

} // namespace sacache
