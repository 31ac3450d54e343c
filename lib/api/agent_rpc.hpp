#pragma once

#include "api/session.hpp"
#include "base/thread_guards.hpp"

namespace sacache {

// One blocking exchange with the agent, on a connection of its own, so that it holds up nobody's paths.
// Each step returns zero or a negative errno.
class AgentRpc {
public:
    // `timeout` is for each step.
    AgentRpc(Session& session, Millis timeout) : visit_(session), session_(session), timeout_(timeout) {}

    int send(MessageType type, Bytes body, bool may_start_agent);
    // The body lasts until the next call.
    int receive(Message& reply);

    // For a reply of the request's own type.
    template <class Body>
    int receive_as(Body& body)
    {
        Message reply;
        const int error = receive(reply);
        return error ? error : reply.type == type_ && decode(reply.body, body) ? 0 : -EPROTO;
    }

private:
    ErrnoCancelGuard errno_guard_;
    Session::Visit visit_;
    Session& session_;
    Millis timeout_;
    MessageType type_{};
    AgentLink link_;
};

} // namespace sacache
