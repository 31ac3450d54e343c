#include "api/agent_rpc.hpp"

namespace sacache {

int AgentRpc::send(MessageType type, Bytes body, bool may_start_agent)
{
    type_ = type;
    const Millis deadline = precise_now() + timeout_;
    // The directory never changes, so it needs no lock.
    const bool sent = link_.connect(session_.client().directory(), may_start_agent, deadline) &&
                      link_.say_hello(session_.guid(), session_.origin()) &&
                      link_.send_until({type, 1, body}, deadline);
    return sent ? 0 : -EHOSTDOWN;
}

int AgentRpc::receive(Message& reply)
{
    constexpr Millis slice = 50;
    const Millis deadline = precise_now() + timeout_;
    Transfer result = Transfer::would_block;
    while (result == Transfer::would_block) {
        const Millis now = precise_now();
        if (session_.is_closing() || now >= deadline)
            return session_.is_closing() ? -ECANCELED : -ETIMEDOUT;
        result = link_.receive_until(reply, std::min(deadline, now + slice));
    }
    return result == Transfer::done && reply.type != MessageType::refused ? 0 : -EHOSTDOWN;
}

} // namespace sacache
