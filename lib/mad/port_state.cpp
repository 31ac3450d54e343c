#include "mad/port_state.hpp"

#include <algorithm>
#include <infiniband/umad_types.h>
#include <infiniband/verbs.h>

namespace sacache {

std::optional<PortState> PortState::from(const umad_port_t& port)
{
    // libibumad says "IB" where the kernel is too old to name the link layer.
    if (std::strcmp(port.link_layer, "InfiniBand") != 0 && std::strcmp(port.link_layer, "IB") != 0)
        return {};
    PortState state;
    state.guid = Guid{be64toh(port.port_guid)};
    state.prefix = be64toh(port.gid_prefix);
    state.lid = Lid(port.base_lid);
    state.sm_lid = Lid(port.sm_lid);
    state.lmc = port.lmc & 7;
    state.sm_sl = port.sm_sl & 15;
    state.number = port.portnum;
    state.active = port.state == IBV_PORT_ACTIVE;
    copy_text(state.device, port.ca_name);
    for (std::size_t i = 0; i < std::min<std::size_t>(port.pkeys_size, max_pkeys); ++i)
        state.pkeys[i] = PKey{port.pkeys[i]};
    return state;
}

std::optional<ib_mad_addr_t> PortState::address_of_sa(Route route) const
{
    const auto* found = std::find(pkeys.begin(), pkeys.end(), route.pkey);
    if (found == pkeys.end())
        return {};
    ib_mad_addr_t address{};
    address.qpn = htobe32(1);
    address.qkey = htobe32(UMAD_QKEY);
    address.lid = htobe16(raw(sm_lid));
    address.sl = route.sl;
    address.path_bits = route.path_bits;
    address.pkey_index = found - pkeys.begin();
    return address;
}

} // namespace sacache
