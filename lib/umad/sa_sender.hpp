#pragma once

#include "umad/mad_port.hpp"
#include "umad/sa_engine.hpp"

namespace sacache {

// Sends to the SA from one descriptor. The kernel allows a MAD agent 16 requests in flight, and holds back the next
// until one is answered or has timed out. So that unanswered ones hold up nothing, more MAD agents are registered as
// they are needed.
class SaSender {
public:
    explicit SaSender(MadPort& descriptor) : descriptor_(descriptor) {}

    // For a descriptor that has just been opened. These return zero or a negative errno.
    int start();
    int send(const PortState& port, const SaRequest& request, Millis timeout);
    // It adds a GRH where the port requires one.
    int send_to(int mad_agent, const PortState& port, const ib_mad_addr_t& address, Bytes mad, Millis timeout);

    // For each response, and each send that has timed out.
    void received(const ib_user_mad_t& header);

private:
    struct MadAgent {
        int id = -1;
        unsigned in_flight = 0;
    };

    int add_agent();

    MadPort& descriptor_;
    // A descriptor can have 32, and some are needed for other classes.
    std::array<MadAgent, 24> agents_;
    std::size_t count_ = 0;
    bool uses_grh_ = false;
};

} // namespace sacache
