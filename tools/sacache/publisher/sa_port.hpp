#pragma once

#include "agent/core/sa_client.hpp"
#include "publish/pacer.hpp"

namespace sacache {

// The one local port that `name` means, or without a name the only active one. Throws std::runtime_error.
PortState choose_port(const std::string& name);

// A publisher's own way to the SA.
class SaPort {
public:
    // A wait was ended by `is_stopping`.
    struct Interrupted {};

    SaPort(EventLoop& loop, const PortState& port, std::function<bool()> is_stopping);

    // A publish::AskSa. It runs the loop until the query's turn, and then until the response.
    std::vector<std::uint8_t> ask(const SaPacket& request);
    void wait_until(Millis moment);
    // Returns whether the state has changed.
    bool reread_state(PKeys pkeys);

    const PortState& state() const { return state_; }
    EventLoop& loop() { return loop_; }
    Device& device() { return device_; }
    SaClient& sa() { return sa_; }
    // How long ask() has waited for responses.
    Millis sa_time() const { return sa_time_; }

private:
    void run_until(const bool& is_done);

    EventLoop& loop_;
    PortState state_;
    std::function<bool()> is_stopping_;
    Device device_;
    SaClient sa_;
    publish::Pacer pacer_;
    Millis sa_time_ = 0;
};

} // namespace sacache
