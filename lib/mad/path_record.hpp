#pragma once

#include "mad/sa_mad.hpp"

#include <infiniband/sa.h>

namespace sacache {

// The bits of a PathRecord's component mask, which rdma-core's headers lack.
namespace path_mask {
inline constexpr std::uint64_t service_id = 3 << 0;
inline constexpr std::uint64_t dgid = 1 << 2;
inline constexpr std::uint64_t sgid = 1 << 3;
inline constexpr std::uint64_t dlid = 1 << 4;
inline constexpr std::uint64_t slid = 1 << 5;
inline constexpr std::uint64_t raw_traffic = 1 << 6;
inline constexpr std::uint64_t flow_label = 1 << 8;
inline constexpr std::uint64_t hop_limit = 1 << 9;
inline constexpr std::uint64_t traffic_class = 1 << 10;
inline constexpr std::uint64_t reversible = 1 << 11;
inline constexpr std::uint64_t path_count = 1 << 12;
inline constexpr std::uint64_t pkey = 1 << 13;
inline constexpr std::uint64_t qos_class = 1 << 14;
inline constexpr std::uint64_t sl = 1 << 15;
inline constexpr std::uint64_t mtu_selector = 1 << 16;
inline constexpr std::uint64_t mtu = 1 << 17;
inline constexpr std::uint64_t rate_selector = 1 << 18;
inline constexpr std::uint64_t rate = 1 << 19;
inline constexpr std::uint64_t lifetime_selector = 1 << 20;
inline constexpr std::uint64_t lifetime = 1 << 21;
inline constexpr std::uint64_t preference = 1 << 22;

inline constexpr std::uint64_t source = sgid | slid;
inline constexpr std::uint64_t destination = dgid | dlid;
} // namespace path_mask

// The 64 bytes of a record in wire order, as words that are quick to mask, hash and compare.
using RecordWords = std::array<std::uint64_t, 8>;

// Reads the fields of a PathRecord in place.
class PathView {
public:
    explicit PathView(const RecordWords& words) : start_(words.data()) {}
    explicit PathView(const ibv_path_record& record) : start_(&record) {}

    std::uint64_t service_id() const { return be64toh(field<__be64>(offsetof(ibv_path_record, service_id))); }
    Gid dgid() const { return field<Gid>(offsetof(ibv_path_record, dgid)); }
    Gid sgid() const { return field<Gid>(offsetof(ibv_path_record, sgid)); }
    Lid dlid() const { return Lid{half(offsetof(ibv_path_record, dlid))}; }
    Lid slid() const { return Lid{half(offsetof(ibv_path_record, slid))}; }
    std::uint8_t traffic_class() const { return byte(offsetof(ibv_path_record, tclass)); }
    bool reversible() const { return byte(offsetof(ibv_path_record, reversible_numpath)) & IBV_PATH_RECORD_REVERSIBLE; }
    unsigned path_count() const { return byte(offsetof(ibv_path_record, reversible_numpath)) & 0x7f; }
    PKey pkey() const { return PKey{half(offsetof(ibv_path_record, pkey))}; }
    std::uint16_t qos_class() const { return half(offsetof(ibv_path_record, qosclass_sl)) >> 4; }
    std::uint8_t sl() const { return half(offsetof(ibv_path_record, qosclass_sl)) & 15; }
    // These three are the wire's codes, without their selectors.
    std::uint8_t mtu() const { return umad_sa_get_rate_mtu_or_life(byte(offsetof(ibv_path_record, mtu))); }
    std::uint8_t rate() const { return umad_sa_get_rate_mtu_or_life(byte(offsetof(ibv_path_record, rate))); }
    std::uint8_t lifetime() const
    {
        return umad_sa_get_rate_mtu_or_life(byte(offsetof(ibv_path_record, packetlifetime)));
    }
    std::uint8_t preference() const { return byte(offsetof(ibv_path_record, preference)); }

private:
    template <class T>
    T field(std::size_t offset) const
    {
        return load<T>(static_cast<const std::uint8_t*>(start_) + offset);
    }
    std::uint8_t byte(std::size_t offset) const { return field<std::uint8_t>(offset); }
    std::uint16_t half(std::size_t offset) const { return be16toh(field<__be16>(offset)); }

    const void* start_;
};

// Builds a PathRecord query: each call sets a field and its bit of the mask.
class PathQuery {
public:
    PathQuery() = default;
    PathQuery(std::uint64_t mask, const ibv_path_record& record) : mask_(mask), record_(record) {}

    PathQuery& from(const Gid& gid) { return set(path_mask::sgid, record_.sgid, gid); }
    PathQuery& from(Lid lid) { return set(path_mask::slid, record_.slid, htobe16(raw(lid))); }
    PathQuery& to(const Gid& gid) { return set(path_mask::dgid, record_.dgid, gid); }
    PathQuery& to(Lid lid) { return set(path_mask::dlid, record_.dlid, htobe16(raw(lid))); }
    PathQuery& pkey(PKey pkey) { return set(path_mask::pkey, record_.pkey, htobe16(raw(pkey))); }
    PathQuery& service_id(std::uint64_t id) { return set(path_mask::service_id, record_.service_id, htobe64(id)); }
    PathQuery& traffic_class(std::uint8_t value) { return set(path_mask::traffic_class, record_.tclass, value); }
    PathQuery& qos_class(std::uint16_t value)
    {
        return set(path_mask::qos_class, record_.qosclass_sl, htobe16(value << 4 | PathView(record_).sl()));
    }
    PathQuery& reversible()
    {
        const std::uint8_t value = record_.reversible_numpath | IBV_PATH_RECORD_REVERSIBLE;
        return set(path_mask::reversible, record_.reversible_numpath, value);
    }
    PathQuery& path_count(unsigned count)
    {
        const std::uint8_t value = (record_.reversible_numpath & IBV_PATH_RECORD_REVERSIBLE) | (count & 0x7f);
        return set(path_mask::path_count, record_.reversible_numpath, value);
    }

    std::uint64_t mask() const { return mask_; }
    const ibv_path_record& record() const { return record_; }
    SaPacket request(std::uint8_t method) const
    {
        return make_sa_request(method, UMAD_SA_ATTR_PATH_REC, mask_, bytes_of(record_));
    }

private:
    template <class Field, class Value>
    PathQuery& set(std::uint64_t bit, Field& field, const Value& value)
    {
        static_assert(sizeof field == sizeof value);
        mask_ |= bit;
        store(&field, value);
        return *this;
    }

    std::uint64_t mask_ = 0;
    ibv_path_record record_{};
};

} // namespace sacache
