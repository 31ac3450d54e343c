#include "agent/warm/node_index.hpp"

#include <algorithm>
#include <fnmatch.h>

namespace sacache {
namespace {

std::string host_in(std::string_view description)
{
    const std::string_view text = trimmed(description);
    std::string host = lower_case(text.substr(0, text.find_first_of(" \t")));
    if (host.ends_with('.'))
        host.pop_back();
    return host;
}

std::string without_domain(const std::string& host)
{
    return host.substr(0, host.find('.'));
}

// A host's adapters share its name and differ in the rest of their descriptions, as in "node1 mlx5_1".
// So the same description on two pieces of hardware means two hosts.
bool are_of_several_hosts(const std::vector<const NodeRecord*>& ports)
{
    std::map<std::string, const NodeRecord*> by_description;
    return std::ranges::any_of(ports, [&](const NodeRecord* port) {
        const NodeRecord* twin = by_description.try_emplace(lower_case(port->description), port).first->second;
        const bool shares_hardware = twin->node == port->node || (twin->system == port->system && raw(port->system));
        return !shares_hardware || host_in(port->description) != host_in(ports.front()->description);
    });
}

} // namespace

NodeIndex::NodeIndex(std::vector<NodeRecord> nodes, const NodeNameMap& map) : nodes_(std::move(nodes))
{
    for (NodeRecord& node : nodes_) {
        for (const Guid guid : {node.node, node.port})
            if (const auto renamed = map.find(guid); renamed != map.end())
                node.description = renamed->second;
        by_short_name_[without_domain(host_in(node.description))].push_back(&node);
    }
}

NodeIndex::Match NodeIndex::find(std::string_view name) const
{
    const std::string whole = lower_case(trimmed(name));
    const std::string host = host_in(name);
    const std::string short_name = without_domain(host);
    const auto candidates = by_short_name_.find(short_name);
    if (short_name.empty() || candidates == by_short_name_.end())
        return {};

    Match match;
    const auto take = [&](const auto& fits) {
        for (const NodeRecord* port : candidates->second)
            if (fits(port->description))
                match.ports.push_back(port);
    };
    if (whole.find_first_of(" \t") != std::string::npos) {
        take([&](const std::string& description) { return lower_case(trimmed(description)) == whole; });
    } else {
        take([&](const std::string& description) { return host_in(description) == host; });
        if (match.ports.empty())
            take([&](const std::string& description) {
                return host == short_name || host_in(description) == short_name;
            });
    }
    match.is_ambiguous = are_of_several_hosts(match.ports);
    return match;
}

NodeIndex::Match NodeIndex::find(std::string_view name, const std::vector<std::string>& suffixes) const
{
    Match match = find(name);
    const std::string host = without_domain(host_in(name));
    // The shortest ending first. The interface's domain need not be the host's.
    for (std::size_t length = host.size(); match.ports.empty() && length > 1;) {
        const char* ending = &host[--length];
        const auto fits = [&](const std::string& suffix) { return fnmatch(suffix.c_str(), ending, FNM_CASEFOLD) == 0; };
        if (std::ranges::any_of(suffixes, fits))
            match = find(host.substr(0, length));
    }
    return match;
}

bool description_fits(const std::string& pattern, const std::string& description)
{
    const std::array forms{description, host_in(description), without_domain(host_in(description))};
    return !description.empty() && std::ranges::any_of(forms, [&](const std::string& form) {
        return fnmatch(pattern.c_str(), form.c_str(), FNM_CASEFOLD) == 0;
    });
}

} // namespace sacache
