#pragma once

#include "base/poll.hpp"
#include "umad/sa_sender.hpp"

namespace sacache {

// Asks the SA without the agent, on a descriptor that is opened for the first request. It never blocks: its owner
// waits as wait() says, and calls pump().
class SaWire {
public:
    explicit SaWire(const PortState& port) : port_(port) {}

    SaEngine& engine() { return engine_; }
    // For SaTransaction::transmit().
    int transmit(const SaRequest& request, Millis timeout);
    // Opens the port if need be, and sees that it is up. Returns zero or a negative errno.
    int prepare();

    void pump();
    Wait wait();
    // Needs the transactions cancelled.
    void after_fork_in_child() { descriptor_.after_fork_in_child(); }

private:
    // An overloaded SA drops requests, so a batch must not arrive all at once.
    static constexpr std::uint32_t max_outstanding = 32;

    PortState port_;
    MadPort descriptor_;
    SaSender sender_{descriptor_};
    SaEngine engine_{max_outstanding};
    // Without a response since then the SM may have moved, so the port's state is read again.
    Millis state_is_good_until_ = 0;
};

} // namespace sacache
