// The other end of programs/sa_channel.c.
#pragma once

#include "support/fake/packet.hpp"
#include "support/fake/sockets.hpp"
#include "support/fake/subnet.hpp"
#include "support/ibsim/fabric.hpp"

namespace sacache::test {

// The partitions of subnet.hpp.
inline std::string rig_partitions(int hosts)
{
    std::string partitions = "Default=0x7fff, ipoib : ALL=full;\n";
    for (int host = 0; host < std::min(hosts, small_partition_hosts); ++host)
        partitions += "Small=" + std::to_string(small_partition & 0x7fff) + " : " +
                      std::to_string(FatTree::port_guid(host)) + "=full;\n";
    return partitions;
}

// For a Fabric whose OpenSM listens at channel_path().
inline FabricOptions with_channel(FabricOptions options)
{
    options.sm_preload += " " + build_path("tests/support/fake/libsa-channel.so");
    return options;
}

inline FabricOptions with_channel(int hosts)
{
    return with_channel({.hosts = hosts, .partitions = rig_partitions(hosts)});
}

inline std::string channel_path(const Fabric& fabric)
{
    return fabric.directory() + "/sa-channel";
}

inline int connect_to_channel(const Fabric& fabric)
{
    return or_throw(try_to_connect(channel_path(fabric)), "connect to OpenSM");
}

inline Bytes channel_message(const umad_sa_packet& mad, uint16_t source_lid)
{
    Bytes umad(sizeof(ib_user_mad));
    umad_set_addr(umad.data(), source_lid, 1, 0, 0);
    append(umad, bytes_of(mad));
    return umad;
}

// As host 0.
inline void write_to_channel(int channel, const umad_sa_packet& mad)
{
    const Bytes umad = channel_message(mad, rig_host(0).lid);
    or_throw(write(channel, umad.data(), umad.size()), "write to the SA's channel");
}

inline Bytes read_from_channel(int channel)
{
    const auto read_exactly = [&](size_t size) {
        Bytes bytes(size);
        for (size_t done = 0; done < size;) {
            const ssize_t count = read(channel, bytes.data() + done, size - done);
            if (count <= 0)
                throw std::runtime_error("OpenSM closed its channel");
            done += count;
        }
        return bytes;
    };
    const auto header = read_exactly(sizeof(ib_user_mad));
    return read_exactly(read_at<uint32_t>(header, offsetof(ib_user_mad, length)) - header.size());
}

} // namespace sacache::test
