#pragma once

#include "api/session.hpp"
#include "base/guest.hpp"

namespace sacache {

// One blocking exchange with the agent, on a connection of its own, so that it holds up nobody's paths.
// Each step returns zero or a negative errno.
class Errand {
public:
    // `patience` is for each step.
    Errand(Session& session, Millis patience) : visit_(session), session_(session), patience_(patience) {}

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
    Unobtrusive unobtrusive_;
    Session::Visit visit_;
    Session& session_;
    Millis patience_;
    MessageType type_{};
    AgentLink link_;
};

} // namespace sacache
