#include "mad/member_rules.hpp"

#include <algorithm>

namespace sacache {
namespace {

constexpr std::uint16_t full_membership = 0x8000;
constexpr std::uint8_t max_mtu_code = 5;
constexpr std::uint8_t slowest_rate_code = 2;

// The signalling rate in tenths of a Gb/s, by which OpenSM orders them. Zero for a code that we do not know.
unsigned speed_of(std::uint8_t rate)
{
    constexpr unsigned speeds[] = {0,    0,    25,  100,  300,  50,   200, 400, 600,  800,  1200,  170,  680,
                                   1360, 2040, 312, 1250, 2500, 3750, 350, 625, 5000, 7500, 10000, 15000};
    return rate < std::size(speeds) ? speeds[rate] : 0;
}

bool satisfies(unsigned actual, std::uint8_t field, unsigned asked)
{
    switch (field >> UMAD_SA_SELECTOR_SHIFT) {
    case UMAD_SA_SELECTOR_GREATER_THAN:
        return actual > asked;
    case UMAD_SA_SELECTOR_LESS_THAN:
        return actual < asked;
    case UMAD_SA_SELECTOR_EXACTLY:
        return actual == asked;
    default:
        return true;
    }
}

bool has_all(std::uint64_t mask, std::uint64_t components)
{
    return (mask & components) == components;
}

bool pkeys_match(PKey a, PKey b)
{
    return partition_of(a) == partition_of(b) && ((raw(a) | raw(b)) & full_membership);
}

Member with_exact_selectors(Member record)
{
    for (std::uint8_t* field : {&record.wire.mtu, &record.wire.rate, &record.wire.pkt_life})
        *field = umad_sa_set_rate_mtu_or_life(UMAD_SA_SELECTOR_EXACTLY, *field);
    return record;
}

std::uint16_t signature_of(const Gid& mgid)
{
    return mgid.prefix() >> 32;
}

} // namespace

std::optional<MemberRequest> membership_change_in(MadView mad, const PortState& port)
{
    if (mad.bytes().size() < sa_header_size + offsetof(umad_sa_mcmember_record, proxy_join) ||
        mad.management_class() != UMAD_CLASS_SUBN_ADM || mad.attribute() != UMAD_SA_ATTR_MCMEMBER_REC)
        return {};
    const auto request = MemberRequest::in(mad);
    const Member& asked = request.member;
    const bool names_group = asked.mgid().is_multicast() || (request.is_join() && asked.mgid().is_zero());
    const bool has_bad_mtu = has_all(request.mask, UMAD_SA_MCM_COMP_MASK_MTU_SEL | UMAD_SA_MCM_COMP_MASK_MTU) &&
                             (asked.mtu() == 0 || asked.mtu() > max_mtu_code);
    const bool has_bad_rate = has_all(request.mask, UMAD_SA_MCM_COMP_MASK_RATE_SEL | UMAD_SA_MCM_COMP_MASK_RATE) &&
                              asked.rate() < slowest_rate_code;
    if (!(request.is_join() || request.is_leave()) || !has_all(request.mask, member_mask::change) || !names_group ||
        !port.owns(asked.port()) || !asked.state() || has_bad_mtu || has_bad_rate)
        return {};
    return request;
}

QueryKey policy_key_of(const MemberRequest& request, Route route)
{
    QueryKey key{request.mask, QueryKey::pack(route, UMAD_SA_ATTR_MCMEMBER_REC, request.method)};
    store(key.fields.data(), request.member);
    return key;
}

Admission admission_of(const MemberRequest& join, const Member& group)
{
    const Member& asked = join.member;
    const auto holds = [&](std::uint64_t component, bool condition) { return !(join.mask & component) || condition; };
    if (!holds(UMAD_SA_MCM_COMP_MASK_RATE_SEL, speed_of(asked.rate()) && speed_of(group.rate())))
        return Admission::unknown;

    // The MLID, the scope and the lifetime are not compared, and a selector is enough to have its value compared.
    const bool matches = holds(UMAD_SA_MCM_COMP_MASK_QKEY, asked.qkey() == group.qkey()) &&
                         holds(UMAD_SA_MCM_COMP_MASK_PKEY, pkeys_match(asked.pkey(), group.pkey())) &&
                         holds(UMAD_SA_MCM_COMP_MASK_TCLASS, asked.traffic_class() == group.traffic_class()) &&
                         holds(UMAD_SA_MCM_COMP_MASK_SL, asked.sl() == group.sl()) &&
                         holds(UMAD_SA_MCM_COMP_MASK_FLOW_LABEL, asked.flow_label() == group.flow_label()) &&
                         holds(UMAD_SA_MCM_COMP_MASK_HOP_LIMIT, asked.hop_limit() == group.hop_limit()) &&
                         holds(UMAD_SA_MCM_COMP_MASK_MTU_SEL, satisfies(group.mtu(), asked.wire.mtu, asked.mtu())) &&
                         holds(UMAD_SA_MCM_COMP_MASK_RATE_SEL,
                               satisfies(speed_of(group.rate()), asked.wire.rate, speed_of(asked.rate())));
    return matches ? Admission::granted : Admission::refused;
}

Member joined_record(const Member& asked, const Member& group, JoinState state)
{
    Member record = group.with_port(asked.port()).with_state(state);
    constexpr std::size_t echoed = offsetof(umad_sa_mcmember_record, proxy_join);
    std::ranges::copy(bytes_of(asked).subspan(echoed), reinterpret_cast<std::uint8_t*>(&record.wire) + echoed);
    return with_exact_selectors(record);
}

Member left_record(const Member& asked, const Member& group, JoinState state)
{
    Member record = asked;
    record.wire.scope_state = group.with_state(state).wire.scope_state;
    return with_exact_selectors(record);
}

MemberResponse MemberResponse::to(MadView request, const PortState& port, std::uint16_t status, const Member& record,
                                  bool padded)
{
    SaPacket asked{};
    std::memcpy(&asked, request.bytes().data(), std::min(request.bytes().size(), mad_size));
    MemberResponse response{make_sa_refusal(asked, status), mad_size};
    std::ranges::fill(response.packet.sm_key, 0);
    if (status == status_invalid_request) {
        // By the time it refuses, OpenSM has put the subnet's prefix in place of a link-local one.
        store(response.packet.data, request.record<Member>().with_port(port.gid()));
    } else if (status == 0) {
        std::ranges::fill(response.packet.data, 0);
        store(response.packet.data, record);
        response.packet.attr_offset = htobe16(sizeof record / 8);
        response.length = padded ? mad_size : sa_header_size + sizeof record;
    }
    return response;
}

bool is_kernel_group(const Gid& mgid)
{
    const std::uint16_t signature = signature_of(mgid);
    return signature == 0x401b || signature == 0x601b || signature == 0x4001 || signature == 0x6001;
}

bool is_assigned_by_sa(const Gid& mgid)
{
    return signature_of(mgid) == 0xa01b;
}

} // namespace sacache
