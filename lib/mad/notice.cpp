#include "mad/notice.hpp"

namespace sacache {
namespace {

// rdma-core has no structs for these.
struct InformInfo {
    Gid gid;
    __be16 first_lid;
    __be16 last_lid;
    __be16 reserved;
    std::uint8_t is_generic;
    std::uint8_t subscribe;
    __be16 type;
    __be16 trap;
    __be32 qpn_and_response_time;
    __be32 producer_type;
};
static_assert(sizeof(InformInfo) == 36);

struct InformInfoRecord {
    Gid subscriber;
    std::uint8_t number_and_reserved[8];
    InformInfo inform;
};

struct GidNotice {
    std::uint8_t generic_and_type;
    std::uint8_t producer_type[3];
    __be16 trap;
    __be16 issuer_lid;
    __be16 toggle_and_count;
    std::uint8_t reserved[6];
    Gid gid;
};
static_assert(sizeof(GidNotice) == 32);

} // namespace

std::optional<Notice> Notice::in(MadView report)
{
    constexpr std::uint8_t generic = 0x80;
    if (report.bytes().size() < sa_header_size + sizeof(GidNotice) || report.method() != UMAD_METHOD_REPORT ||
        report.attribute() != UMAD_ATTR_NOTICE)
        return {};
    const auto wire = report.record<GidNotice>();
    const std::uint16_t trap = be16toh(wire.trap);
    if (!(wire.generic_and_type & generic) || trap < UMAD_SM_GID_IN_SERVICE_TRAP || trap > UMAD_SM_MGID_DESTROYED_TRAP)
        return {};
    return Notice{trap, wire.gid};
}

SaPacket make_subscription(std::uint16_t trap, bool subscribe)
{
    constexpr std::uint16_t any = 0xffff;
    constexpr std::uint32_t any_producer = 0xff'ffff;
    // 4.096 µs * 2^19, about two seconds.
    constexpr std::uint32_t response_time = 19;
    // OpenSM finds the subscription to end by its QPN too.
    constexpr std::uint32_t qpn = 1;
    const InformInfo inform{.first_lid = any,
                            .is_generic = 1,
                            .subscribe = subscribe,
                            .type = any,
                            .trap = htobe16(trap),
                            .qpn_and_response_time = htobe32(qpn << 8 | response_time),
                            .producer_type = htobe32(any_producer)};
    return make_sa_request(UMAD_METHOD_SET, UMAD_ATTR_INFORM_INFO, 0, bytes_of(inform));
}

SaPacket make_subscriptions_query(const Gid& subscriber)
{
    constexpr std::uint64_t by_subscriber_gid = 1;
    return make_sa_request(UMAD_SA_METHOD_GET_TABLE, UMAD_SA_ATTR_INFORM_INFO_REC, by_subscriber_gid,
                           bytes_of(subscriber));
}

bool lists_subscription(MadView response, std::uint16_t trap)
{
    for (std::size_t i = 0; i < response.record_count(); ++i)
        if (be16toh(response.record<InformInfoRecord>(i).inform.trap) == trap)
            return true;
    return false;
}

SaPacket make_report_response(MadView report)
{
    SaPacket response{};
    std::memcpy(&response, report.bytes().data(), report.bytes().size() < mad_size ? report.bytes().size() : mad_size);
    response.mad_hdr.method = UMAD_METHOD_REPORT_RESP;
    return response;
}

} // namespace sacache
