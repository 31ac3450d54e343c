#include "agent/warm/targets.hpp"

#include "mad/address.hpp"

#include <fmt/core.h>

namespace sacache {

TargetFinder::TargetFinder(const Hostlist& destinations, const PortState& port, std::shared_ptr<const NodeIndex> nodes,
                           bool has_all_nodes, std::vector<std::string> suffixes)
    : destinations_(destinations), port_(port), nodes_(std::move(nodes)), has_all_nodes_(has_all_nodes),
      suffixes_(std::move(suffixes))
{
}

bool TargetFinder::step()
{
    constexpr std::size_t names_in_a_step = 512;
    for (const std::size_t end = std::min(next_ + names_in_a_step, destinations_.size()); next_ < end; ++next_)
        find(destinations_[next_]);
    return next_ < destinations_.size();
}

void TargetFinder::find(const std::string& written)
{
    const auto address = parse_address(written);
    if (!address)
        return find_name(written);
    if (const auto* lid = std::get_if<Lid>(&*address))
        return is_unicast(*lid) ? add({}, base_lid(*lid, port_.lmc))
                                : outcome_.add_failure(fmt::format("{} is not a unicast LID", written));

    const Gid gid = gid_of(*address, port_.prefix);
    // An IPv6 address looks like a GID.
    if (const auto ip = parse_ip_address(written); ip && !port_.on_subnet(gid))
        return find_ip_address(written, *ip);
    if (!port_.on_subnet(gid) || gid.guid() == Guid{})
        return outcome_.add_failure(fmt::format("{} is no port of this subnet", written));
    add(Gid::of(port_.prefix, gid.guid()), {});
}

void TargetFinder::find_name(const std::string& name)
{
    if (lower_case(name) == "localhost")
        return add(port_.gid(), port_.lid);
    if (const auto address = parse_ip_address(name))
        return find_ip_address(name, *address);
    if (add_named(name))
        return;
    // The nodes' names come first, since they give all of a host's adapters.
    const bool may_get_names = !nodes_ && has_all_nodes_;
    if (const auto address = may_get_names ? std::nullopt : ip_hosts().address_of(name); address && add_at(*address))
        return;
    met_unknown_name_ = true;
    outcome_.add_failure(
        fmt::format("{} \"{}\"", has_all_nodes_ ? "no node is named" : "cannot resolve the name", printable(name)));
}

void TargetFinder::find_ip_address(const std::string& written, const IpAddress& address)
{
    if (add_at(address))
        return;
    met_unknown_name_ |= !ip_hosts().names_of(address).empty();
    outcome_.add_failure(fmt::format("{} is no port of this subnet, no IPoIB neighbour, and has no node's name in "
                                     "/etc/hosts (ping it first, or give the host's name)",
                                     written));
}

bool TargetFinder::add_at(const IpAddress& address)
{
    if (ip_hosts().is_local(address)) {
        add(port_.gid(), port_.lid);
        return true;
    }
    if (const auto gid = ip_hosts().gid_at(address); gid && port_.on_subnet(*gid)) {
        add(Gid::of(port_.prefix, gid->guid()), {});
        return true;
    }
    return std::ranges::any_of(ip_hosts().names_of(address), [this](const auto& name) { return add_named(name); });
}

bool TargetFinder::add_named(const std::string& name)
{
    const NodeIndex::Match match = nodes_ ? nodes_->find(name, suffixes_) : NodeIndex::Match{};
    if (match.is_ambiguous)
        outcome_.add_failure(fmt::format(
            "\"{}\" is ambiguous: {} ports of different hosts have that name, among them {} and {} (give the GUID)",
            printable(name), match.ports.size(), to_string(match.ports.front()->port),
            to_string(match.ports.back()->port)));
    else
        for (const NodeRecord* node : match.ports)
            add(Gid::of(port_.prefix, node->port), node->lid);
    return !match.ports.empty();
}

void TargetFinder::add(const Gid& gid, Lid lid)
{
    if (seen_.contains({gid, lid}))
        return;
    if (targets_.size() == max_targets)
        return outcome_.add_failure(
            fmt::format("{} comes after more destinations than a subnet can have", printable(destinations_[next_])));
    seen_.emplace(gid, lid);
    targets_.push_back({gid, lid, next_});
}

} // namespace sacache
