#include "mad/node_record.hpp"

namespace sacache {
namespace {

struct [[gnu::packed]] WireNodeRecord {
    __be16 lid;
    __be16 reserved;
    std::uint8_t versions_type_and_ports[4];
    __be64 system_guid;
    __be64 node_guid;
    __be64 port_guid;
    std::uint8_t capabilities_and_vendor[12];
    char description[64];
};
static_assert(sizeof(WireNodeRecord) == 108);

// How a SwitchInfoRecord begins.
struct WireSwitchRecord {
    __be16 lid;
    __be16 reserved;
    __be16 table_capacities[3];
    __be16 linear_table_top;
};

constexpr std::uint64_t node_mask_lid = 1 << 0;

template <class Record>
std::size_t count_records_of(MadView response, std::uint16_t attribute)
{
    const std::size_t count = response.record_count();
    return count > 0 && response.attribute() == attribute && response.record_size() >= sizeof(Record) ? count : 0;
}

} // namespace

std::vector<NodeRecord> NodeRecord::in(MadView response)
{
    std::vector<NodeRecord> nodes(count_records_of<WireNodeRecord>(response, UMAD_SA_ATTR_NODE_REC));
    for (std::size_t i = 0; i < nodes.size(); ++i) {
        const auto wire = response.record<WireNodeRecord>(i);
        nodes[i] = {Lid{be16toh(wire.lid)}, Guid{be64toh(wire.port_guid)}, Guid{be64toh(wire.node_guid)},
                    Guid{be64toh(wire.system_guid)},
                    std::string(wire.description, strnlen(wire.description, sizeof wire.description))};
    }
    return nodes;
}

SaPacket make_nodes_query()
{
    return make_sa_request(UMAD_SA_METHOD_GET_TABLE, UMAD_SA_ATTR_NODE_REC, 0, bytes_of(WireNodeRecord{}));
}

SaPacket make_node_query(Lid lid)
{
    return make_sa_request(UMAD_METHOD_GET, UMAD_SA_ATTR_NODE_REC, node_mask_lid,
                           bytes_of(WireNodeRecord{.lid = htobe16(raw(lid))}));
}

SaPacket make_switches_query()
{
    return make_sa_request(UMAD_SA_METHOD_GET_TABLE, UMAD_SA_ATTR_SWITCH_INFO_REC, 0, bytes_of(WireSwitchRecord{}));
}

std::optional<Lid> top_lid_in(MadView response)
{
    if (count_records_of<WireSwitchRecord>(response, UMAD_SA_ATTR_SWITCH_INFO_REC) == 0)
        return {};
    const Lid top{be16toh(response.record<WireSwitchRecord>().linear_table_top)};
    return is_unicast(top) ? std::optional(top) : std::nullopt;
}

} // namespace sacache
