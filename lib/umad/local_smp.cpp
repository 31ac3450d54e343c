#include "umad/local_smp.hpp"

#include "umad/real_umad.hpp"

#include <infiniband/verbs.h>

namespace sacache {
namespace {

constexpr std::uint16_t permissive_lid = 0xffff;

// The start of PortInfo, for which rdma-core has no struct.
struct PortInfo {
    __be64 m_key;
    __be64 gid_prefix;
    __be16 lid;
    __be16 sm_lid;
    std::uint8_t unused[12];
    std::uint8_t speed_and_state;
    std::uint8_t physical_state;
    std::uint8_t protection_and_lmc;
    std::uint8_t speeds;
    std::uint8_t mtu_and_sm_sl;
};

} // namespace

umad_smp make_local_smp(std::uint16_t attribute, std::uint32_t modifier)
{
    return {.base_version = UMAD_BASE_VERSION,
            .mgmt_class = UMAD_CLASS_SUBN_DIRECTED_ROUTE,
            .class_version = 1,
            .method = UMAD_METHOD_GET,
            .attr_id = htobe16(attribute),
            .attr_mod = htobe32(modifier),
            .dr_slid = permissive_lid,
            .dr_dlid = permissive_lid};
}

void update_from_smp(PortState& state, MadView response)
{
    constexpr std::size_t data_offset = offsetof(umad_smp, data);
    if (response.bytes().size() < data_offset + UMAD_LEN_SMP_DATA || response.method() != UMAD_METHOD_GET_RESP ||
        (response.status() & ~UMAD_SMP_DIRECTION) != 0)
        return;
    const std::uint8_t* data = &response.bytes()[data_offset];

    if (response.attribute() == UMAD_SM_ATTR_PKEY_TABLE) {
        for (std::size_t i = 0; i < UMAD_LEN_SMP_DATA / sizeof(PKey); ++i)
            state.pkeys[i] = PKey{be16toh(load<__be16>(data + i * sizeof(PKey)))};
        return;
    }
    if (response.attribute() != UMAD_SM_ATTR_PORT_INFO)
        return;
    const auto info = load<PortInfo>(data);
    state.prefix = be64toh(info.gid_prefix);
    state.lid = Lid{be16toh(info.lid)};
    state.sm_lid = Lid{be16toh(info.sm_lid)};
    state.active = (info.speed_and_state & 15) == IBV_PORT_ACTIVE;
    state.lmc = info.protection_and_lmc & 7;
    state.sm_sl = info.mtu_and_sm_sl & 15;
}

int query_local_port(int port, int smp_agent, PortState& state)
{
    constexpr int timeout_ms = 50;
    const umad_smp queries[] = {make_local_smp(UMAD_SM_ATTR_PORT_INFO, state.number),
                                make_local_smp(UMAD_SM_ATTR_PKEY_TABLE, 0)};
    alignas(ib_user_mad_t) std::uint8_t buffer[sizeof(ib_user_mad_t) + mad_size];
    std::uint8_t* mad = buffer + sizeof(ib_user_mad_t);
    for (const umad_smp& query : queries) {
        store(buffer, ib_user_mad_t{.addr = {.lid = permissive_lid}});
        store(mad, query);
        if (const int error = real().send(port, smp_agent, buffer, mad_size, timeout_ms, 0))
            return error;
        // The responses that came too late last time are read too.
        for (int wait = timeout_ms, length = mad_size; real().poll(port, wait) == 0; wait = 0, length = mad_size)
            if (real().recv(port, buffer, &length, 0) >= 0 && load<ib_user_mad_t>(buffer).status == 0)
                update_from_smp(state, MadView({mad, static_cast<std::size_t>(length)}));
    }
    return 0;
}

} // namespace sacache
