#include "agent/warm/targets.hpp"

#include "mad/address.hpp"

#include <fmt/core.h>

namespace sacache {

TargetFinder::TargetFinder(const Hostlist& destinations, const PortState& port, std::shared_ptr<const NodeIndex> nodes,
                           bool has_all_nodes)
    : destinations_(destinations), port_(port), nodes_(std::move(nodes)), has_all_nodes_(has_all_nodes)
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
    if (!port_.on_subnet(gid) || gid.guid() == Guid{})
        return outcome_.add_failure(fmt::format("{} is no port of this subnet", written));
    add(Gid::of(port_.prefix, gid.guid()), {});
}

void TargetFinder::find_name(const std::string& name)
{
    if (lower_case(name) == "localhost")
        return add(port_.gid(), port_.lid);

    in_addr ip{};
    if (inet_pton(AF_INET, name.c_str(), &ip) == 1)
        return outcome_.add_failure(
            fmt::format("{} is an IP address, which the SA does not know (give the host's name)", name));

    const NodeIndex::Match match = nodes_ ? nodes_->find(name) : NodeIndex::Match{};
    if (match.ports.empty()) {
        met_unknown_name_ = true;
        return outcome_.add_failure(
            fmt::format("{} \"{}\"", has_all_nodes_ ? "no node is named" : "cannot resolve the name", printable(name)));
    }
    if (match.is_ambiguous)
        return outcome_.add_failure(fmt::format(
            "\"{}\" is ambiguous: {} ports of different hosts have that name, among them {} and {} (give the GUID)",
            printable(name), match.ports.size(), to_string(match.ports.front()->port),
            to_string(match.ports.back()->port)));
    for (const NodeRecord* node : match.ports)
        add(Gid::of(port_.prefix, node->port), node->lid);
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
