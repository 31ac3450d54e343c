// A port, and queries and answers for it, for the tests of the decisions and of the table.
#pragma once

#include "mad/framing.hpp"
#include "mad/path_class.hpp"

#include <random>
#include <vector>

namespace sacache::test {

inline Gid gid_of_host(unsigned host)
{
    return Gid::of(link_local_prefix, Guid{0x0002'c903'0000'0000U + host});
}

// It is host 0. Host n has the LIDs from (n + 1) << lmc.
inline PortState sample_port(std::uint8_t lmc = 0)
{
    return {.guid = gid_of_host(0).guid(),
            .prefix = link_local_prefix,
            .lid = Lid(1 << lmc),
            .sm_lid = Lid{0x4000},
            .lmc = lmc,
            .active = 1,
            .pkeys = {PKey{0xffff}, PKey{0x8001}}};
}

inline QueryKey key_to_host(unsigned host, std::uint8_t method = UMAD_METHOD_GET)
{
    return key_of(PathQuery().from(gid_of_host(0)).to(gid_of_host(host)), method, sample_port().default_route());
}

// `version` shows in the traffic class, so that an old answer can be told from a new one.
inline RecordWords record_to_host(unsigned host, std::uint8_t version = 0, unsigned lmc = 0)
{
    const auto path = PathQuery()
                          .from(gid_of_host(0))
                          .from(Lid(1 << lmc))
                          .to(gid_of_host(host))
                          .to(Lid((host + 1) << lmc))
                          .traffic_class(version)
                          .pkey(PKey{0xffff})
                          .reversible();
    return load<RecordWords>(&path.record());
}

// As OpenSM and the kernel give it.
inline std::vector<std::uint8_t> response_to(const SaPacket& request, const std::vector<RecordWords>& records)
{
    const bool is_table = request.mad_hdr.method == UMAD_SA_METHOD_GET_TABLE;
    const std::size_t size = records.size() * sizeof(RecordWords);
    const std::size_t segments = std::max<std::size_t>((size + UMAD_LEN_SA_DATA - 1) / UMAD_LEN_SA_DATA, 1);
    SaPacket header = request;
    header.mad_hdr.method |= UMAD_METHOD_RESP_MASK;
    header.attr_offset = htobe16(records.empty() ? 0 : 8);
    if (is_table)
        header.rmpp_hdr = {1, 1, std::uint8_t(segments == 1 ? 7 : 3), 0, htobe32(1), htobe32(size + 20 * segments)};

    std::vector<std::uint8_t> response(is_table ? sa_header_size + size : mad_size);
    std::memcpy(response.data(), &header, sa_header_size);
    for (std::size_t i = 0; i < records.size(); ++i)
        store(&response[sa_header_size + i * sizeof(RecordWords)], records[i]);
    return response;
}

template <class T>
void fill_randomly(T& value, std::mt19937_64& random)
{
    for (std::size_t at = 0; at < sizeof value; ++at)
        reinterpret_cast<std::uint8_t*>(&value)[at] = random();
}

} // namespace sacache::test
