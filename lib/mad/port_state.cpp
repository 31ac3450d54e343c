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

std::optional<Route> PortState::route_to_sa(const ib_mad_addr_t& address) const
{
    constexpr std::uint32_t use_own_qkey = 0x8000'0000;
    if (!active || Lid{be16toh(address.lid)} != sm_lid || address.qpn != htobe32(1) ||
        !(address.qkey & htobe32(use_own_qkey)) || address.sl > 15 || address.path_bits >> lmc ||
        address.pkey_index >= max_pkeys || address.reserved[0] == wire_mark ||
        (address.grh_present && (address.gid_index != 0 || load<Gid>(address.gid) != sa_gid())))
        return {};
    const PKey pkey = pkeys[address.pkey_index];
    if (partition_of(pkey) == PKey{})
        return {};
    return partition_of(pkey) == default_partition ? default_route() : Route{pkey, sm_sl, 0};
}

Route PortState::default_route() const
{
    for (const PKey pkey : {PKey{0xffff}, default_partition})
        if (std::ranges::find(pkeys, pkey) != pkeys.end())
            return {pkey, sm_sl, 0};
    return {pkeys[0], sm_sl, 0};
}

ib_mad_addr_t PortState::with_grh_to_sa(ib_mad_addr_t address) const
{
    address.grh_present = 1;
    store(address.gid, sa_gid());
    return address;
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
