#include "agent/paths/replica_contents.hpp"

namespace sacache {

QueryKey replica_query(const PathClass& path_class, const PortState& port)
{
    return key_of(path_class.query().from(port.gid()).path_count(1), UMAD_SA_METHOD_GET_TABLE, path_class.route());
}

ReplicaCollector::ReplicaCollector(const PathClass& path_class, const PortState& port, bool pads_plain_responses)
    : port_(port),
      pads_plain_responses_(pads_plain_responses), contents_{.path_class = path_class, .answers_slid = true}
{
}

bool ReplicaCollector::add(const QueryKey& query, MadView response, const ib_mad_addr_t& from, Millis asked_at)
{
    const SaPacket request = query.request();
    const auto framing = Framing::of(MadView(request), response, from);
    if (!framing || query.method() != UMAD_SA_METHOD_GET_TABLE || response.record_size() != sizeof(RecordWords))
        return false;
    contents_.get_framing = framing->for_one_record(UMAD_METHOD_GET, pads_plain_responses_);
    contents_.table_framing = framing->for_one_record(UMAD_SA_METHOD_GET_TABLE, pads_plain_responses_);

    const std::size_t first = contents_.paths.size();
    contents_.paths.reserve(first == 0 ? response.record_count() : 0);
    std::vector<std::uint16_t> gids_at_lid(raw(first_multicast_lid));
    const auto gids_of_port = [&](Lid lid) -> std::uint16_t& { return gids_at_lid[raw(base_lid(lid, port_.lmc))]; };
    for (std::size_t i = 0; i < response.record_count(); ++i) {
        const auto record = response.record<RecordWords>(i);
        const PathView path(record);
        if (path.sgid() != port_.gid()) {
            contents_.answers_slid = false;
            continue;
        }
        // Asked by LID, the SA gives the path between those LIDs. It is the first choice only between the base LIDs.
        const bool is_first_choice = !(query.mask & path_mask::dlid) ||
                                     (path.slid() == port_.lid && path.dlid() == base_lid(path.dlid(), port_.lmc));
        if (!is_first_choice || !is_unicast(path.dlid()))
            continue;
        ++gids_of_port(path.dlid());
        contents_.paths.push_back({record, asked_at});
    }

    for (std::size_t i = first; i < contents_.paths.size(); ++i) {
        ReplicaPath& path = contents_.paths[i];
        path.answers_dlid = gids_of_port(PathView(path.record).dlid()) == 1;
    }
    if (is_unicast(port_.lid) && gids_of_port(port_.lid) > 1)
        contents_.answers_slid = false;
    return true;
}

} // namespace sacache
