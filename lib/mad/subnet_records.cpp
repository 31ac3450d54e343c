#include "mad/subnet_records.hpp"

#include <algorithm>
#include <iba/ib_types.h>

namespace sacache {
namespace {

template <class Wire, class Convert>
auto converted(MadView response, std::uint16_t attribute, Convert convert)
{
    std::vector<decltype(convert(Wire{}))> records;
    const std::size_t count = response.record_count();
    if (count == 0 || response.attribute() != attribute || response.record_size() < sizeof(Wire))
        return records;
    records.reserve(count);
    for (std::size_t i = 0; i < count; ++i)
        records.push_back(convert(response.record<Wire>(i)));
    return records;
}

// OpenSM's masks are in the wire's byte order.
template <class Wire>
SaPacket table_query(std::uint16_t attribute, ib_net64_t mask, const Wire& record)
{
    return make_sa_request(UMAD_SA_METHOD_GET_TABLE, attribute, be64toh(mask), bytes_of(record));
}

std::uint32_t lanes_of(const ib_port_info_t& info)
{
    constexpr std::uint8_t two_lanes = 16;
    switch (info.link_width_active) {
    case two_lanes:
        return 2;
    case IB_LINK_WIDTH_ACTIVE_4X:
        return 4;
    case IB_LINK_WIDTH_ACTIVE_8X:
        return 8;
    case IB_LINK_WIDTH_ACTIVE_12X:
        return 12;
    default:
        return 1;
    }
}

// A speed has a bit in `active`. The headers of older OpenSMs lack the fastest.
std::uint32_t lane_rate(std::uint8_t active, std::initializer_list<std::uint32_t> rates)
{
    std::uint32_t fastest = 0;
    for (const std::uint32_t rate : rates) {
        fastest = active & 1 ? rate : fastest;
        active >>= 1;
    }
    return fastest;
}

std::uint32_t path_capabilities_of(const ib_port_info_t& info)
{
    // Two lanes, HDR and NDR: OpenSM rounds a path's rate down to one that its source can name.
    constexpr std::uint16_t newer_rates = 0x0010 | 0x0020 | 0x0400;
    const std::uint32_t first = be32toh(
        info.capability_mask & (IB_PORT_CAP_HAS_SL_MAP | IB_PORT_CAP_HAS_EXT_SPEEDS | IB_PORT_CAP_HAS_CAP_MASK2));
    const std::uint32_t second = be16toh(info.capability_mask2) & newer_rates;
    return first | (info.capability_mask & IB_PORT_CAP_HAS_CAP_MASK2 ? second << 16 : 0);
}

} // namespace

std::vector<NodeInfo> NodeInfo::in(MadView response)
{
    return converted<ib_node_record_t>(response, UMAD_SA_ATTR_NODE_REC, [](const ib_node_record_t& wire) {
        constexpr std::uint16_t tavor = 23108;
        const ib_node_info_t info = wire.node_info;
        const Type kind = info.node_type == IB_NODE_TYPE_CA       ? Type::adapter
                          : info.node_type == IB_NODE_TYPE_SWITCH ? Type::network_switch
                                                                  : Type::other;
        // For a switch it is the port by which the SM found it.
        const std::uint8_t number = kind == Type::network_switch ? 0 : ib_node_info_get_local_port_num(&info);
        return NodeInfo{kind, number, be16toh(info.device_id) == tavor};
    });
}

SaPacket PortInfoRecord::query()
{
    return table_query(UMAD_SA_ATTR_PORT_INFO_REC, 0, ib_portinfo_record_t{});
}

std::vector<PortInfoRecord> PortInfoRecord::in(MadView response)
{
    return converted<ib_portinfo_record_t>(response, UMAD_SA_ATTR_PORT_INFO_REC, [](const ib_portinfo_record_t& wire) {
        constexpr std::uint32_t slowest = 2'500;
        const ib_port_info_t info = wire.port_info;
        const std::uint32_t lanes = lanes_of(info);
        const std::uint32_t base = lane_rate(ib_port_info_get_link_speed_active(&info), {slowest, 5'000, 10'000});
        const std::uint32_t extended =
            lane_rate(ib_port_info_get_link_speed_ext_active(&info), {14'000, 25'000, 50'000, 100'000});
        return PortInfoRecord{.lid = Lid{be16toh(wire.lid)},
                              .number = wire.port_num,
                              .is_down = ib_port_info_get_port_state(&info) == IB_LINK_DOWN,
                              .is_active = ib_port_info_get_port_state(&info) == IB_LINK_ACTIVE,
                              .mtu = ib_port_info_get_mtu_cap(&info),
                              .base_rate = std::max(lanes * base, slowest),
                              .extended_rate = lanes * extended,
                              .has_extended_speeds = (info.capability_mask & IB_PORT_CAP_HAS_EXT_SPEEDS) != 0,
                              .path_capabilities = path_capabilities_of(info)};
    });
}

SaPacket LinkRecord::query()
{
    return table_query(UMAD_SA_ATTR_LINK_REC, 0, ib_link_record_t{});
}

std::vector<LinkRecord> LinkRecord::in(MadView response)
{
    return converted<ib_link_record_t>(response, UMAD_SA_ATTR_LINK_REC, [](const ib_link_record_t& wire) {
        return LinkRecord{Lid{be16toh(wire.from_lid)}, wire.from_port_num, Lid{be16toh(wire.to_lid)}, wire.to_port_num};
    });
}

SaPacket PKeyTableRecord::query()
{
    // Port 0 leaves out the switches' other ports. The SA ignores the number for an adapter.
    return table_query(UMAD_SA_ATTR_PKEY_TABLE_REC, IB_PKEY_COMPMASK_PORT, ib_pkey_table_record_t{});
}

std::vector<PKeyTableRecord> PKeyTableRecord::in(MadView response)
{
    return converted<ib_pkey_table_record_t>(response, UMAD_SA_ATTR_PKEY_TABLE_REC, [](const auto& wire) {
        PKeyTableRecord record{Lid{be16toh(wire.lid)}};
        for (std::size_t i = 0; i < record.pkeys.size(); ++i)
            record.pkeys[i] = PKey{be16toh(wire.pkey_tbl.pkey_entry[i])};
        return record;
    });
}

SaPacket LftRecord::query(std::optional<std::uint16_t> block)
{
    return table_query(UMAD_SA_ATTR_LINEAR_FT_REC, block ? IB_LFTR_COMPMASK_BLOCK : 0,
                       ib_lft_record_t{.block_num = htobe16(block.value_or(0))});
}

std::vector<LftRecord> LftRecord::in(MadView response)
{
    return converted<ib_lft_record_t>(response, UMAD_SA_ATTR_LINEAR_FT_REC, [](const ib_lft_record_t& wire) {
        return LftRecord{Lid{be16toh(wire.lid)}, be16toh(wire.block_num), load<decltype(LftRecord::ports)>(wire.lft)};
    });
}

SaPacket SmInfoRecord::query(Lid sm_lid)
{
    return make_sa_request(UMAD_METHOD_GET, UMAD_SA_ATTR_SM_INFO_REC, be64toh(IB_SMIR_COMPMASK_LID),
                           bytes_of(ib_sminfo_record_t{.lid = htobe16(raw(sm_lid))}));
}

std::vector<SmInfoRecord> SmInfoRecord::in(MadView response)
{
    return converted<ib_sminfo_record_t>(response, UMAD_SA_ATTR_SM_INFO_REC, [](const ib_sminfo_record_t& wire) {
        return SmInfoRecord{Guid{be64toh(wire.sm_info.guid)}, be32toh(wire.sm_info.act_count)};
    });
}

} // namespace sacache
