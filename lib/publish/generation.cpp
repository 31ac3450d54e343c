#include "publish/generation.hpp"

#include <algorithm>

namespace sacache::publish {

PathQuery QueryKind::query() const
{
    PathQuery query;
    if (pkey)
        query.pkey(*pkey);
    if (service_id)
        query.service_id(*service_id);
    if (qos_class)
        query.qos_class(*qos_class);
    return query;
}

PKeySet pkey_set_of(std::span<const PKey> pkey_table)
{
    PKeySet set(pkey_table.begin(), pkey_table.end());
    std::erase_if(set, [](PKey pkey) { return partition_of(pkey) == PKey{}; });
    std::ranges::sort(set);
    set.erase(std::unique(set.begin(), set.end()), set.end());
    return set;
}

RecordWords with_ends(const RecordWords& path, const Gid& sgid, Lid slid, const Gid& dgid, Lid dlid)
{
    PathQuery query(0, load<ibv_path_record>(path.data()));
    return load<RecordWords>(&query.from(sgid).from(slid).to(dgid).to(dlid).record());
}

TableMaker::TableMaker(std::uint64_t prefix, std::span<const Port> ports) : prefix_(prefix), ports_(ports)
{
    positions_.reserve(ports.size());
    for (std::size_t i = 0; i < ports.size(); ++i)
        positions_.emplace(ports[i].guid, i);
}

std::size_t TableMaker::add(HostClass& host_class, const QueryKind& kind, std::span<const RecordWords> paths) const
{
    const auto position_of = [this](const Gid& gid, Lid lid) -> std::optional<std::size_t> {
        const auto found = positions_.find(gid.guid());
        if (found == positions_.end() || gid.prefix() != prefix_ || ports_[found->second].lid != lid)
            return {};
        return found->second;
    };

    Table table{.kind = kind};
    Column column(ports_.size());
    std::size_t left_out = 0;
    for (const RecordWords& record : paths) {
        const PathView path(record);
        const auto position = position_of(path.dgid(), path.dlid());
        const RecordWords attributes = with_ends(record, {}, {}, {}, {});
        const std::size_t index = std::ranges::find(table.attributes, attributes) - table.attributes.begin();
        if (!position || path.sgid().guid() != host_class.donor || !position_of(path.sgid(), path.slid()) ||
            index == Table::max_attributes) {
            ++left_out;
            continue;
        }
        if (index == table.attributes.size())
            table.attributes.push_back(attributes);
        column[*position] = index + 1;
    }

    table.column = std::ranges::find(host_class.columns, column) - host_class.columns.begin();
    if (table.column == host_class.columns.size())
        host_class.columns.push_back(std::move(column));
    host_class.tables.push_back(std::move(table));
    return left_out;
}

} // namespace sacache::publish
