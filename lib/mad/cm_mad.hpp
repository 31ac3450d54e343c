// The fields of Communication Management MADs by which a message finds its process. rdma-core has no structs for them.
#pragma once

#include "mad/sa_mad.hpp"

#include <algorithm>
#include <infiniband/umad_cm.h>
#include <optional>

namespace sacache {

enum class CommId : std::uint32_t {};

inline constexpr std::uint8_t cm_class_version = 2;

// What a listen looks at: the Service ID in the wire's order, then as much private data as a REQ has.
struct CmSubject {
    static constexpr std::size_t private_size = 92;

    std::array<std::uint8_t, sizeof(__be64) + private_size> bytes{};

    static CmSubject of(std::uint64_t service_id, const std::uint8_t* private_data)
    {
        CmSubject subject;
        store(subject.bytes.data(), htobe64(service_id));
        std::memcpy(subject.bytes.data() + sizeof service_id, private_data, private_size);
        return subject;
    }
    std::uint64_t service_id() const { return be64toh(load<__be64>(bytes.data())); }
    Bytes private_data() const { return Bytes(bytes).last(private_size); }
};

class CmMad {
public:
    enum class Reason : std::uint16_t { no_resources = 3, invalid_comm_id = 6, invalid_service_id = 8 };

    // Empty unless it is a CM message of the version that we know. Bytes that it lacks read as zero.
    static std::optional<CmMad> from(Bytes bytes)
    {
        if (bytes.size() < mad_header_size || bytes.size() > mad_size)
            return {};
        CmMad mad;
        std::memcpy(&mad.packet_, bytes.data(), bytes.size());
        const umad_hdr& header = mad.packet_.mad_hdr;
        if (header.base_version != UMAD_BASE_VERSION || header.mgmt_class != UMAD_CLASS_CM ||
            header.class_version != cm_class_version || header.method != UMAD_METHOD_SEND ||
            mad.attribute() < UMAD_CM_ATTR_REQ || mad.attribute() > UMAD_CM_ATTR_SPR)
            return {};
        return mad;
    }

    Bytes bytes() const { return bytes_of(packet_); }
    std::uint16_t attribute() const { return be16toh(packet_.mad_hdr.attr_id); }
    bool is_request() const { return attribute() == UMAD_CM_ATTR_REQ || attribute() == UMAD_CM_ATTR_SIDR_REQ; }
    bool is_sidr() const { return attribute() == UMAD_CM_ATTR_SIDR_REQ || attribute() == UMAD_CM_ATTR_SIDR_REP; }

    // The IDs that its sender and its receiver gave the connection. Zero where the message has none.
    CommId sender_id() const { return attribute() == UMAD_CM_ATTR_SIDR_REP ? CommId{} : id_at(0); }
    CommId receiver_id() const { return is_request() ? CommId{} : id_at(receiver_offset()); }
    void set_sender_id(CommId id) { store(packet_.data, htobe32(raw(id))); }
    void set_receiver_id(CommId id) { store(packet_.data + receiver_offset(), htobe32(raw(id))); }

    // The rest is for requests.
    CmSubject subject() const
    {
        return CmSubject::of(be64toh(load<__be64>(packet_.data + service_id_offset)),
                             packet_.data + (is_sidr() ? 16 : 140));
    }
    // The same in a retransmission.
    Bytes body() const { return packet_.data; }

    // A REJ of this REQ or REP, or for a SIDR_REQ the SIDR_REP that says the same.
    CmMad refusal(Reason reason) const
    {
        constexpr std::uint8_t sidr_unsupported = 1;
        constexpr std::uint8_t sidr_no_qp = 3;
        constexpr std::uint8_t rejects_rep = 1 << 6;
        CmMad reply = answer(is_sidr() ? UMAD_CM_ATTR_SIDR_REP : UMAD_CM_ATTR_REJ);
        if (is_sidr()) {
            reply.packet_.data[4] = reason == Reason::no_resources ? sidr_no_qp : sidr_unsupported;
            std::memcpy(reply.packet_.data + 12, packet_.data + service_id_offset, sizeof(__be64));
        } else {
            reply.packet_.data[8] = is_request() ? 0 : rejects_rep;
            store(reply.packet_.data + 10, htobe16(raw(reason)));
        }
        return reply;
    }

    // A message of the same transaction and connection, in the other direction, and otherwise zero.
    CmMad answer(std::uint16_t attribute) const
    {
        CmMad reply;
        reply.packet_.mad_hdr = {UMAD_BASE_VERSION, UMAD_CLASS_CM, cm_class_version, UMAD_METHOD_SEND};
        reply.packet_.mad_hdr.tid = packet_.mad_hdr.tid;
        reply.packet_.mad_hdr.attr_id = htobe16(attribute);
        reply.set_sender_id(receiver_id());
        reply.set_receiver_id(sender_id());
        return reply;
    }

private:
    static constexpr std::size_t service_id_offset = 8;

    CommId id_at(std::size_t offset) const { return CommId{be32toh(load<__be32>(packet_.data + offset))}; }
    std::size_t receiver_offset() const { return attribute() == UMAD_CM_ATTR_SIDR_REP ? 0 : 4; }

    umad_packet packet_{};
};

} // namespace sacache
