#pragma once

#include "switch/port.hpp"

namespace sacache {

// Has the port's own joins and leaves counted.
class MulticastPlugin final : public Plugin {
public:
    MulticastPlugin() : Plugin(UMAD_CLASS_SUBN_ADM, UMAD_SA_ATTR_MCMEMBER_REC) {}

    // Whether the address is the SA's is for the agent to say, whose view of the port is never stale.
    Verdict offer(Port& port, const Outgoing& outgoing) override
    {
        const auto change = port.is_sa_agent(outgoing.header.agent_id)
                                ? MembershipChange::begin(port.client(), outgoing.mad)
                                : std::nullopt;
        return change ? port.submit(outgoing, change) : Verdict::pass;
    }
};

} // namespace sacache
