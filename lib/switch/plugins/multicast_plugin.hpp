#pragma once

#include "client/membership_change.hpp"
#include "switch/port.hpp"

#include <boost/intrusive/list.hpp>

namespace sacache {

// Hands the port's own joins and leaves to the agent, and follows those that have to use the wire.
class MulticastPlugin final : public Plugin {
public:
    MulticastPlugin() : Plugin(UMAD_CLASS_SUBN_ADM, UMAD_SA_ATTR_MCMEMBER_REC) {}
    ~MulticastPlugin() override { forget_wire(); }

    Verdict offer(Port& port, const Outgoing& outgoing) override;
    void answered(Port& port, const Pending& request, const Message& reply) override;
    void abandoned(Port& port, const Pending& request, bool agent_may_act) override;
    void timed_out(Port& port, const Pending& request) override;
    void received(Port& port, const ib_user_mad_t& header, MadView mad) override;
    void after_fork_in_child() override { forget_wire(); }

private:
    struct OnWire : boost::intrusive::list_base_hook<> {
        std::uint32_t agent;
        std::uint32_t tid;
        MembershipChange change;
    };

    bool forward(Port& port, const Outgoing& outgoing, const MembershipChange& change);
    // `pass` only for a join, which the caller then has to send.
    Verdict bypass(Port& port, const Outgoing& outgoing, MembershipChange& change, bool agent_may_act);
    void follow(const Outgoing& outgoing, const MembershipChange& change);
    void forget_wire();

    // Oldest first.
    boost::intrusive::list<OnWire> on_wire_;
};

} // namespace sacache
