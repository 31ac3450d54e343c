// What comes from the wire, and what programs hand to umad_send.
#include "agent/paths/replica_contents.hpp"
#include "fuzz/target.hpp"
#include "mad/member_rules.hpp"
#include "mad/node_record.hpp"
#include "mad/notice.hpp"
#include "umad/local_smp.hpp"

namespace sacache::fuzz {
namespace {

const PortState own_port{Guid{0x10001}, link_local_prefix, Lid{4}, Lid{1}, 2, 0, 1, 1, "fuzz0", {PKey{0xffff}}};
const Gid peer_gid = Gid::of(link_local_prefix, Guid{0x10003});
const Gid group_gid = Gid::of(0xff12'0000'0000'0000, Guid{1});

PathQuery query_for_peer()
{
    return PathQuery().from(own_port.gid()).to(peer_gid);
}

void read_request(Bytes input)
{
    if (input.size() < mad_header_size)
        return;
    const MadView request(input);
    if (QueryKey key; KeyMaker().make(request, own_port.default_route(), key)) {
        QueryKey again;
        const SaPacket rebuilt = key.request();
        expect(KeyMaker().make(MadView(rebuilt), key.route(), again) && again == key, "a rebuilt request has its key");
        expect(!key.is_cacheable(own_port) || !key.is_path() || !(key.mask & path_mask::sgid) ||
                   key.path().sgid().guid() == own_port.guid,
               "only this port's paths are cached");
    }
    if (const auto change = membership_change_in(request, own_port)) {
        expect(own_port.owns(change->member.port()), "only this port's memberships are counted");
        const Member group = Member::of(group_gid, {}, {}).with_mlid(first_multicast_lid);
        const bool granted = admission_of(*change, group) == Admission::granted;
        const Member record = (change->is_join() ? joined_record : left_record)(change->member, group, JoinState(1));
        const auto response =
            MemberResponse::to(request, own_port, granted ? 0 : status_invalid_request, record, granted);
        expect(MadView(response.bytes()).tid() == request.tid(), "a local response has the request's TID");
    }
}

std::vector<Input> request_seeds()
{
    const Member member = Member::of(group_gid, own_port.gid(), JoinState(1));
    std::vector<Input> seeds;
    for (const SaPacket& request : {query_for_peer().service_id(7).pkey(PKey{0xffff}).request(UMAD_METHOD_GET),
                                    PathQuery().from(Lid{5}).to(Lid{8}).path_count(1).request(UMAD_SA_METHOD_GET_TABLE),
                                    MemberRequest{UMAD_METHOD_GET, UMAD_SA_MCM_COMP_MASK_MGID, member}.packet(),
                                    MemberRequest{UMAD_METHOD_SET, member_mask::whole, member}.packet(),
                                    MemberRequest{UMAD_SA_METHOD_DELETE, member_mask::change, member}.packet()})
        seeds.push_back(joined({bytes_of(request)}));
    return seeds;
}

void read_path_response(const QueryKey& key, MadView response)
{
    const SaPacket request = key.request();
    if (const auto framing = Framing::of(MadView(request), response, {})) {
        Input rebuilt(framing->length);
        framing->write_header(MadView(request), rebuilt.data());
        set_tid(rebuilt.data(), response.kernel_tid(), response.tid());
        std::ranges::copy(response.data().first(framing->records_size), rebuilt.begin() + sa_header_size);
        expect(std::ranges::equal(rebuilt, response.bytes()), "a framing and the records give the response back");
    }
    ReplicaCollector collector(PathClass::of(key), own_port, true);
    collector.add(key, response, {}, 0);
    for (const ReplicaPath& path : std::move(collector).take().paths)
        expect(PathView(path.record).sgid() == own_port.gid(), "a replica has only this port's paths");
    Input readdressed = joined({response.bytes()});
    readdress(readdressed, request, request);
}

std::array<QueryKey, 2> asked_keys()
{
    const QueryKey single = key_of(query_for_peer(), UMAD_METHOD_GET, own_port.default_route());
    return {single, replica_query(PathClass::of(single), own_port)};
}

void read_from_wire(Bytes input)
{
    if (input.size() < mad_header_size)
        return;
    const MadView mad(input);
    if (input.size() >= sa_header_size)
        for (const QueryKey& key : asked_keys())
            read_path_response(key, mad);

    const SaPacket acknowledgement = make_report_response(mad);
    if (const auto notice = Notice::in(mad))
        expect(notice->trap >= 64 && notice->trap <= 67 && MadView(acknowledgement).tid() == mad.tid(),
               "a notice is one of four traps, and is acknowledged");
    PortState state = own_port;
    update_from_smp(state, mad);
    expect(state.lmc < 8 && state.sm_sl < 16, "a port's LMC and SL are in range");
    for (const NodeRecord& node : NodeRecord::in(mad))
        expect(node.description.size() <= 64, "a description stays within its field");
    expect(is_unicast(top_lid_in(mad).value_or(Lid{1})), "the top LID is unicast");
}

Input response_to(SaPacket mad, Bytes record, std::size_t count)
{
    mad.mad_hdr.method = response_method(mad.mad_hdr.method);
    mad.attr_offset = htobe16(record.size() / 8);
    Input response = joined({bytes_of(mad).first(sa_header_size)});
    while (count-- > 0)
        response.insert(response.end(), record.begin(), record.end());
    return response;
}

std::vector<Input> wire_seeds()
{
    const ibv_path_record path = query_for_peer().from(Lid{4}).to(Lid{8}).record();
    const Input notice{0x80, 0, 0, 4, 0, UMAD_SM_GID_OUT_OF_SERVICE_TRAP};
    const auto smp_response = [](std::uint16_t attribute) {
        umad_smp smp = make_local_smp(attribute, 0);
        smp.method = UMAD_METHOD_GET_RESP;
        return joined({bytes_of(smp)});
    };
    return {response_to(asked_keys()[0].request(), bytes_of(path), 1),
            response_to(asked_keys()[1].request(), bytes_of(path), 4),
            response_to(make_nodes_query(), Input(112, 'n'), 2),
            response_to(make_switches_query(), Input(24, 1), 2),
            joined({bytes_of(make_sa_refusal(asked_keys()[0].request(), status_no_records))}),
            joined({bytes_of(make_sa_request(UMAD_METHOD_REPORT, UMAD_ATTR_NOTICE, 0, notice))}),
            smp_response(UMAD_SM_ATTR_PORT_INFO),
            smp_response(UMAD_SM_ATTR_PKEY_TABLE)};
}

const Target requests_target("requests", read_request, request_seeds);
const Target wire_target("wire", read_from_wire, wire_seeds);

} // namespace
} // namespace sacache::fuzz
