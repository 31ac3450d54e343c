#include "support/fake/model_sa.hpp"

#include <set>
#include <utility>

namespace sacache::test {
namespace {

constexpr uint8_t exactly = UMAD_SA_SELECTOR_EXACTLY << UMAD_SA_SELECTOR_SHIFT;
constexpr uint8_t full_states = UMAD_SA_MCM_JOIN_STATE_FULL_MEMBER | UMAD_SA_MCM_JOIN_STATE_SEND_ONLY_FULL_MEMBER;
constexpr uint64_t join_components =
    UMAD_SA_MCM_COMP_MASK_MGID | UMAD_SA_MCM_COMP_MASK_PORT_GID | UMAD_SA_MCM_COMP_MASK_JOIN_STATE;
constexpr uint64_t create_components = join_components | UMAD_SA_MCM_COMP_MASK_QKEY | UMAD_SA_MCM_COMP_MASK_TCLASS |
                                       UMAD_SA_MCM_COMP_MASK_PKEY | UMAD_SA_MCM_COMP_MASK_FLOW_LABEL |
                                       UMAD_SA_MCM_COMP_MASK_SL;
constexpr uint16_t any_trap = 0xffff;
// The first belongs to the IPoIB broadcast group, which OpenSM always makes.
constexpr uint16_t first_free_mlid = 0xc001;

Bytes sa_error(const umad_sa_packet& request, uint8_t code)
{
    return refusal(request, code << 8);
}

template <typename Record>
Bytes respond(umad_sa_packet mad, const std::vector<Record>& records)
{
    const bool table = mad.mad_hdr.method == UMAD_SA_METHOD_GET_TABLE;
    if (!table && records.size() != 1)
        return sa_error(mad, records.empty() ? UMAD_SA_STATUS_NO_RECORDS : UMAD_SA_STATUS_TOO_MANY_RECORDS);
    if (mad.mad_hdr.method == UMAD_METHOD_SET)
        mad.mad_hdr.method = UMAD_METHOD_GET;
    mad.mad_hdr.method |= UMAD_METHOD_RESP_MASK;
    mad.attr_offset = htobe16(records.empty() ? 0 : sizeof(Record) / 8);
    std::memset(mad.sm_key, 0, sizeof mad.sm_key);
    if (table)
        mad.rmpp_hdr.rmpp_rtime_flags = UMAD_RMPP_FLAG_ACTIVE;
    Bytes packet = bytes_of(mad, sa_header_size);
    const auto* first = reinterpret_cast<const uint8_t*>(records.data());
    packet.insert(packet.end(), first, first + records.size() * sizeof(Record));
    return packet;
}

uint8_t state_of(const umad_sa_mcmember_record& member)
{
    return member.scope_state & 0xf;
}

Bytes respond_with_member(const umad_sa_packet& request, umad_sa_mcmember_record member)
{
    for (uint8_t* field : {&member.mtu, &member.rate, &member.pkt_life})
        *field = exactly | umad_sa_get_rate_mtu_or_life(*field);
    return respond(request, std::vector{member});
}

RawGid gid_bytes(const uint8_t (&gid)[16])
{
    return std::to_array(gid);
}

// The signature and scope that the SA keeps for the MGIDs that it assigns.
bool is_reserved(const RawGid& mgid)
{
    return (mgid[1] & 0xf) == UMAD_SA_MCM_ADDR_SCOPE_LINK_LOCAL && mgid[2] == 0xa0 && mgid[3] == 0x1b;
}

bool is_trusted(const umad_sa_packet& request)
{
    return be64toh(read_at<__be64>(request.sm_key)) == 1;
}

// Of the selectors for MTU and rate, only "exactly" is modelled.
bool agrees_with_group(const umad_sa_mcmember_record& asked, const umad_sa_mcmember_record& group, uint64_t mask)
{
    const uint32_t routing = be32toh(asked.sl_flow_hop ^ group.sl_flow_hop);
    const auto misses = [](uint8_t wanted, uint8_t actual) {
        return wanted >> UMAD_SA_SELECTOR_SHIFT == UMAD_SA_SELECTOR_EXACTLY && wanted != actual;
    };
    const std::pair<uint64_t, bool> differences[] = {
        {UMAD_SA_MCM_COMP_MASK_QKEY, asked.qkey != group.qkey},
        {UMAD_SA_MCM_COMP_MASK_TCLASS, asked.tclass != group.tclass},
        {UMAD_SA_MCM_COMP_MASK_PKEY, asked.pkey != group.pkey},
        {UMAD_SA_MCM_COMP_MASK_SL, routing >> 28},
        {UMAD_SA_MCM_COMP_MASK_FLOW_LABEL, routing >> 8 & 0xfffff},
        {UMAD_SA_MCM_COMP_MASK_HOP_LIMIT, routing & 0xff},
        {UMAD_SA_MCM_COMP_MASK_MTU_SEL, misses(asked.mtu, group.mtu)},
        {UMAD_SA_MCM_COMP_MASK_RATE_SEL, misses(asked.rate, group.rate)},
    };
    return std::ranges::none_of(differences, [&](auto entry) { return mask & entry.first && entry.second; });
}

} // namespace

ModelSa::ModelSa(std::vector<Destination> destinations, size_t sm) : destinations_(std::move(destinations)), sm_(sm)
{
    for (size_t index = 0; index < destinations_.size(); ++index) {
        by_guid_[destinations_[index].guid] = index;
        by_lid_[destinations_[index].lid] = index;
    }
}

Bytes ModelSa::answer(size_t requester, const umad_sa_packet& request)
{
    const auto method = request.mad_hdr.method;
    const auto attribute = be16toh(request.mad_hdr.attr_id);
    const bool query = method == UMAD_METHOD_GET || method == UMAD_SA_METHOD_GET_TABLE;
    if (attribute == UMAD_SA_ATTR_PATH_REC && query)
        return paths(request);
    if (attribute == UMAD_SA_ATTR_MCMEMBER_REC)
        return query ? members(request) : method == UMAD_METHOD_SET ? join(request) : leave(request);
    if (attribute == UMAD_ATTR_INFORM_INFO && method == UMAD_METHOD_SET)
        return subscribe(requester, request);
    if (attribute == UMAD_SA_ATTR_NODE_REC && method == UMAD_SA_METHOD_GET_TABLE && !request.comp_mask)
        return nodes(request);
    if (attribute == UMAD_SA_ATTR_INFORM_INFO_REC && query)
        return subscriptions(request);
    return refusal(request, UMAD_STATUS_ATTR_NOT_SUPPORTED);
}

Bytes ModelSa::paths(const umad_sa_packet& request) const
{
    using namespace path_mask;
    const uint64_t mask = be64toh(request.comp_mask);
    if (mask & ~(service_id | dgid | sgid | dlid | slid | reversible | path_count | pkey) || !(mask & (sgid | slid)))
        return refusal(request, UMAD_STATUS_ATTR_NOT_SUPPORTED);

    const auto asked = read_at<ibv_path_record>(request.data);
    const auto from = mask & sgid ? find_by_gid(gid_bytes(asked.sgid.raw)) : find_by_lid(asked.slid);
    const auto to = mask & dgid ? find_by_gid(gid_bytes(asked.dgid.raw)) : find_by_lid(asked.dlid);
    const uint16_t partition = mask & pkey ? be16toh(asked.pkey) | 0x8000 : 0;
    const auto reachable = [&](size_t index) {
        const Destination& end = destinations_[index];
        return end.up &&
               (!partition || partition == 0xffff || (partition == small_partition && end.in_small_partition()));
    };
    const bool to_all = !(mask & (dgid | dlid));
    std::vector<ibv_path_record> found;
    if (from && reachable(*from) && (to || to_all))
        for (size_t index = to_all ? 0 : *to; index < (to_all ? destinations_.size() : *to + 1); ++index)
            if (reachable(index))
                found.push_back(path_between(destinations_[*from], destinations_[index], partition));
    if (request.mad_hdr.method == UMAD_METHOD_GET && found.size() > 1)
        found.resize(1);
    if (sl_varies_ && mask & service_id)
        for (ibv_path_record& path : found)
            path.qosclass_sl = htobe16((be16toh(path.qosclass_sl) + be64toh(asked.service_id)) % 15);
    for (ibv_path_record& path : found)
        path.service_id = echoes_service_ids_ && (mask & service_id) ? asked.service_id : 0;
    return respond(request, found);
}

Bytes ModelSa::nodes(const umad_sa_packet& request) const
{
    struct Node {
        __be16 lid;
        uint8_t reserved_versions_type_and_ports[6];
        __be64 system_guid, node_guid, port_guid;
        uint8_t capabilities_and_vendor[12];
        char description[64];
    };
    std::vector<Node> found;
    for (size_t index = 0; index < destinations_.size(); ++index) {
        const Destination& end = destinations_[index];
        if (!end.up)
            continue;
        const __be64 node_guid = htobe64(end.guid - 1);
        auto& node =
            found.emplace_back(Node{htobe16(end.lid), {0, 0, 1, 1, 1, 1}, node_guid, node_guid, htobe64(end.guid)});
        (index == sm_ ? "sm" : FatTree::name(static_cast<int>(index))).copy(node.description, sizeof node.description);
    }
    return respond(request, found);
}

ModelSa::Group& ModelSa::create_group(umad_sa_mcmember_record record, uint64_t mask, const Destination& creator)
{
    if (gid_bytes(record.mgid) == RawGid{})
        std::ranges::copy(make_gid(0xff12'a01b'fe80'0000, ++assigned_mgids_), record.mgid);
    std::set<uint16_t> taken;
    for (const auto& [mgid, group] : groups_)
        taken.insert(be16toh(group.record.mlid));
    uint16_t mlid = be16toh(record.mlid);
    if (mlid < first_free_mlid || taken.contains(mlid)) {
        mlid = first_free_mlid;
        while (taken.contains(mlid))
            ++mlid;
    }
    record.mlid = htobe16(mlid);
    record.mtu = exactly | (mask & UMAD_SA_MCM_COMP_MASK_MTU_SEL ? record.mtu & 0x3f : creator.mtu);
    record.rate = exactly | (mask & UMAD_SA_MCM_COMP_MASK_RATE_SEL ? record.rate & 0x3f : creator.rate);
    record.pkt_life = exactly | (record.pkt_life & 0x3f);
    raise_trap(UMAD_SM_MGID_CREATED_TRAP, gid_bytes(record.mgid));
    return groups_[gid_bytes(record.mgid)] = {record, {}};
}

Bytes ModelSa::join(const umad_sa_packet& request)
{
    const uint64_t mask = be64toh(request.comp_mask);
    const auto asked = read_at<umad_sa_mcmember_record>(request.data);
    const auto port = find_by_gid(gid_bytes(asked.portgid));
    const auto known = groups_.find(gid_bytes(asked.mgid));
    const bool exists = known != groups_.end();
    if ((mask & join_components) != join_components || !port || !(state_of(asked) & (exists ? 0xf : full_states)) ||
        (exists && !agrees_with_group(asked, known->second.record, mask)))
        return sa_error(request, UMAD_SA_STATUS_REQ_INVALID);
    if (!exists && (mask & create_components) != create_components)
        return sa_error(request, UMAD_SA_STATUS_INSUF_COMPS);
    if (!exists && is_reserved(gid_bytes(asked.mgid)))
        return sa_error(request, UMAD_SA_STATUS_REQ_INVALID);

    Group& group = exists ? known->second : create_group(asked, mask, destinations_[*port]);
    auto member = group.record;
    std::memcpy(member.portgid, asked.portgid, sizeof member.portgid);
    uint8_t& state = group.states[*port];
    group.full_members += state_of(asked) & full_states && !(state & full_states);
    umad_sa_mcm_set_join_state(&member, state |= state_of(asked));
    return respond_with_member(request, member);
}

Bytes ModelSa::leave(const umad_sa_packet& request)
{
    auto member = read_at<umad_sa_mcmember_record>(request.data);
    const auto port = find_by_gid(gid_bytes(member.portgid));
    const auto known = groups_.find(gid_bytes(member.mgid));
    if (!port || known == groups_.end() || !known->second.states.contains(*port))
        return sa_error(request, UMAD_SA_STATUS_REQ_INVALID);
    auto& [record, states, full_members] = known->second;
    if (!state_of(member) || state_of(member) & ~states[*port])
        return sa_error(request, UMAD_SA_STATUS_REQ_INVALID);

    const uint8_t before = states[*port];
    uint8_t remaining = states[*port] &= ~state_of(member);
    const bool was_last_full = before & full_states && !(remaining & full_states) && --full_members == 0;
    if (leaks_groups_ && full_members == 1 && remaining & full_states &&
        before & ~remaining & UMAD_SA_MCM_JOIN_STATE_FULL_MEMBER)
        remaining = 0;
    member.scope_state = record.scope_state;
    if (!remaining)
        states.erase(*port);
    if (was_last_full) {
        raise_trap(UMAD_SM_MGID_DESTROYED_TRAP, gid_bytes(member.mgid));
        groups_.erase(known);
        remaining = 0;
    }
    umad_sa_mcm_set_join_state(&member, remaining);
    return respond_with_member(request, member);
}

Bytes ModelSa::members(const umad_sa_packet& request) const
{
    const uint64_t mask = be64toh(request.comp_mask);
    const auto asked = read_at<umad_sa_mcmember_record>(request.data);
    const auto port = find_by_gid(gid_bytes(asked.portgid));
    std::vector<umad_sa_mcmember_record> found;
    for (const auto& [mgid, group] : groups_) {
        if ((mask & UMAD_SA_MCM_COMP_MASK_MGID && mgid != gid_bytes(asked.mgid)) ||
            (mask & UMAD_SA_MCM_COMP_MASK_MLID && group.record.mlid != asked.mlid) ||
            !agrees_with_group(asked, group.record, mask))
            continue;
        if (mask & UMAD_SA_MCM_COMP_MASK_PORT_GID &&
            (!port || !group.states.contains(*port) ||
             (mask & UMAD_SA_MCM_COMP_MASK_JOIN_STATE && group.states.at(*port) != state_of(asked))))
            continue;
        // Only a caller with the SA key learns who is a member, and how.
        const bool tells = is_trusted(request) && mask & UMAD_SA_MCM_COMP_MASK_PORT_GID;
        auto& member = found.emplace_back(group.record);
        std::ranges::copy(tells ? gid_bytes(asked.portgid) : RawGid{}, member.portgid);
        umad_sa_mcm_set_join_state(&member, tells ? group.states.at(*port) : 0);
    }
    return respond(request, found);
}

Bytes ModelSa::subscribe(size_t requester, const umad_sa_packet& request)
{
    const auto info = read_at<InformInfo>(request.data);
    const std::pair key(requester, be16toh(info.trap));
    if (info.subscribe)
        subscriptions_[key] = info;
    else if (!subscriptions_.erase(key))
        return sa_error(request, UMAD_SA_STATUS_REQ_INVALID);
    return respond(request, std::vector{info});
}

Bytes ModelSa::subscriptions(const umad_sa_packet& request) const
{
    const bool by_subscriber = be64toh(request.comp_mask) & 1;
    const auto subscriber = find_by_gid(read_at<InformInfoRecord>(request.data).subscriber);
    std::vector<InformInfoRecord> found;
    for (const auto& [key, info] : subscriptions_) {
        if (by_subscriber && subscriber != key.first)
            continue;
        auto& record = found.emplace_back(InformInfoRecord{.subscriber = destinations_[key.first].gid(), .info = info});
        record.info.qpn_and_response_time &= htobe32(0xff); // the QPN is hidden too
    }
    return respond(request, found);
}

void ModelSa::raise_trap(uint16_t trap, const RawGid& gid)
{
    constexpr uint32_t generic_subnet_management_by_class_manager = 0x8300'0004;
    const GidNotice notice{.type_and_producer = htobe32(generic_subnet_management_by_class_manager),
                           .trap = htobe16(trap),
                           .issuer_lid = htobe16(destinations_[sm_].lid),
                           .gid = gid,
                           .issuer_gid = destinations_[sm_].gid()};
    for (const auto& [key, info] : subscriptions_) {
        if (key.second != trap && key.second != any_trap)
            continue;
        reports_.push_back({key.first, bytes_of(request_with(UMAD_METHOD_REPORT, UMAD_ATTR_NOTICE, 0, notice).mad)});
    }
}

std::vector<ModelSa::Report> ModelSa::take_reports()
{
    return std::exchange(reports_, {});
}

void ModelSa::set_up(size_t index, bool up)
{
    destinations_.at(index).up = up;
    raise_trap(up ? UMAD_SM_GID_IN_SERVICE_TRAP : UMAD_SM_GID_OUT_OF_SERVICE_TRAP, destinations_[index].gid());
}

void ModelSa::restart()
{
    groups_.clear();
    subscriptions_.clear();
    assigned_mgids_ = 0;
}

uint16_t ModelSa::mlid(const RawGid& mgid) const
{
    const auto group = groups_.find(mgid);
    return group == groups_.end() ? 0 : be16toh(group->second.record.mlid);
}

uint8_t ModelSa::join_state(const RawGid& mgid, size_t port) const
{
    const auto group = groups_.find(mgid);
    return group != groups_.end() && group->second.states.contains(port) ? group->second.states.at(port) : 0;
}

bool ModelSa::subscribed(size_t port, uint16_t trap) const
{
    return subscriptions_.contains({port, trap}) || subscriptions_.contains({port, any_trap});
}

std::optional<size_t> ModelSa::find_by_gid(const RawGid& gid) const
{
    const auto value = read_at<ibv_gid>(gid);
    const auto found = by_guid_.find(be64toh(value.global.interface_id));
    if (found == by_guid_.end() || be64toh(value.global.subnet_prefix) != link_local_prefix ||
        !destinations_[found->second].up)
        return std::nullopt;
    return found->second;
}

std::optional<size_t> ModelSa::find_by_lid(__be16 lid) const
{
    const auto found = by_lid_.find(be16toh(lid));
    if (found == by_lid_.end() || !destinations_[found->second].up)
        return std::nullopt;
    return found->second;
}

} // namespace sacache::test
