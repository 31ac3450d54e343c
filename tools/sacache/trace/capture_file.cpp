#include "trace/capture_file.hpp"

#include <fmt/core.h>
#include <pcap/pcap.h>
#include <system_error>

namespace sacache {
namespace {

// A MAD on the link, as chapters 7 and 9 of the InfiniBand specification lay it out. rdma-core has no such struct.
struct [[gnu::packed]] LinkPacket {
    // The local route header.
    std::uint8_t lane_and_version = 0;
    std::uint8_t sl_and_next_header = 0;
    __be16 dlid = 0;
    __be16 words = 0;
    __be16 slid = 0;
    // The base transport header, of an unreliable datagram.
    std::uint8_t opcode = 0x64;
    std::uint8_t flags = 0;
    __be16 pkey = 0;
    __be32 destination_qp = htobe32(1);
    __be32 sequence = 0;
    // The datagram header.
    __be32 qkey = htobe32(UMAD_QKEY);
    __be32 source_qp = htobe32(1);
    std::uint8_t mad[mad_size] = {};
    __be32 invariant_crc = 0;
    __be16 variant_crc = 0;
};
constexpr std::uint8_t next_is_transport_header = 2;

// Wireshark reads InfiniBand only inside Endace's records, which ibdump writes too, and not as DLT_INFINIBAND.
struct [[gnu::packed]] ErfRecord {
    // Seconds, with 32 binary places.
    __le64 time = 0;
    std::uint8_t type_is_infiniband = 21;
    std::uint8_t flag_of_varying_length = 4;
    __be16 record_length = htobe16(sizeof(ErfRecord));
    __be16 losses = 0;
    __be16 packet_length = htobe16(sizeof(LinkPacket));
    LinkPacket packet;
};

} // namespace

CaptureFile::CaptureFile(const std::string& path)
    : path_(path),
      handle_(pcap_open_dead_with_tstamp_precision(DLT_ERF, sizeof(ErfRecord), PCAP_TSTAMP_PRECISION_NANO), pcap_close),
      file_(handle_ ? pcap_dump_open(handle_.get(), path.c_str()) : nullptr, pcap_dump_close)
{
    if (!file_)
        throw std::runtime_error(fmt::format("cannot write {}", handle_ ? pcap_geterr(handle_.get()) : path));
    flush();
}

void CaptureFile::add(const TracedRequest& line)
{
    SaPacket request = line.request;
    // Only the response shows the TID that the request had on the wire.
    if (line.response_length > 0)
        request.mad_hdr.tid = line.response.mad_hdr.tid;
    add_packet(line.time, line.lid, line.sm_lid, line.route, request);
    if (line.response_length > 0)
        add_packet(std::min<Nanos>(line.time, INT64_MAX / 2) + std::max<Nanos>(line.latency, 0), line.sm_lid, line.lid,
                   line.route, line.response);
}

void CaptureFile::flush()
{
    if (pcap_dump_flush(file_.get()) != 0 || std::ferror(pcap_dump_file(file_.get())))
        throw std::system_error(errno, std::generic_category(), "cannot write " + path_);
}

void CaptureFile::add_packet(Nanos time, Lid from, Lid to, Route route, const SaPacket& mad)
{
    LinkPacket packet{.sl_and_next_header = static_cast<std::uint8_t>(route.sl << 4 | next_is_transport_header),
                      .dlid = htobe16(raw(to)),
                      .words = htobe16(offsetof(LinkPacket, variant_crc) / 4),
                      .slid = htobe16(raw(from)),
                      .pkey = htobe16(raw(route.pkey)),
                      .sequence = htobe32(sequence_++ & 0xff'ffff)};
    std::memcpy(packet.mad, &mad, mad_size);
    const auto seconds = static_cast<std::uint64_t>(time) / 1'000'000'000;
    const auto nanos = static_cast<std::uint64_t>(time) % 1'000'000'000;
    const ErfRecord record{.time = htole64(seconds << 32 | (nanos << 32) / 1'000'000'000), .packet = packet};
    // With this file's precision, the field for microseconds holds nanoseconds.
    const pcap_pkthdr header{
        {static_cast<time_t>(seconds), static_cast<suseconds_t>(nanos)}, sizeof record, sizeof record};
    pcap_dump(reinterpret_cast<u_char*>(file_.get()), &header, reinterpret_cast<const u_char*>(&record));
}

} // namespace sacache
