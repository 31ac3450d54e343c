#include "agent/published/loading.hpp"

namespace sacache::published {
namespace {

// Zeros if there is no path.
RecordWords attributes_at(const publish::HostClass& host_class, std::size_t table, std::size_t position)
{
    const publish::Table& chosen = host_class.tables[table];
    const std::uint8_t number = host_class.columns[chosen.column][position];
    return number == 0 ? RecordWords{} : chosen.attributes[number - 1];
}

PortTables fetch_tables(RemoteDirectory& directory, const LoadRequest& request, int cancel_fd)
{
    const publish::ViewFiles& view = publish::view_for(request.port, request.manifest);
    PortTables tables{directory.ports(view, cancel_fd)};
    const std::vector<publish::FileRef> classes = directory.classes(view, cancel_fd);
    const std::size_t own = publish::class_for(request.port, tables.ports, classes.size());
    tables.host_class = directory.tables(view, classes[own], tables.ports.size(), cancel_fd);
    if (tables.host_class.tables.empty())
        throw publish::NotForHost("the publisher withholds this port's tables (its log says why)");
    return tables;
}

} // namespace

std::optional<std::unordered_set<Guid>> changed_destinations(const PortTables& before, const PortTables& after)
{
    const std::vector<publish::Table>& tables = after.host_class.tables;
    if (!std::ranges::equal(before.host_class.tables, tables, {}, &publish::Table::kind, &publish::Table::kind))
        return {};
    std::unordered_map<Guid, std::size_t> unmatched(before.ports.size());
    for (std::size_t i = 0; i < before.ports.size(); ++i)
        unmatched.emplace(before.ports[i].guid, i);

    std::unordered_set<Guid> changed;
    for (std::size_t i = 0; i < after.ports.size(); ++i) {
        const auto old = unmatched.extract(after.ports[i].guid);
        bool is_same = old && before.ports[old.mapped()].lid == after.ports[i].lid;
        for (std::size_t table = 0; is_same && table < tables.size(); ++table)
            is_same =
                attributes_at(before.host_class, table, old.mapped()) == attributes_at(after.host_class, table, i);
        if (!is_same)
            changed.insert(after.ports[i].guid);
    }
    for (const auto& [guid, position] : unmatched)
        changed.insert(guid);
    return changed;
}

LoadResult load_generation(RemoteDirectory& directory, const LoadRequest& request, int cancel_fd)
{
    LoadResult result{std::make_shared<const PortTables>(fetch_tables(directory, request, cancel_fd))};
    const std::vector<publish::Port>& ports = result.tables->ports;
    const publish::HostClass& host_class = result.tables->host_class;

    // A notice names a port's base GUID alone, so its aliases go by their LID.
    std::unordered_set<Lid> noticed_lids;
    for (const publish::Port& port : ports) {
        if (request.noticed.contains(port.guid))
            noticed_lids.insert(port.lid);
        if (port.guid == host_class.donor)
            result.donor_lid = port.lid;
        result.highest_lid = std::max(result.highest_lid, port.lid);
    }

    for (const publish::Table& table :
         std::span(host_class.tables).first(std::min(host_class.tables.size(), request.max_replicas))) {
        ReplicaContents contents = publish::replica_for(request.port, request.manifest.pass, ports, host_class, table,
                                                        request.asked_at, request.pads_plain_responses);
        std::erase_if(contents.paths,
                      [&](const ReplicaPath& path) { return noticed_lids.contains(PathView(path.record).dlid()); });
        if (!contents.paths.empty())
            result.replicas.emplace_back(request.file_access, request.port.guid, contents);
    }

    if (request.previous)
        result.changed = changed_destinations(*request.previous, *result.tables);
    // The tables do not show whether the paths to these have changed.
    for (const publish::Port& port : ports)
        if (result.changed && (port.lid == request.port.lid || port.lid == result.donor_lid))
            result.changed->insert(port.guid);
    return result;
}

} // namespace sacache::published
