// The subnet of the rigs. Its hosts are numbered as Fabric numbers them, so one program runs on either.
#pragma once

#include "support/ibsim/fat_tree.hpp"
#include "support/sa_messages.hpp"

#include <algorithm>

namespace sacache::test {

inline constexpr uint64_t link_local_prefix = 0xfe80'0000'0000'0000;
inline constexpr uint16_t rig_sm_lid = 1;

// Set for the programs of a rig whose SA is the model.
inline constexpr const char* model_sa_variable = "FAKE_UMAD_MODEL_SA";

inline RawGid well_known_sa_gid()
{
    return make_gid(link_local_prefix, 0x0200'0000'0000'0002);
}

// Besides the default partition there is a small one, of the first hosts.
inline constexpr uint16_t small_partition = 0x8300;
inline constexpr int small_partition_hosts = 300;

// A GUID or GID as sysfs writes it.
inline std::string sysfs_form(std::span<const uint8_t> identifier)
{
    std::string text;
    for (size_t at = 0; at < identifier.size(); at += 2)
        text += (at ? ":" : "") + to_hex(identifier.subspan(at, 2));
    return text;
}

// An end port, and what a path to it looks like.
struct Destination {
    uint64_t guid = 0;
    uint16_t lid = 0;
    uint8_t sl = 0;
    uint8_t mtu = 4;
    uint8_t rate = 3;
    uint8_t lifetime = 18;
    bool up = true;

    RawGid gid() const { return make_gid(link_local_prefix, guid); }
    bool in_small_partition() const
    {
        return guid >= FatTree::port_guid(0) && guid < FatTree::port_guid(small_partition_hosts);
    }
};

// On the fake fabric every field varies, so that one host's answer never passes for another's.
inline Destination rig_host(int index)
{
    return {FatTree::port_guid(index),           static_cast<uint16_t>(index + 2),
            static_cast<uint8_t>(index % 7),     static_cast<uint8_t>(3 + index % 3),
            static_cast<uint8_t>(3 + index % 5), static_cast<uint8_t>(8 + index % 11)};
}

// Unless one is asked for, OpenSM chooses the lowest P_Key that both have.
inline ibv_path_record path_between(const Destination& from, const Destination& to, uint16_t pkey = 0)
{
    if (!pkey)
        pkey = from.in_small_partition() && to.in_small_partition() ? small_partition : 0xffff;
    constexpr uint8_t exactly = UMAD_SA_SELECTOR_EXACTLY;
    return {.dgid = {.global = {htobe64(link_local_prefix), htobe64(to.guid)}},
            .sgid = {.global = {htobe64(link_local_prefix), htobe64(from.guid)}},
            .dlid = htobe16(to.lid),
            .slid = htobe16(from.lid),
            .reversible_numpath = 0x80,
            .pkey = htobe16(pkey),
            .qosclass_sl = htobe16(to.sl),
            .mtu = umad_sa_set_rate_mtu_or_life(exactly, to.mtu),
            .rate = umad_sa_set_rate_mtu_or_life(exactly, to.rate),
            .packetlifetime = umad_sa_set_rate_mtu_or_life(exactly, from.guid == to.guid ? 0 : to.lifetime)};
}

} // namespace sacache::test
