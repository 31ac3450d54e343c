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
    explicit Walk(const Subnet& subnet) : subnet_(subnet), ways_(subnet.switches.size()) {}

    void start(std::uint32_t destination)
    {
        destination_ = destination;
        lid_ = raw(subnet_.ports[destination].node.lid);
        std::ranges::fill(ways_, Way{});
    }

    const Way& from(std::uint32_t index)
    {
        Way& way = ways_[index];
        if (way.state == Way::State::unvisited) {
            // A route that loops finds this.
            way.state = Way::State::unreachable;
            way = next_hop(subnet_.switches[index]);
        }
        return way;
    }

private:
    Way next_hop(const Switch& here)
    {
        using Peer = SwitchPort::Peer;
        const std::uint8_t out = here.lft[lid_];
        if (out == LftRecord::no_port)
            return {.state = Way::State::unreachable};
        if (out >= here.ports.size() || here.ports[out].peer == Peer::unknown)
            return {.state = Way::State::unknown};
        const SwitchPort& port = here.ports[out];
        if (port.peer == Peer::end_port && port.peer_index == destination_)
            return {port.capacity.limited_by(subnet_.ports[destination_].capacity), Way::State::reachable, 1};
        if (port.peer != Peer::other_switch)
            return {.state = Way::State::unreachable};

        Way way = from(port.peer_index);
        if (way.state == Way::State::reachable && way.hops++ == max_hops)
            return {.state = Way::State::unreachable};
        const Capacity entry = subnet_.switches[port.peer_index].ports[port.peer_port].capacity;
        way.capacity = way.capacity.limited_by(port.capacity).limited_by(entry);
        return way;
    }

    const Subnet& subnet_;
    std::vector<Way> ways_;
    std::uint32_t destination_ = 0;
    std::uint16_t lid_ = 0;
};

std::uint64_t mixed(std::uint64_t hash, std::uint64_t value)
{
    return fold_multiply(hash ^ golden_ratio, golden_ratio) + value;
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
        const Capacity link = port.capacity.limited_by(subnet.switches[port.leaf].ports[port.leaf_port].capacity);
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
        for (Source& source : sources) {
            const Way& way = walk.from(source.leaf);
            const Capacity path = way.capacity.limited_by(source.link);
            source.signature = mixed(source.signature, way.state == Way::State::reachable ? path.rate << 8 | path.mtu
                                                       : way.state == Way::State::unknown ? guid_of_switch(source.leaf)
                                                                                          : 0);
        }
    }
    for (std::size_t i = 0; i < signatures.size(); ++i)
        if (source_of[i] != no_index)
            signatures[i].outward = sources[source_of[i]].signature;
    return signatures;
}

} // namespace sacache::publish
