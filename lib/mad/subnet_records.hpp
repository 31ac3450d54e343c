// The SA's records of how the subnet is built. They allocate, so they are for the publisher.
#pragma once

#include "mad/sa_mad.hpp"

#include <optional>
#include <vector>

namespace sacache {

// Each in() gives the whole records of a response, and none if it is of another attribute.

// What a NodeRecord has beyond those of node_record.hpp, in the same order.
struct NodeInfo {
    enum class Type { adapter, network_switch, other };

    Type type = Type::other;
    std::uint8_t port_number = 0;
    // OpenSM's quirks mode lowers the MTU of paths to and from these adapters.
    bool is_tavor = false;

    static std::vector<NodeInfo> in(MadView response);
    bool operator==(const NodeInfo&) const = default;
};

struct PortInfoRecord {
    // For a switch, that of its port 0.
    Lid lid{};
    std::uint8_t number = 0;
    bool is_down = true;
    bool is_active = false;
    // The wire's code for the largest that the port supports.
    std::uint8_t mtu = 0;
    // In Mb/s. The extended rate counts if it is not zero, and the node has_extended_speeds.
    std::uint32_t base_rate = 0;
    std::uint32_t extended_rate = 0;
    bool has_extended_speeds = false;
    // The bits of both capability masks that can change a path from this port.
    std::uint32_t path_capabilities = 0;

    static SaPacket query();
    static std::vector<PortInfoRecord> in(MadView response);
};

struct LinkRecord {
    Lid from_lid{};
    std::uint8_t from_port = 0;
    Lid to_lid{};
    std::uint8_t to_port = 0;

    static SaPacket query();
    static std::vector<LinkRecord> in(MadView response);
};

// One block of an end port's P_Key table.
struct PKeyTableRecord {
    Lid lid{};
    std::array<PKey, 32> pkeys{};

    // It needs the SA key.
    static SaPacket query();
    static std::vector<PKeyTableRecord> in(MadView response);
};

// One block of a switch's linear forwarding table.
struct LftRecord {
    static constexpr std::size_t lids_in_block = 64;
    static constexpr std::uint8_t no_port = 0xff;

    Lid lid{};
    std::uint16_t block = 0;
    std::array<std::uint8_t, lids_in_block> ports{};

    // One block of every switch, or all blocks.
    static SaPacket query(std::optional<std::uint16_t> block);
    static std::vector<LftRecord> in(MadView response);
};

struct SmInfoRecord {
    Guid guid{};
    // OpenSM counts the subnet management packets that it has sent.
    std::uint32_t act_count = 0;

    static SaPacket query(Lid sm_lid);
    static std::vector<SmInfoRecord> in(MadView response);
    bool operator==(const SmInfoRecord&) const = default;
};

} // namespace sacache
