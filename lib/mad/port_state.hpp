#pragma once

#include "mad/types.hpp"

#include <infiniband/umad.h>
#include <optional>

namespace sacache {

// What a request travels on. The P_Key is the value, since indexes move.
struct Route {
    PKey pkey{};
    std::uint8_t sl = 0;
    std::uint8_t path_bits = 0;

    bool operator==(const Route&) const = default;
};

// Marks a request that sacache itself sends to the SA, for a preloaded switch to pass on. The kernel ignores the byte.
inline constexpr std::uint8_t wire_mark = 0xa7;
inline void mark_for_wire(ib_mad_addr_t& address)
{
    address.reserved[0] = wire_mark;
}

// A local port, as far as it decides which requests are ours to answer. It is published in the table.
struct PortState {
    static constexpr std::size_t max_pkeys = 128;

    Guid guid{};
    std::uint64_t prefix = 0;
    Lid lid{};
    Lid sm_lid{};
    std::uint8_t lmc = 0;
    std::uint8_t sm_sl = 0;
    std::uint8_t number = 0;
    std::uint8_t active = 0;
    char device[24] = {};
    std::array<PKey, max_pkeys> pkeys{};

    // Empty unless the port is InfiniBand.
    static std::optional<PortState> from(const umad_port_t& port);

    Gid gid() const { return Gid::of(prefix, guid); }
    bool on_subnet(const Gid& other) const { return other.prefix() == prefix || other.prefix() == link_local_prefix; }
    bool owns(const Gid& other) const { return other.guid() == guid && on_subnet(other); }
    bool owns(Lid other) const { return base_lid(other, lmc) == lid; }

    // Empty unless a MAD sent to `address` reaches the SA. A GRH would come back in the response, so none is allowed.
    std::optional<Route> route_to_sa(const ib_mad_addr_t& address) const
    {
        constexpr std::uint32_t use_own_qkey = 0x8000'0000;
        if (!active || Lid{be16toh(address.lid)} != sm_lid || address.qpn != htobe32(1) ||
            !(address.qkey & htobe32(use_own_qkey)) || address.grh_present || address.sl > 15 ||
            address.path_bits >> lmc || address.pkey_index >= max_pkeys || address.reserved[0] == wire_mark)
            return {};
        const PKey pkey = pkeys[address.pkey_index];
        if (partition_of(pkey) == PKey{})
            return {};
        return Route{pkey, address.sl, address.path_bits};
    }

    // The route of programs that do not choose one: the first P_Key, on the SM's SL.
    Route default_route() const { return {pkeys[0], sm_sl, 0}; }

    // Empty if the port no longer has that P_Key.
    std::optional<ib_mad_addr_t> address_of_sa(Route route) const;

    bool operator==(const PortState&) const = default;
};

} // namespace sacache
