#include "publish/subnet.hpp"

#include <algorithm>

namespace sacache::publish {
namespace {

bool is_switch(const EndPort& port)
{
    return port.info.type == NodeInfo::Type::network_switch;
}

Capacity capacity_of(const PortInfoRecord& record, bool has_extended_speeds)
{
    return {has_extended_speeds && record.extended_rate ? record.extended_rate : record.base_rate, record.mtu};
}

} // namespace

SubnetBuilder::SubnetBuilder(std::vector<NodeRecord> nodes, std::span<const NodeInfo> infos)
{
    auto& [ports, switches, index_of_lid] = subnet_;
    for (std::size_t i = 0; i < std::min(nodes.size(), infos.size()); ++i)
        if (is_unicast(nodes[i].lid))
            ports.push_back({std::move(nodes[i]), infos[i]});
    std::ranges::sort(ports, {}, [](const EndPort& port) { return port.node.lid; });

    // Until the SM has swept, two ports can claim one LID. Their other records cannot be told apart.
    std::vector<unsigned> claims(ports.empty() ? 0 : raw(ports.back().node.lid) + 1);
    for (const EndPort& port : ports)
        ++claims[raw(port.node.lid)];
    std::erase_if(ports, [&](const EndPort& port) { return claims[raw(port.node.lid)] > 1; });

    index_of_lid.assign(claims.size(), no_index);
    is_usable_.resize(ports.size());
    for (std::uint32_t i = 0; i < ports.size(); ++i) {
        index_of_lid[raw(ports[i].node.lid)] = i;
        if (is_switch(ports[i])) {
            ports[i].leaf = switches.size();
            switches.push_back({.end_port = i, .lft = std::vector(claims.size(), LftRecord::no_port)});
        }
    }
}

std::vector<std::uint16_t> SubnetBuilder::lft_blocks() const
{
    std::vector<std::uint16_t> blocks;
    for (const EndPort& port : subnet_.ports)
        if (const std::uint16_t block = raw(port.node.lid) / LftRecord::lids_in_block;
            blocks.empty() || blocks.back() != block)
            blocks.push_back(block);
    return blocks;
}

void SubnetBuilder::add(std::span<const PortInfoRecord> records)
{
    // A switch's port 0 says for all its ports whether their extended speeds count.
    std::vector<bool> has_extended_speeds(subnet_.ports.size());
    for (const PortInfoRecord& record : records) {
        const std::uint32_t index = subnet_.index_of(record.lid);
        if (index == no_index || record.number != subnet_.ports[index].info.port_number)
            continue;
        EndPort& port = subnet_.ports[index];
        port.capacity = capacity_of(record, record.has_extended_speeds);
        port.path_capabilities = record.path_capabilities;
        has_extended_speeds[index] = record.has_extended_speeds;
        is_usable_[index] = record.is_active || is_switch(port);
    }
    for (const PortInfoRecord& record : records)
        if (Switch* owner = switch_at(record.lid)) {
            owner->ports.resize(std::max<std::size_t>(owner->ports.size(), record.number + 1));
            SwitchPort& port = owner->ports[record.number];
            port.capacity = capacity_of(record, has_extended_speeds[owner->end_port]);
            if (record.number == 0) {
                port.peer = SwitchPort::Peer::end_port;
                port.peer_index = owner->end_port;
            } else if (record.is_down) {
                port.peer = SwitchPort::Peer::none;
            }
        }
}

void SubnetBuilder::add(std::span<const PKeyTableRecord> records)
{
    for (const PKeyTableRecord& record : records)
        if (const std::uint32_t index = subnet_.index_of(record.lid); index != no_index) {
            PKeySet pkeys = pkey_set_of(record.pkeys);
            pkeys.insert(pkeys.end(), subnet_.ports[index].pkeys.begin(), subnet_.ports[index].pkeys.end());
            subnet_.ports[index].pkeys = pkey_set_of(pkeys);
        }
}

void SubnetBuilder::add(std::span<const LinkRecord> records)
{
    for (const LinkRecord& link : records) {
        SwitchPort* from = switch_port(link.from_lid, link.from_port);
        const std::uint32_t to = subnet_.index_of(link.to_lid);
        if (!from || to == no_index)
            continue;
        if (!is_switch(subnet_.ports[to]))
            attach(to, subnet_.ports[subnet_.index_of(link.from_lid)].leaf, link.from_port);
        else if (switch_port(link.to_lid, link.to_port))
            *from = {from->capacity, SwitchPort::Peer::other_switch, link.to_port, subnet_.ports[to].leaf};
    }
}

void SubnetBuilder::add(std::span<const LftRecord> records)
{
    for (const LftRecord& record : records) {
        Switch* owner = switch_at(record.lid);
        const std::size_t first = record.block * LftRecord::lids_in_block;
        if (owner && first < owner->lft.size())
            std::memcpy(&owner->lft[first], record.ports.data(),
                        std::min(record.ports.size(), owner->lft.size() - first));
    }
}

Subnet SubnetBuilder::take() &&
{
    for (std::uint32_t i = 0; i < subnet_.ports.size(); ++i) {
        EndPort& port = subnet_.ports[i];
        if (!is_usable_[i] || port.pkeys.empty())
            port.leaf = no_index;
        else if (!port.is_placed())
            attach_by_lfts(i);
    }
    return std::move(subnet_);
}

Switch* SubnetBuilder::switch_at(Lid lid)
{
    const std::uint32_t index = subnet_.index_of(lid);
    return index != no_index && is_switch(subnet_.ports[index]) ? &subnet_.switches[subnet_.ports[index].leaf]
                                                                : nullptr;
}

// Null unless it is an outer port whose PortInfo is known.
SwitchPort* SubnetBuilder::switch_port(Lid lid, std::uint8_t number)
{
    Switch* owner = switch_at(lid);
    const bool is_known = owner && number > 0 && number < owner->ports.size() && owner->ports[number].capacity.rate > 0;
    return is_known ? &owner->ports[number] : nullptr;
}

void SubnetBuilder::attach(std::uint32_t end_port, std::uint32_t leaf, std::uint8_t leaf_port)
{
    SwitchPort& port = subnet_.switches[leaf].ports[leaf_port];
    port.peer = SwitchPort::Peer::end_port;
    port.peer_index = end_port;
    subnet_.ports[end_port].leaf = leaf;
    subnet_.ports[end_port].leaf_port = leaf_port;
}

// A limited member shares no P_Key with its switch's port, so the SA shows no link between them. Its leaf is the one
// switch that forwards its LID to a port with no known peer.
void SubnetBuilder::attach_by_lfts(std::uint32_t end_port)
{
    const std::uint16_t lid = raw(subnet_.ports[end_port].node.lid);
    std::vector<std::uint32_t> leaves;
    for (std::uint32_t i = 0; i < subnet_.switches.size(); ++i) {
        const Switch& each = subnet_.switches[i];
        if (const std::uint8_t out = each.lft[lid]; out < each.ports.size() &&
                                                    each.ports[out].peer == SwitchPort::Peer::unknown &&
                                                    each.ports[out].capacity.rate > 0)
            leaves.push_back(i);
    }
    if (leaves.size() == 1)
        attach(end_port, leaves[0], subnet_.switches[leaves[0]].lft[lid]);
}

} // namespace sacache::publish
