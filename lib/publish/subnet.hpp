// The subnet as the SA's records describe it: all that OpenSM looks at when it works out a path. No I/O.
#pragma once

#include "mad/subnet_records.hpp"
#include "publish/generation.hpp"

namespace sacache::publish {

// The most that a port, a link or a whole path carries.
struct Capacity {
    // In Mb/s.
    std::uint32_t rate = 0;
    // The wire's code.
    std::uint8_t mtu = 0;

    Capacity limited_by(Capacity other) const { return {std::min(rate, other.rate), std::min(mtu, other.mtu)}; }
    auto operator<=>(const Capacity&) const = default;
};

inline constexpr std::uint32_t no_index = UINT32_MAX;

// A port with a LID: an adapter's, a router's, or port 0 of a switch.
struct EndPort {
    NodeRecord node;
    NodeInfo info;
    Capacity capacity;
    std::uint32_t path_capabilities = 0;
    PKeySet pkeys;
    // The switch that it is cabled to, or whose port 0 it is. no_index if it is not active, or its records are missing.
    std::uint32_t leaf = no_index;
    std::uint8_t leaf_port = 0;

    bool is_placed() const { return leaf != no_index; }
};

struct SwitchPort {
    enum class Peer : std::uint8_t { unknown, none, end_port, other_switch };

    Capacity capacity;
    Peer peer = Peer::unknown;
    std::uint8_t peer_port = 0;
    // Into Subnet::ports or Subnet::switches.
    std::uint32_t peer_index = no_index;

    bool operator==(const SwitchPort&) const = default;
};

struct Switch {
    // Its port 0, in Subnet::ports.
    std::uint32_t end_port = 0;
    std::vector<SwitchPort> ports;
    // The port for each LID, up to the subnet's highest.
    std::vector<std::uint8_t> lft;

    bool operator==(const Switch&) const = default;
};

struct Subnet {
    // Both by LID.
    std::vector<EndPort> ports;
    std::vector<Switch> switches;
    // Into `ports`, by base LID.
    std::vector<std::uint32_t> index_of_lid;

    std::uint32_t index_of(Lid lid) const { return raw(lid) < index_of_lid.size() ? index_of_lid[raw(lid)] : no_index; }
    const NodeRecord& leaf_of(const EndPort& port) const { return ports[switches[port.leaf].end_port].node; }
};

// Joins the records into a Subnet, in the order of these calls. A record of an unknown port is passed over, since the
// subnet may change between two queries.
class SubnetBuilder {
public:
    SubnetBuilder(std::vector<NodeRecord> nodes, std::span<const NodeInfo> infos);

    void add(std::span<const PortInfoRecord> records);
    void add(std::span<const PKeyTableRecord> records);
    void add(std::span<const LinkRecord> records);
    void add(std::span<const LftRecord> records);
    Subnet take() &&;

    std::size_t switch_count() const { return subnet_.switches.size(); }
    // The blocks of a forwarding table that hold the base LID of a port, ascending.
    std::vector<std::uint16_t> lft_blocks() const;

private:
    Switch* switch_at(Lid lid);
    SwitchPort* switch_port(Lid lid, std::uint8_t number);
    void attach(std::uint32_t end_port, std::uint32_t leaf, std::uint8_t leaf_port);
    void attach_by_lfts(std::uint32_t end_port);

    Subnet subnet_;
    // For each end port.
    std::vector<bool> is_usable_;
};

} // namespace sacache::publish
