#include "publish/host_tables.hpp"

#include "base/text/text.hpp"
#include "mad/text.hpp"

namespace sacache::publish {
namespace {

template <class Views>
const auto& find_view(const PortState& host, const Pass& pass, const Views& views)
{
    if (pass.prefix != host.prefix)
        throw NotForHost(fmt::format("it is of another subnet, with prefix {}", to_hex(pass.prefix, 16)));
    if (pass.sm_lid != host.sm_lid)
        throw NotForHost(fmt::format("it is of another subnet or SM: its SM has LID {}, and ours has LID {}",
                                     raw(pass.sm_lid), raw(host.sm_lid)));
    if (!pass.refusal.empty())
        throw NotForHost("the publisher refuses: " + printable(pass.refusal));
    if (pass.lmc != host.lmc)
        throw NotForHost(fmt::format("it is for LMC {}, and this port has LMC {}", pass.lmc, host.lmc));
    const PKeySet pkeys = pkey_set_of(host.pkeys);
    const auto found = std::ranges::find_if(views, [&](const auto& view) { return view.pkeys == pkeys; });
    if (found == views.end())
        throw NotForHost(fmt::format("it knows no host with this port's P_Keys ({})", ViewFiles{pkeys}.directory()));
    return *found;
}

Lid lid_of(Guid guid, std::span<const Port> ports)
{
    const auto found = std::ranges::find(ports, guid, &Port::guid);
    return found == ports.end() ? Lid{} : found->lid;
}

} // namespace

const ViewFiles& view_for(const PortState& host, const Manifest& manifest)
{
    return find_view(host, manifest.pass, manifest.views);
}

std::size_t class_for(const PortState& host, std::span<const Port> ports, std::size_t class_count)
{
    const auto own = std::ranges::find(ports, host.guid, &Port::guid);
    if (own == ports.end())
        throw NotForHost(fmt::format("it does not list this port ({}): the host is new, or the files are of another "
                                     "subnet",
                                     to_string(host.guid)));
    if (own->lid != host.lid)
        throw NotForHost(fmt::format("it lists this port with LID {}, not {}", raw(own->lid), raw(host.lid)));
    if (own->host_class >= class_count)
        throw NotForHost("it puts this port in no class");
    return own->host_class;
}

ReplicaContents replica_for(const PortState& host, const Pass& pass, std::span<const Port> ports,
                            const HostClass& host_class, const Table& table, Millis asked_at, bool pads_plain_responses)
{
    // A query by LID is answered once for each GID at either end.
    std::vector<std::uint32_t> gids_at_lid(raw(first_multicast_lid));
    for (const Port& port : ports)
        ++gids_at_lid.at(raw(base_lid(port.lid, host.lmc)));
    const auto has_one_gid = [&](Lid lid) { return gids_at_lid.at(raw(base_lid(lid, host.lmc))) == 1; };

    const Route route = host.default_route();
    Framing framing = pass.framing;
    framing.sl = route.sl;
    framing.path_bits = route.path_bits;
    ReplicaContents contents{.path_class = table.kind.path_class(route),
                             .get_framing = framing.for_one_record(UMAD_METHOD_GET, pads_plain_responses),
                             .table_framing = framing.for_one_record(UMAD_SA_METHOD_GET_TABLE, pads_plain_responses),
                             .answers_slid = has_one_gid(host.lid)};
    contents.generation = pass.generation;

    const Lid donor_lid = lid_of(host_class.donor, ports);
    const Column& column = host_class.columns.at(table.column);
    const Gid source = host.gid();
    contents.paths.reserve(ports.size());
    for (std::size_t i = 0; i < ports.size(); ++i) {
        const Port& port = ports[i];
        if (column.at(i) != 0 && port.lid != host.lid && port.lid != donor_lid)
            contents.paths.push_back({with_ends(table.attributes.at(column[i] - 1), source, host.lid,
                                                Gid::of(pass.prefix, port.guid), port.lid),
                                      asked_at, has_one_gid(port.lid)});
    }
    return contents;
}

std::vector<ReplicaContents> replicas_for(const PortState& host, const Generation& generation)
{
    const View& view = find_view(host, generation.pass, generation.views);
    const HostClass& host_class = view.classes[class_for(host, view.ports, view.classes.size())];
    std::vector<ReplicaContents> replicas;
    replicas.reserve(host_class.tables.size());
    for (const Table& table : host_class.tables)
        replicas.push_back(replica_for(host, generation.pass, view.ports, host_class, table, 0, false));
    return replicas;
}

} // namespace sacache::publish
