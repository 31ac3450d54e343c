#include "publish/classes.hpp"

#include "mad/text.hpp"

#include <algorithm>
#include <map>

namespace sacache::publish {
namespace {

using PortsByName = std::multimap<std::pair<std::string, std::uint64_t>, std::uint32_t>;

PortsByName ports_by_name(const Subnet& subnet, const QosGroups& qos)
{
    PortsByName ports;
    if (std::ranges::all_of(qos.groups, [](const qos::PortGroup& group) { return group.named_ports.empty(); }))
        return ports;
    for (std::uint32_t i = 0; i < subnet.ports.size(); ++i) {
        // As OpenSM prints it.
        std::string name = subnet.ports[i].node.description;
        std::ranges::replace_if(
            name, [](unsigned char letter) { return letter < ' ' || letter > '~'; }, ' ');
        ports.emplace(std::pair(std::move(name), subnet.ports[i].info.port_number), i);
    }
    return ports;
}

void add_qos_groups(PortTraits& traits, const Subnet& subnet, const QosGroups& qos)
{
    if (qos.groups.empty())
        return;
    const PortsByName by_name = ports_by_name(subnet, qos);
    std::map<std::string_view, std::set<Guid>> nodes_by_name;
    for (const auto& [name, index] : by_name)
        nodes_by_name[name.first].insert(subnet.ports[index].node.node);
    std::map<std::uint64_t, std::uint32_t> by_guid;
    for (std::uint32_t i = 0; i < subnet.ports.size(); ++i)
        by_guid.emplace(raw(subnet.ports[i].node.port), i);

    for (std::uint32_t number = 0; number < qos.groups.size(); ++number) {
        const qos::PortGroup& group = qos.groups[number];
        const auto join = [&](std::uint32_t index) {
            if (traits[index] && (traits[index]->qos_groups.empty() || traits[index]->qos_groups.back() != number))
                traits[index]->qos_groups.push_back(number);
        };
        const auto join_range = [&](ValueRange guids) {
            for (auto at = by_guid.lower_bound(guids.first); at != by_guid.end() && at->first <= guids.last; ++at)
                join(at->second);
        };
        std::ranges::for_each(group.guids, join_range);
        if (group.has_sm)
            join_range({raw(qos.sm), raw(qos.sm)});
        for (const auto& name : group.named_ports)
            for (auto [at, end] = by_name.equal_range(name); at != end; ++at) {
                join(at->second);
                if (traits[at->second] && nodes_by_name[name.first].size() > 1)
                    traits[at->second]->shares_name = subnet.ports[at->second].node.port;
            }
    }
}

PortTraits traits_without_routes(const Subnet& subnet, const QosGroups& qos)
{
    PortTraits traits(subnet.ports.size());
    for (std::size_t i = 0; i < traits.size(); ++i)
        if (const EndPort& port = subnet.ports[i]; port.is_placed())
            traits[i] = Traits{.own_end = port.capacity,
                               .switch_end = subnet.switches[port.leaf].ports[port.leaf_port].capacity,
                               .path_capabilities = port.path_capabilities,
                               .is_tavor = port.info.is_tavor,
                               .pkeys = port.pkeys,
                               .leaf = subnet.leaf_of(port).port};
    add_qos_groups(traits, subnet, qos);
    return traits;
}

Traits without_leaf(Traits traits)
{
    traits.leaf = {};
    return traits;
}

template <class Items, class Describe>
std::string listed(const Items& items, Describe describe)
{
    std::string text;
    for (const auto& item : items)
        text += (text.empty() ? "" : ", ") + describe(item);
    return text.empty() ? "none" : text;
}

std::vector<std::string> differences_from(const Traits& usual, const Traits& own, const NodeRecord& leaf,
                                          const QosGroups& qos)
{
    std::vector<std::string> found;
    const auto compare = [&](const char* what, const auto& describe) {
        if (const std::string text = describe(own), usual_text = describe(usual); text != usual_text)
            found.push_back(fmt::format("{} {} (most: {})", what, text, usual_text));
    };
    const auto both_ends = [](const std::string& host, const std::string& at_switch) {
        return host == at_switch ? host : fmt::format("{} at the host and {} at the switch", host, at_switch);
    };
    compare("link rate", [&](const Traits& traits) {
        const auto text = [](Capacity end) { return fmt::format("{:g} Gb/s", end.rate / 1000.0); };
        return both_ends(text(traits.own_end), text(traits.switch_end));
    });
    compare("MTU", [&](const Traits& traits) {
        const auto text = [](Capacity end) { return std::to_string(128U << end.mtu); };
        return both_ends(text(traits.own_end), text(traits.switch_end));
    });
    // Another link gives other paths by itself.
    if (found.empty() && own.routes.outward != usual.routes.outward)
        found.push_back(fmt::format("slower or missing routes from switch {}", quotation(leaf.description)));
    if (own.routes.inward != usual.routes.inward)
        found.emplace_back("other switches than for most hosts have no route to it");
    compare("P_Keys",
            [](const Traits& traits) { return listed(traits.pkeys, [](PKey key) { return to_string(key); }); });
    if (own.qos_groups != usual.qos_groups)
        found.push_back("QoS port groups: " +
                        listed(own.qos_groups, [&](std::uint32_t group) { return printable(qos.groups[group].name); }));
    if (own.shares_name != Guid{})
        found.emplace_back("the QoS policy names it, and another node has the same name");
    if (own.path_capabilities != usual.path_capabilities || own.is_tavor != usual.is_tavor)
        found.emplace_back("another model of adapter");
    if (own.missing_from != usual.missing_from)
        found.emplace_back("the SA has no path to it from hosts that have one to similar hosts");
    return found;
}

} // namespace

PortTraits traits_of(const Subnet& subnet, const QosGroups& qos)
{
    PortTraits traits = traits_without_routes(subnet, qos);
    const std::vector<RouteSignature> signatures = route_signatures(subnet);
    for (std::size_t i = 0; i < traits.size(); ++i)
        if (traits[i])
            traits[i]->routes = signatures[i];
    return traits;
}

bool is_served(const EndPort& port)
{
    return port.is_placed() && port.info.type == NodeInfo::Type::adapter &&
           std::ranges::any_of(port.pkeys, [](PKey pkey) { return pkey != partition_of(pkey); });
}

std::vector<Members> sort_into_classes(const Subnet& subnet, const PortTraits& traits, bool merges_leaves)
{
    std::vector<Members> classes;
    std::map<Traits, std::size_t> numbers;
    for (std::uint32_t i = 0; i < subnet.ports.size(); ++i)
        if (is_served(subnet.ports[i])) {
            const auto [known, is_new] =
                numbers.try_emplace(merges_leaves ? without_leaf(*traits[i]) : *traits[i], classes.size());
            (is_new ? classes.emplace_back() : classes[known->second]).push_back(i);
        }
    return classes;
}

std::vector<std::vector<std::string>> differences_of(const Subnet& subnet, const PortTraits& traits,
                                                     std::span<const Members> classes, const QosGroups& qos)
{
    std::map<Traits, std::size_t> hosts;
    for (const Members& members : classes)
        hosts[without_leaf(*traits[members[0]])] += members.size();
    const auto usual = std::ranges::max_element(hosts, {}, [](const auto& entry) { return entry.second; });

    std::vector<std::vector<std::string>> differences;
    differences.reserve(classes.size());
    for (const Members& members : classes)
        differences.push_back(
            differences_from(usual->first, *traits[members[0]], subnet.leaf_of(subnet.ports[members[0]]), qos));
    return differences;
}

std::vector<std::string> unknown_port_names(const Subnet& subnet, const QosGroups& qos)
{
    const PortsByName by_name = ports_by_name(subnet, qos);
    std::vector<std::string> unknown;
    for (const qos::PortGroup& group : qos.groups)
        for (const auto& name : group.named_ports)
            if (!by_name.contains(name))
                unknown.push_back(fmt::format("{}/P{}", name.first, name.second));
    return unknown;
}

Changes changes_between(const Subnet& before, const Subnet& after, const QosGroups& qos)
{
    Changes changes;
    const PortTraits old_traits = traits_without_routes(before, qos);
    const PortTraits new_traits = traits_without_routes(after, qos);
    for (std::uint32_t i = 0; i < before.ports.size(); ++i) {
        const NodeRecord& node = before.ports[i].node;
        const std::uint32_t same = after.index_of(node.lid);
        if (same == no_index || after.ports[same].node.port != node.port || old_traits[i] != new_traits[same])
            changes.ports.insert(node.port);
    }
    for (const EndPort& port : after.ports)
        if (const std::uint32_t same = before.index_of(port.node.lid);
            same == no_index || before.ports[same].node.port != port.node.port)
            changes.ports.insert(port.node.port);
    if (changes.ports.empty() && before.switches == after.switches)
        return changes;

    // A port that has come or gone changes every signature, and yet no path but its own.
    const std::vector<RouteSignature> old_routes = route_signatures(before, changes.ports);
    const std::vector<RouteSignature> new_routes = route_signatures(after, changes.ports);
    for (std::uint32_t i = 0; i < before.ports.size(); ++i)
        if (const EndPort& port = before.ports[i]; is_served(port) && !changes.ports.contains(port.node.port) &&
                                                   old_routes[i] != new_routes[after.index_of(port.node.lid)])
            changes.sources.insert(port.node.port);
    return changes;
}

} // namespace sacache::publish
