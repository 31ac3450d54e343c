#pragma once

#include "agent/core/device.hpp"

struct ibv_context;

namespace sacache {

// Follows a local port's state: by verbs events where there is a verbs device, and otherwise by looking every second.
class PortMonitor {
public:
    // The state has changed, or the SM has asked its clients to register again.
    using Changed = std::function<void(const PortState& state, const char* cause)>;

    PortMonitor(EventLoop& loop, Device& device, const PortState& state, Changed changed);

    // Only then is an SM's restart at the same LID announced.
    bool has_events() const { return events_.has_value(); }
    // Once a second. Regular looks ride on it, so that they wake the agent no more often.
    void tick();

private:
    void open_verbs();
    void read_events();
    void look();
    void take(const PortState& state, bool reregister);

    EventLoop& loop_;
    Device& device_;
    PortState state_;
    Changed changed_;
    // Also at first, for what happened before events were read.
    bool had_event_ = true;
    bool reregister_asked_ = false;
    std::unique_ptr<ibv_context, int (*)(ibv_context*)> verbs_;
    std::optional<Watch> events_;
    Millis next_look_ = 0;
    Timer timer_;
};

} // namespace sacache
