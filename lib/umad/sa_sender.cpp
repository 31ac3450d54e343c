#include "umad/sa_sender.hpp"

#include <algorithm>

namespace sacache {

int SaSender::start()
{
    count_ = 0;
    return add_agent();
}

int SaSender::add_agent()
{
    const int id = descriptor_.register_agent(UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, true);
    if (id >= 0)
        agents_[count_++] = {id};
    return std::min(id, 0);
}

int SaSender::send(const PortState& port, const SaRequest& request, Millis timeout)
{
    constexpr unsigned kernel_max_in_flight = 16;
    const auto address = port.address_of_sa(request.route == Route{} ? port.default_route() : request.route);
    if (!port.active || !address)
        return port.active ? -ENOKEY : -ENETDOWN;

    MadAgent* agent = std::ranges::min_element(agents_.data(), agents_.data() + count_, {}, &MadAgent::in_flight);
    if (agent->in_flight >= kernel_max_in_flight && descriptor_.transport().traits().tracks_requests &&
        count_ < agents_.size() && add_agent() == 0)
        agent = &agents_[count_ - 1];
    const int error = send_to(agent->id, port, *address, bytes_of(request.mad), timeout);
    agent->in_flight += error == 0;
    return error;
}

// Only verbs can tell beforehand that a port requires a GRH, and a client has none. But such a port refuses a send
// without one, before anything leaves it.
int SaSender::send_to(int mad_agent, const PortState& port, const ib_mad_addr_t& address, Bytes mad, Millis timeout)
{
    if (!uses_grh_ || address.grh_present)
        if (const int error = descriptor_.send(mad_agent, address, mad, timeout);
            error != -EINVAL || address.grh_present)
            return error;
    const int error = descriptor_.send(mad_agent, port.with_grh_to_sa(address), mad, timeout);
    uses_grh_ = error != -EINVAL;
    return error;
}

void SaSender::received(const ib_user_mad_t& header)
{
    for (MadAgent& agent : std::span(agents_.data(), count_))
        agent.in_flight -= agent.id == static_cast<int>(header.agent_id) && agent.in_flight > 0;
}

} // namespace sacache
