#pragma once

#include "base/lock.hpp"
#include "client/agent_link.hpp"

namespace sacache {

// A port has one registration for Reports, and a program that wants it comes before the agent.
// The agent keeps off it for as long as this connection lasts.
class ReportClaim {
public:
    // Waits, briefly, until a running agent has let go.
    void claim(Guid port);
    void release();
    void after_fork_in_child();

private:
    Lock lock_;
    AgentLink link_;
};

} // namespace sacache
