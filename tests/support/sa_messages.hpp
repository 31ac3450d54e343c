// SA requests and responses for tests. They are built on rdma-core's structs alone, so that they judge lib/mad
// instead of sharing its mistakes. Arguments are in host byte order, struct fields in the wire's.
#pragma once

#include "support/hex.hpp"

#include <array>
#include <cstring>
#include <infiniband/sa.h>
#include <infiniband/umad.h>
#include <infiniband/umad_sa.h>
#include <infiniband/umad_sa_mcm.h>

namespace sacache::test {

using RawGid = std::array<uint8_t, 16>;

RawGid make_gid(uint64_t prefix, uint64_t guid);
// In IPv6 form.
std::string gid_text(const RawGid& gid);
// The nth of a series of MGIDs that no kernel user has a claim on.
RawGid test_mgid(unsigned n);

// A PathRecord's component mask.
namespace path_mask {
inline constexpr uint64_t service_id = 3, dgid = 1 << 2, sgid = 1 << 3, dlid = 1 << 4, slid = 1 << 5,
                          raw_traffic = 1 << 6, flow_label = 1 << 8, hop_limit = 1 << 9, traffic_class = 1 << 10,
                          reversible = 1 << 11, path_count = 1 << 12, pkey = 1 << 13, qos_class = 1 << 14, sl = 1 << 15,
                          mtu_selector = 1 << 16, mtu = 1 << 17, rate_selector = 1 << 18, rate = 1 << 19,
                          lifetime_selector = 1 << 20, lifetime = 1 << 21, preference = 1 << 22;
}

struct Request {
    umad_sa_packet mad{};
    size_t length = sizeof(umad_sa_packet);
    uint16_t destination_lid = 0; // 0 for the SM.
    int pkey_index = 0;
    int timeout_ms = 30'000;
    int retries = 0;
    RawGid grh_destination{}; // Zero for no GRH.

    ibv_path_record& path() { return *reinterpret_cast<ibv_path_record*>(mad.data); }
    umad_sa_mcmember_record& member() { return *reinterpret_cast<umad_sa_mcmember_record*>(mad.data); }
    Request& add_components(uint64_t mask);
    uint32_t tid() const { return static_cast<uint32_t>(be64toh(mad.mad_hdr.tid)); }
    // The same request as a new transaction.
    Request again() const;
    // The buffer for umad_send.
    Bytes umad(uint16_t sm_lid) const;
};

// Each has a TID of its own.
Request sa_request(uint8_t method, uint16_t attribute, uint64_t components = 0);
Request path_by_gid(const RawGid& source, const RawGid& destination, uint8_t method = UMAD_METHOD_GET);
Request path_by_lid(uint16_t source, uint16_t destination, uint8_t method = UMAD_METHOD_GET);
// Has all that is needed to create the group.
Request join_request(const RawGid& mgid, const RawGid& port, uint8_t join_state = 1);
Request leave_request(const RawGid& mgid, const RawGid& port, uint8_t join_state = 1);
Request group_query(const RawGid& mgid, uint8_t method = UMAD_METHOD_GET);
// With the key by which OpenSM knows a trusted caller.
Request with_sa_key(Request request, uint64_t key = 1);

struct Response {
    int result = 0; // Of umad_recv: the agent id, or a negative errno.
    int length = 0; // Of the MAD.
    Bytes buffer;   // The umad header, then the MAD.

    const ib_user_mad& header() const;
    // Zero beyond the length.
    umad_sa_packet mad() const;
    uint32_t tid() const { return static_cast<uint32_t>(be64toh(mad().mad_hdr.tid)); }
    uint16_t status() const { return be16toh(mad().mad_hdr.status); }
    // It arrived, and the SA reports success.
    bool ok() const { return result >= 0 && header().status == 0 && status() == 0; }
    bool has_record() const { return ok() && length > static_cast<int>(offsetof(umad_sa_packet, data)); }
    ibv_path_record path() const { return first_record<ibv_path_record>(); }
    umad_sa_mcmember_record member() const { return first_record<umad_sa_mcmember_record>(); }

    // Everything but the TID and the bytes that ibsim garbles, as text: equal for equal answers.
    std::string content() const;

private:
    template <typename Record>
    Record first_record() const
    {
        Record record;
        std::memcpy(&record, mad().data, sizeof record);
        return record;
    }
};

} // namespace sacache::test
