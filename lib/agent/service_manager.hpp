#pragma once

#include "base/clock.hpp"

#include <string>

namespace sacache {

// Tells systemd how the agent is. Without systemd it does nothing.
class ServiceManager {
public:
    // An agent that a program has started ignores the variables that it has inherited from that program's unit.
    explicit ServiceManager(bool self_started);

    // The agent runs as a unit, or at least on a unit's socket.
    bool is_present() const { return is_present_; }

    void announce_ready() const { notify("READY=1"); }
    void announce_stopping() const { notify("STOPPING=1"); }
    // The line that `systemctl status` shows.
    void set_status(const std::string& text);
    // Call at least once a second from the event loop, so that a loop that hangs is noticed.
    void feed_watchdog(Millis now);

private:
    void notify(const std::string& state) const;

    bool is_present_;
    std::string status_;
    // Zero without a watchdog.
    Millis watchdog_timeout_ = 0;
    Millis next_feeding_ = 0;
};

} // namespace sacache
