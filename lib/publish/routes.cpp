#include "publish/routes.hpp"

#include "base/hash.hpp"

#include <map>

namespace sacache::publish {
namespace {

// OpenSM gives up on a longer path.
constexpr std::uint8_t max_hops = 64;

// The rest of the way from one switch to one destination.
struct Way {
    enum class State : std::uint8_t { unvisited, unreachable, unknown, reachable };

    Capacity capacity;
    State state = State::unvisited;
    std::uint8_t hops = 0;
};

class Walk {
public:
    explicit Walk(const Subnet& subnet) : subnet_(subnet), ways_(subnet.switches.size()), exits_(ways_.size())
    {
        // With both ends of each link in one place, since there are tens of millions of steps to take.
        for (const Switch& each : subnet.switches) {
            first_link_.push_back(links_.size());
            for (SwitchPort port : each.ports) {
                if (port.peer == Peer::end_port)
                    port.capacity = port.capacity.limited_by(subnet.ports[port.peer_index].capacity);
                else if (port.peer == Peer::other_switch)
                    port.capacity =
                        port.capacity.limited_by(subnet.switches[port.peer_index].ports[port.peer_port].capacity);
                links_.push_back(port);
            }
        }
        first_link_.push_back(links_.size());
    }

    void start(std::uint32_t destination)
    {
        destination_ = destination;
        const std::size_t lid = raw(subnet_.ports[destination].node.lid);
        if (const std::size_t first = lid - lid % LftRecord::lids_in_block; first != first_lid_) {
            first_lid_ = first;
            for (std::size_t i = 0; i < exits_.size(); ++i) {
                const std::vector<std::uint8_t>& lft = subnet_.switches[i].lft;
                std::memcpy(exits_[i].data(), &lft[first], std::min(exits_[i].size(), lft.size() - first));
            }
        }
        place_in_block_ = lid - first_lid_;
        std::ranges::fill(ways_, Way{});
    }

    const Way& from(std::uint32_t index)
    {
        if (ways_[index].state == Way::State::unvisited)
            visit(index);
        return ways_[index];
    }

private:
    using Peer = SwitchPort::Peer;

    void visit(std::uint32_t index)
    {
        Way& way = ways_[index];
        // A route that loops finds this.
        way.state = Way::State::unreachable;
        const std::uint8_t out = exits_[index][place_in_block_];
        if (out == LftRecord::no_port)
            return;
        const std::size_t at = first_link_[index] + out;
        if (at >= first_link_[index + 1] || links_[at].peer == Peer::unknown) {
            way.state = Way::State::unknown;
        } else if (const SwitchPort& link = links_[at]; link.peer == Peer::other_switch) {
            if (const Way& rest = from(link.peer_index); rest.hops < max_hops)
                way = {rest.capacity.limited_by(link.capacity), rest.state, static_cast<std::uint8_t>(rest.hops + 1)};
        } else if (link.peer == Peer::end_port && link.peer_index == destination_) {
            way = {link.capacity, Way::State::reachable, 1};
        }
    }

    const Subnet& subnet_;
    std::vector<SwitchPort> links_;
    // Into links_, for each switch and one more.
    std::vector<std::size_t> first_link_;
    std::vector<Way> ways_;
    // Each switch's block of the forwarding table that has the destination.
    std::vector<std::array<std::uint8_t, LftRecord::lids_in_block>> exits_;
    std::size_t first_lid_ = SIZE_MAX;
    std::size_t place_in_block_ = 0;
    std::uint32_t destination_ = 0;
};

std::uint64_t mixed(std::uint64_t hash, std::uint64_t value)
{
    return fold_multiply(hash ^ golden_ratio, golden_ratio) + value;
}

Capacity link_of(const Subnet& subnet, const EndPort& port)
{
    return port.capacity.limited_by(subnet.switches[port.leaf].ports[port.leaf_port].capacity);
}

// The hosts of one leaf whose own links are alike. A faster uplink changes none of their paths.
struct Source {
    std::uint32_t leaf = 0;
    Capacity link;
    std::uint64_t signature = 0;
};

} // namespace

std::vector<RouteSignature> route_signatures(const Subnet& subnet, const std::set<Guid>& ignored)
{
    std::vector<Source> sources;
    std::vector<std::uint32_t> source_of(subnet.ports.size(), no_index);
    std::map<std::pair<std::uint32_t, Capacity>, std::uint32_t> known_sources;
    std::vector<std::uint32_t> counted_ports;
    std::vector<std::uint32_t> counted_switches;
    for (std::uint32_t i = 0; i < subnet.ports.size(); ++i) {
        const EndPort& port = subnet.ports[i];
        if (!port.is_placed() || ignored.contains(port.node.port))
            continue;
        counted_ports.push_back(i);
        if (port.info.type == NodeInfo::Type::network_switch) {
            counted_switches.push_back(port.leaf);
            continue;
        }
        const Capacity link = link_of(subnet, port);
        const auto [known, is_new] = known_sources.try_emplace({port.leaf, link}, sources.size());
        if (is_new)
            sources.push_back({port.leaf, link});
        source_of[i] = known->second;
    }

    // Where the records do not show the way, the signature gets a GUID and so equals no other.
    std::vector<RouteSignature> signatures(subnet.ports.size());
    const auto guid_of_switch = [&](std::uint32_t index) {
        return raw(subnet.ports[subnet.switches[index].end_port].node.port);
    };
    Walk walk(subnet);
    for (const std::uint32_t destination : counted_ports) {
        walk.start(destination);
        std::uint64_t& inward = signatures[destination].inward;
        for (const std::uint32_t index : counted_switches)
            if (const Way::State state = walk.from(index).state; state != Way::State::reachable)
                inward = mixed(inward, state == Way::State::unknown ? raw(subnet.ports[destination].node.port)
                                                                    : guid_of_switch(index));
        // Only a path that is worse than the links at its two ends counts, and few are.
        const EndPort& port = subnet.ports[destination];
        const Capacity last_link = link_of(subnet, port);
        for (Source& source : sources) {
            const Way& way = walk.from(source.leaf);
            const bool is_reached = way.state == Way::State::reachable;
            if (is_reached && way.capacity == last_link)
                continue;
            const Capacity path = way.capacity.limited_by(source.link);
            const std::uint64_t value = is_reached                         ? path.rate << 8 | path.mtu
                                        : way.state == Way::State::unknown ? guid_of_switch(source.leaf)
                                                                           : 0;
            if (!is_reached || path != last_link.limited_by(source.link))
                source.signature = mixed(mixed(source.signature, raw(port.node.lid)), value);
        }
    }
    for (std::size_t i = 0; i < signatures.size(); ++i)
        if (source_of[i] != no_index)
            signatures[i].outward = sources[source_of[i]].signature;
    return signatures;
}

} // namespace sacache::publish
