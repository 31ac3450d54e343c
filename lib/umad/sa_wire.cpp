#include "umad/sa_wire.hpp"

#include "base/trace.hpp"

namespace sacache {

int SaWire::prepare()
{
    if (!descriptor_.is_open()) {
        int error = descriptor_.open(port_);
        if (error || (error = sender_.start())) {
            trace("cannot open %s/%d: %s", port_.device, port_.number, std::strerror(-error));
            descriptor_.close();
            return error;
        }
    }
    if (precise_now() >= state_is_good_until_) {
        const auto state = reread_port_state(port_, PKeys::in_use);
        if (!state)
            return -ENODEV;
        port_ = *state;
        state_is_good_until_ = port_.active ? forever : 0;
    }
    return port_.active ? 0 : -ENETDOWN;
}

int SaWire::transmit(const SaRequest& request, Millis timeout)
{
    if (const int error = prepare())
        return error;
    state_is_good_until_ = std::min(state_is_good_until_, precise_now() + request.timeout);
    return sender_.send(port_, request, timeout);
}

void SaWire::pump()
{
    for (MadPort::Received received; !engine_.is_idle() && descriptor_.is_open();) {
        const int error = descriptor_.receive(received);
        // The descriptor of a device that has gone would be readable for ever.
        if (error && error != -EAGAIN)
            descriptor_.close();
        if (error)
            break;
        state_is_good_until_ = received.header.status == 0 ? forever : 0;
        sender_.received(received.header);
        engine_.received(received.header, received.mad, precise_now());
    }
    engine_.advance(precise_now());
}

Wait SaWire::wait()
{
    if (engine_.is_idle() || !descriptor_.is_open())
        return {.until = engine_.next_due()};
    return {{descriptor_.pollable_fd(), POLLIN, 0}, engine_.next_due()};
}

} // namespace sacache
