// What the SA's side of a rig needs beyond support/sa_messages.hpp. MADs are Bytes, without the umad header.
#pragma once

#include "support/sa_messages.hpp"

#include <algorithm>
#include <infiniband/umad_sm.h>

namespace sacache::test {

inline constexpr size_t mad_size = sizeof(umad_sa_packet);
inline constexpr size_t sa_header_size = offsetof(umad_sa_packet, data);

// rdma-core's public headers have neither InformInfo nor Notice.
struct InformInfo {
    RawGid gid;
    __be16 first_lid, last_lid, reserved;
    uint8_t is_generic, subscribe;
    __be16 type, trap;
    __be32 qpn_and_response_time, producer;
};

struct InformInfoRecord {
    RawGid subscriber;
    __be16 number;
    uint8_t reserved[6];
    InformInfo info;
    uint8_t pad[4];
};

// A Notice with the details of traps 64 to 67.
struct GidNotice {
    __be32 type_and_producer;
    __be16 trap, issuer_lid, toggle_and_count;
    uint8_t reserved[6];
    RawGid gid;
    uint8_t pad[32];
    RawGid issuer_gid;
};

// The value at the offset, filled up with zeros where the bytes end early.
template <typename T>
T read_at(std::span<const uint8_t> bytes, size_t offset = 0)
{
    T value{};
    if (offset < bytes.size())
        std::memcpy(static_cast<void*>(&value), bytes.data() + offset, std::min(sizeof value, bytes.size() - offset));
    return value;
}

template <typename T>
Bytes bytes_of(const T& value, size_t size = sizeof(T))
{
    const auto* first = reinterpret_cast<const uint8_t*>(&value);
    return {first, first + size};
}

// The records of a response to a GetTable.
template <typename Record>
std::vector<Record> records_in(const Bytes& table)
{
    const size_t step = be16toh(read_at<umad_sa_packet>(table).attr_offset) * size_t{8};
    std::vector<Record> records;
    for (size_t at = sa_header_size; step && at + step <= table.size(); at += step)
        records.push_back(read_at<Record>(table, at));
    return records;
}

inline void append(Bytes& bytes, const Bytes& more)
{
    bytes.insert(bytes.end(), more.begin(), more.end());
}

// Zeroes what differs between two Reports of one event: the TID, and the fields that OpenSM does not initialize.
inline void normalize_report(umad_sa_packet& report)
{
    const auto sent = read_at<GidNotice>(report.data);
    const GidNotice defined{sent.type_and_producer, sent.trap, sent.issuer_lid, 0, {}, sent.gid, {}, sent.issuer_gid};
    std::memcpy(report.data, &defined, sizeof defined);
    report.mad_hdr.tid = 0;
}

template <typename Record>
Request request_with(uint8_t method, uint16_t attribute, uint64_t components, const Record& record)
{
    auto request = sa_request(method, attribute, components);
    std::memcpy(request.mad.data, &record, sizeof record);
    return request;
}

inline Request subscription_request(uint16_t trap, bool subscribe)
{
    constexpr uint32_t class_manager = 4;
    return request_with(UMAD_METHOD_SET, UMAD_ATTR_INFORM_INFO, 0,
                        InformInfo{.first_lid = 0xffff,
                                   .is_generic = 1,
                                   .subscribe = subscribe,
                                   .type = 0xffff,
                                   .trap = htobe16(trap),
                                   .qpn_and_response_time = htobe32(1 << 8 | 19),
                                   .producer = htobe32(class_manager)});
}

inline Request subscriptions_query(const RawGid& subscriber)
{
    constexpr uint64_t by_subscriber = 1;
    return request_with(UMAD_SA_METHOD_GET_TABLE, UMAD_SA_ATTR_INFORM_INFO_REC, by_subscriber,
                        InformInfoRecord{.subscriber = subscriber});
}

// Succeeds if, and only if, the port is a member.
inline Request membership_query(const RawGid& mgid, const RawGid& port)
{
    auto request = group_query(mgid).add_components(UMAD_SA_MCM_COMP_MASK_PORT_GID);
    std::ranges::copy(port, request.member().portgid);
    return request;
}

// The paths to all that share the partition with the source.
inline Request paths_from(const RawGid& source, uint16_t pkey)
{
    auto request = sa_request(UMAD_SA_METHOD_GET_TABLE, UMAD_SA_ATTR_PATH_REC, path_mask::sgid | path_mask::pkey);
    std::ranges::copy(source, request.path().sgid.raw);
    request.path().pkey = htobe16(pkey);
    return request;
}

// The request sent back with a MAD status, which is how an SA refuses.
inline Bytes refusal(umad_sa_packet request, uint16_t status)
{
    if (request.mad_hdr.method == UMAD_METHOD_SET)
        request.mad_hdr.method = UMAD_METHOD_GET;
    else if (request.mad_hdr.method == UMAD_SA_METHOD_GET_TABLE)
        request.attr_offset = 0;
    request.mad_hdr.method |= UMAD_METHOD_RESP_MASK;
    request.mad_hdr.status = htobe16(status);
    std::memset(request.sm_key, 0, sizeof request.sm_key);
    return bytes_of(request);
}

} // namespace sacache::test
