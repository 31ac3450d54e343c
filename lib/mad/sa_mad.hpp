// Views of the MADs of the Subnet Administration class.
#pragma once

#include "mad/types.hpp"

#include <infiniband/umad_sa.h>

namespace sacache {

using SaPacket = umad_sa_packet;

inline constexpr std::size_t mad_size = sizeof(SaPacket);
inline constexpr std::size_t mad_header_size = sizeof(umad_hdr);
inline constexpr std::size_t sa_header_size = offsetof(SaPacket, data);

// The status field of a response that carries one of the UMAD_SA_STATUS codes.
constexpr std::uint16_t sa_status(unsigned code)
{
    return code << 8;
}

// Any MAD of at least mad_header_size bytes, at any alignment. The SA's fields need sa_header_size bytes.
class MadView {
public:
    explicit MadView(Bytes bytes) : bytes_(bytes) {}
    explicit MadView(const SaPacket& packet) : bytes_(bytes_of(packet)) {}

    Bytes bytes() const { return bytes_; }
    std::uint8_t management_class() const { return bytes_[offsetof(umad_hdr, mgmt_class)]; }
    std::uint8_t method() const { return bytes_[offsetof(umad_hdr, method)]; }
    bool is_response() const { return method() & UMAD_METHOD_RESP_MASK; }
    std::uint16_t status() const { return be16toh(field<__be16>(offsetof(umad_hdr, status))); }
    bool is_busy() const { return status() & UMAD_STATUS_BUSY; }
    std::uint16_t attribute() const { return be16toh(field<__be16>(offsetof(umad_hdr, attr_id))); }

    // The sender chooses the lower half of a TID; the kernel overwrites the upper half.
    std::uint32_t tid() const { return be64toh(field<__be64>(offsetof(umad_hdr, tid))); }
    std::uint32_t kernel_tid() const { return be64toh(field<__be64>(offsetof(umad_hdr, tid))) >> 32; }

    std::uint64_t component_mask() const { return be64toh(field<__be64>(offsetof(SaPacket, comp_mask))); }
    std::size_t record_size() const { return be16toh(field<__be16>(offsetof(SaPacket, attr_offset))) * 8UL; }
    Bytes data() const { return bytes_.subspan(sa_header_size); }

    // The whole records of a successful response. Only a table has more than one.
    std::size_t record_count() const
    {
        if (bytes_.size() < sa_header_size || status() != 0 || record_size() == 0)
            return 0;
        const std::size_t fitting = data().size() / record_size();
        return method() == UMAD_SA_METHOD_GET_TABLE_RESP || fitting == 0 ? fitting : 1;
    }

    // Bytes that the MAD lacks read as zero.
    template <class Record>
    Record record(std::size_t index = 0) const
    {
        Record record{};
        if (const std::size_t at = sa_header_size + (index ? index * record_size() : 0); at < bytes_.size())
            std::memcpy(&record, &bytes_[at], bytes_.size() - at < sizeof record ? bytes_.size() - at : sizeof record);
        return record;
    }

    // A whole SA request of the version we know, with no status, no SM_Key and no part in an RMPP transfer.
    bool is_plain_sa_request() const
    {
        if (bytes_.size() != mad_size)
            return false;
        constexpr std::size_t rmpp = offsetof(SaPacket, rmpp_hdr);
        return bytes_[offsetof(umad_hdr, base_version)] == UMAD_BASE_VERSION &&
               management_class() == UMAD_CLASS_SUBN_ADM &&
               bytes_[offsetof(umad_hdr, class_version)] == UMAD_SA_CLASS_VERSION && !is_response() &&
               (status() | (be32toh(field<__be32>(rmpp)) & 0xff'ffff) |
                field<__be64>(rmpp + offsetof(umad_rmpp_hdr, seg_num)) | field<__be64>(offsetof(SaPacket, sm_key))) ==
                   0;
    }
    std::uint8_t rmpp_version() const { return bytes_[offsetof(SaPacket, rmpp_hdr.rmpp_version)]; }

private:
    template <class T>
    T field(std::size_t offset) const
    {
        return load<T>(bytes_.data() + offset);
    }

    Bytes bytes_;
};

inline void set_tid(void* mad, std::uint32_t kernel_tid, std::uint32_t tid)
{
    store(static_cast<std::uint8_t*>(mad) + offsetof(umad_hdr, tid), htobe64(std::uint64_t{kernel_tid} << 32 | tid));
}

constexpr std::uint8_t response_method(std::uint8_t method)
{
    return (method == UMAD_METHOD_SET ? std::uint8_t{UMAD_METHOD_GET} : method) | UMAD_METHOD_RESP_MASK;
}

// A request with a zero TID. `record` holds at most UMAD_LEN_SA_DATA bytes.
SaPacket make_sa_request(std::uint8_t method, std::uint16_t attribute, std::uint64_t component_mask, Bytes record);

// The SA's way to refuse: the request comes back whole, with a status.
SaPacket make_sa_refusal(const SaPacket& request, std::uint16_t status);

// The header of the response to a request that was sent to `sm`, as the kernel hands it over with a MAD of `length`
// bytes. The SA answers by the route that it was asked on.
[[gnu::always_inline]] inline void write_response_header(ib_user_mad_t& header, std::uint32_t agent,
                                                         const ib_mad_addr_t& sm, std::size_t length)
{
    zero_fixed<sizeof header>(&header);
    header.agent_id = agent;
    header.length = sizeof header + length;
    header.addr.qpn = sm.qpn;
    header.addr.lid = sm.lid;
    header.addr.sl = sm.sl;
    header.addr.path_bits = sm.path_bits;
    header.addr.pkey_index = sm.pkey_index;
    if (sm.grh_present) [[unlikely]] {
        header.addr.grh_present = 1;
        header.addr.hop_limit = 0xff;
        std::memcpy(header.addr.gid, sm.gid, sizeof sm.gid);
    }
}

} // namespace sacache
