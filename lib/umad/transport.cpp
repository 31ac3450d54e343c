#include "umad/transport.hpp"

#include "umad/ibsim_transport.hpp"
#include "umad/real_umad.hpp"

namespace sacache {

const Transport& Transport::of(int port)
{
    struct Kernel final : Transport {
        constexpr Kernel() : Transport({}) {}
    };
    static constexpr Kernel kernel;
    const Transport* ibsim = ibsim_transport_of(port);
    return ibsim ? *ibsim : kernel;
}

int Transport::send(int port, int mad_agent, void* umad, int length, int timeout_ms, int retries) const
{
    return real().send(port, mad_agent, umad, length, timeout_ms, retries);
}

int Transport::receive(int port, void* umad, int* length, int timeout_ms) const
{
    return real().recv(port, umad, length, timeout_ms);
}

int Transport::poll(int port, int timeout_ms) const
{
    return real().poll(port, timeout_ms);
}

int Transport::close(int port, bool /*response_may_come*/) const
{
    return real().close_port(port);
}

int Transport::register_agent(int port, std::uint8_t management_class, std::uint8_t version, bool rmpp,
                              std::uint64_t methods) const
{
    long mask[16 / sizeof(long)] = {static_cast<long>(methods)};
    return real().register_agent(port, management_class, version, rmpp, methods ? mask : nullptr);
}

void Transport::unregister_agent(int port, int mad_agent) const
{
    real().unregister(port, mad_agent);
}

std::optional<PortState> Transport::port_state(int /*port*/, const PortState& known, PKeys pkeys) const
{
    return reread_port_state(known, pkeys);
}

} // namespace sacache
