#include "publish/views.hpp"

#include "publish/sa_reader.hpp"

#include <algorithm>

namespace sacache::publish {
namespace {

// Of the views times the subnet's ports, which bounds the memory that their directories take.
constexpr std::size_t max_view_entries = 50'000'000;
constexpr std::size_t max_listed_ports = 4'000'000;

// The SA shows a port to those who share a partition with it, in which one of them is a full member.
bool can_see(const PKeySet& own, const PKeySet& other)
{
    return std::ranges::any_of(own, [&](PKey pkey) {
        const PKey limited = partition_of(pkey);
        return std::ranges::binary_search(other, PKey(raw(pkey) | 0x8000)) ||
               (pkey != limited && std::ranges::binary_search(other, limited));
    });
}

} // namespace

bool is_withheld(const Subnet& subnet, std::uint32_t host, const Changes& changes)
{
    const Guid guid = subnet.ports[host].node.port;
    return changes.ports.contains(guid) || changes.sources.contains(guid);
}

ViewBuilder::ViewBuilder(const Subnet& subnet, std::uint64_t prefix)
    : subnet_(subnet), prefix_(prefix), draft_of_(subnet.ports.size())
{
    for (std::size_t i = 0; i < subnet.ports.size(); ++i)
        if (is_served(subnet.ports[i]))
            draft_of_[i] = &drafts_[subnet.ports[i].pkeys];

    std::size_t listed = 0;
    for (auto& [pkeys, draft] : drafts_) {
        if (drafts_.size() * subnet.ports.size() > max_view_entries || listed > max_listed_ports)
            throw Refusal(fmt::format("the hosts have {} different sets of P_Keys, too many for a subnet of {} ports",
                                      drafts_.size(), subnet.ports.size()));
        draft.view.pkeys = pkeys;
        draft.positions.assign(subnet.ports.size(), no_index);
        for (std::size_t i = 0; i < subnet.ports.size(); ++i)
            if (const EndPort& port = subnet.ports[i]; port.is_placed() && can_see(pkeys, port.pkeys)) {
                draft.positions[i] = draft.view.ports.size();
                draft.view.ports.push_back({port.node.port, port.node.lid});
                draft.view.nodes.push_back(port.node);
            }
        listed += draft.view.ports.size();
    }
}

void ViewBuilder::add_aliases(std::span<const RecordWords> paths)
{
    for (const RecordWords& record : paths) {
        const PathView path(record);
        add_alias(path.sgid(), path.slid());
        add_alias(path.dgid(), path.dlid());
    }
}

void ViewBuilder::add_alias(const Gid& gid, Lid lid)
{
    const std::uint32_t index = subnet_.index_of(lid);
    if (index == no_index || subnet_.ports[index].node.port == gid.guid() || !aliases_.insert(gid.guid()).second)
        return;
    for (auto& [pkeys, draft] : drafts_)
        if (draft.positions[index] != no_index) {
            draft.maker.reset();
            draft.view.ports.push_back({gid.guid(), lid});
        }
}

void ViewBuilder::add_table(std::uint32_t donor, const QueryKind& kind, std::span<const RecordWords> paths)
{
    Draft& draft = drafts_.at(subnet_.ports[donor].pkeys);
    if (!draft.maker)
        draft.maker.emplace(prefix_, draft.view.ports);
    HostClass& tables = tables_[donor];
    tables.donor = subnet_.ports[donor].node.port;
    draft.maker->add(tables, kind, paths);
}

const RecordWords* ViewBuilder::path(std::uint32_t donor, const QueryKind& kind, std::uint32_t destination) const
{
    const HostClass& host_class = tables_.at(donor);
    const auto table = std::ranges::find(host_class.tables, kind, &Table::kind);
    const std::uint32_t position = draft_of_[donor]->positions[destination];
    if (table == host_class.tables.end() || position == no_index)
        return nullptr;
    const std::uint8_t entry = host_class.columns[table->column][position];
    return entry == 0 ? nullptr : &table->attributes[entry - 1];
}

std::vector<View> ViewBuilder::take(std::span<const Members> classes, const Changes& changes) &&
{
    for (const Members& members : classes) {
        Draft& draft = drafts_.at(subnet_.ports[members[0]].pkeys);
        for (const std::uint32_t host : members)
            if (!is_withheld(subnet_, host, changes))
                draft.view.ports[draft.positions[host]].host_class = draft.view.classes.size();
        HostClass& tables = tables_.at(members[0]);
        draft.view.classes.push_back(is_withheld(subnet_, members[0], changes) ? HostClass{tables.donor}
                                                                               : std::move(tables));
    }

    std::vector<View> views;
    views.reserve(drafts_.size());
    for (auto& [pkeys, draft] : drafts_) {
        View& view = views.emplace_back(std::move(draft.view));
        std::erase_if(view.nodes, [&](const NodeRecord& node) { return changes.ports.contains(node.port); });
        // By LID, which covers a port's aliases.
        std::vector<std::size_t> changed;
        for (std::size_t i = 0; i < view.ports.size(); ++i)
            if (changes.ports.contains(subnet_.ports[subnet_.index_of(view.ports[i].lid)].node.port))
                changed.push_back(i);
        for (HostClass& host_class : view.classes)
            for (Column& column : host_class.columns) {
                // An alias may have been seen only after this table.
                column.resize(view.ports.size());
                for (const std::size_t position : changed)
                    column[position] = 0;
            }
    }
    return views;
}

} // namespace sacache::publish
