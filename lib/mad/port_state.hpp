#pragma once

#include "mad/types.hpp"

#include <infiniband/umad.h>
#include <optional>

namespace sacache {

inline constexpr PKey default_partition{0x7fff};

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

    // Empty unless a MAD sent to `address` reaches the SA. The SL, the path bits and the GRH change nothing that the SA
    // says, so all routes in one partition count as one.
    std::optional<Route> route_to_sa(const ib_mad_addr_t& address) const;
    // The kernel's choice: the default partition, as a full member if possible, on the SM's SL.
    Route default_route() const;

    // Empty if the port no longer has that P_Key.
    std::optional<ib_mad_addr_t> address_of_sa(Route route) const;
    // Where a port that requires a GRH finds the SA.
    Gid sa_gid() const { return Gid::of(prefix, Guid{0x0200'0000'0000'0002}); }
    ib_mad_addr_t with_grh_to_sa(ib_mad_addr_t address) const;

    bool operator==(const PortState&) const = default;
};

} // namespace sacache
