#pragma once

#include "umad/mad_port.hpp"

#include <ctime>

namespace sacache {

// Turns a request into a harmless Get if the kernel has not taken it by the deadline. Checking the clock is not enough,
// since the process can be stopped between the check and the write. A timer's signal, though, is handled before the
// thread runs again. There may be only one at a time.
class SendDeadline {
public:
    // For the sends on `port` while it exists. The deadline is on the precise clock.
    SendDeadline(MadPort& port, Millis deadline);
    SendDeadline(const SendDeadline&) = delete;
    SendDeadline& operator=(const SendDeadline&) = delete;
    ~SendDeadline();

private:
    timer_t timer_{};
    bool has_timer_ = false;
};

} // namespace sacache
