#pragma once

#include "client/forwarder.hpp"
#include "client/membership_change.hpp"
#include "umad/sa_engine.hpp"

namespace sacache {

// A query that has missed, or a join or a leave, until it ends. A front end derives from it and owns it.
class Request : public Forwarded {
public:
    // The front end calls this with what the wire has brought.
    void finish(const SaReply& reply);

    // Of a join or a leave that is counted.
    std::optional<MembershipChange> change;
    // To be closed once the request is on the wire.
    Fd turn;

protected:
    ~Request() = default;

    // The agent has given it back, and it is for the front end to send.
    virtual void use_wire() = 0;
    // It may destroy the request.
    virtual void on_end(const SaReply& reply) = 0;

    friend class Resolver;
};

// The way of one user's requests on one port: the table, then the agent, then the wire. Hits are read through client(),
// and the rest is submitted. It never blocks: its owner serialises the calls, waits as forwarder() says, and pumps it.
class Resolver : Forwarder::Listener {
public:
    enum class Way {
        agent,
        // The caller is to send it.
        wire,
        // on_end() has been called.
        ended,
    };
    struct Counts {
        std::uint64_t forwarded = 0;
        std::uint64_t passed = 0;
    };

    // `pads_responses` is the transport's trait, for the responses that are made here.
    Resolver(const PortState& port, Origin origin, Mode mode, bool pads_responses = true)
        : client_(port, origin, mode), pads_responses_(pads_responses)
    {
    }
    virtual ~Resolver() = default;

    Client& client() { return client_; }
    Forwarder& forwarder() { return forwarder_; }
    const Counts& counts() const { return counts_; }

    // Hands it to the agent if there is one to take it. Other requests may end meanwhile.
    Way submit(Request& request);
    // For a request that the agent has not answered. If `agent_may_act`, it may have acted on it, or may yet.
    Way bypass_agent(Request& request, bool agent_may_act);
    // Call before a request goes to the wire.
    void count_passed(const WireRequest& request);

    // Needs the requests cancelled.
    void reset_after_fork();

private:
    void keep_in_touch();
    void answered(Forwarded& forwarded, const Message& reply) override;
    void abandoned(Forwarded& forwarded, bool sent) override;
    void timed_out(Forwarded& forwarded) override;

    Client client_;
    Forwarder forwarder_{client_, *this};
    Counts counts_;
    Millis next_call_ = 0;
    bool pads_responses_;
};

} // namespace sacache
