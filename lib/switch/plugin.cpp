#include "switch/plugin.hpp"

#include "switch/port.hpp"

namespace sacache {

void Plugin::answered(Port& port, const Pending& request, const Message& reply)
{
    const bool well_formed = reply.type == MessageType::answer && reply.body.size() >= sizeof(Arrival) + sa_header_size;
    if (!well_formed ||
        !port.respond(request.outgoing(), load<Arrival>(reply.body.data()), reply.body.subspan(sizeof(Arrival))))
        abandoned(port, request, true);
}

void Plugin::abandoned(Port& port, const Pending& request, bool /*agent_may_act*/)
{
    port.resend(request.outgoing());
}

void Plugin::timed_out(Port& port, const Pending& request)
{
    port.time_out(request.outgoing());
}

} // namespace sacache
