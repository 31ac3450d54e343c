// The snapshot's format, version 1. Numbers are unsigned and big-endian, times are milliseconds, and sizes are in
// brackets. The magic, the version and the final checksum keep their places in all versions.
// tests/integration/warm/snapshot-1.hex is an example.
//
//   File     "SACSNAP\n" (8), version (4), number of sections (4), the sections, gzip's CRC-32 of all before it (4)
//   Section  port GUID (8), length of the rest (4), wall clock (8), uptime (8), boot id (36), prefix (8), LID (2),
//            SM LID (2), LMC (1), SM SL (1), 128 P_Keys (256), number of replicas (4), the replicas,
//            number of answers (4), the answers
//   Replica  query without its ends, framing for Get, framing for GetTable, whether it answers by SLID (1),
//            number of paths (4), the paths
//   Answer   query, framing, path
//   Query    P_Key that it travels on (2), SL (1), path bits (1), method (1), component mask (8), PathRecord (64)
//   Framing  the response's RMPP header (12), SL (1), path bits (1), length (4)
//   Path     PathRecord (64), age (8), whether it answers by DLID (1)
#include "agent/snapshot/format.hpp"

#include <boost/crc.hpp>
#include <fmt/core.h>

namespace sacache {
namespace {

constexpr std::string_view snapshot_magic = "SACSNAP\n";
constexpr std::uint32_t snapshot_version = 1;

std::uint32_t crc_of(std::string_view bytes)
{
    boost::crc_32_type crc;
    crc.process_bytes(bytes.data(), bytes.size());
    return crc.checksum();
}

template <class Coder>
void code_query(Coder& coder, QueryKey& key)
{
    Route route = key.route();
    std::uint8_t method = key.method();
    std::uint64_t mask = key.mask;
    RecordWords record = key.fields;
    coder.number(route.pkey);
    coder.number(route.sl);
    coder.number(route.path_bits);
    coder.number(method);
    coder.number(mask);
    coder.verbatim(record);
    if ((method != UMAD_METHOD_GET && method != UMAD_SA_METHOD_GET_TABLE) || route.sl > 15 ||
        !KeyMaker().make(mask, QueryKey::pack(route, UMAD_SA_ATTR_PATH_REC, method), record.data(), key))
        throw BadSnapshot("has an invalid query");
}

template <class Coder>
void code_framing(Coder& coder, Framing& framing)
{
    coder.verbatim(framing.rmpp);
    coder.number(framing.sl);
    coder.number(framing.path_bits);
    coder.number(framing.length);
    framing.records_size = sizeof(RecordWords);
    framing.attr_offset = htobe16(sizeof(RecordWords) / 8);
    if (framing.length < sa_header_size + sizeof(RecordWords) || framing.length > mad_size)
        throw BadSnapshot("has a response of an invalid length");
}

template <class Coder>
void code_path(Coder& coder, ReplicaPath& path)
{
    coder.verbatim(path.record);
    coder.age(path.asked_at);
    coder.number(path.answers_dlid);
}

template <class Coder>
void code_replica(Coder& coder, ReplicaContents& replica)
{
    QueryKey key = key_of(replica.path_class.query(), UMAD_METHOD_GET, replica.path_class.route());
    code_query(coder, key);
    replica.path_class = PathClass::of(key);
    code_framing(coder, replica.get_framing);
    code_framing(coder, replica.table_framing);
    coder.number(replica.answers_slid);
    coder.list(replica.paths, code_path<Coder>);
}

template <class Coder>
void code_answer(Coder& coder, SavedAnswer& answer)
{
    code_query(coder, answer.key);
    code_framing(coder, answer.framing);
    code_path(coder, answer.path);
}

template <class Coder, class Snapshot>
void code_section(Coder& coder, Snapshot& snapshot)
{
    coder.time(snapshot.saved_at.wall);
    coder.time(snapshot.saved_at.uptime);
    coder.verbatim(snapshot.saved_at.boot_id);
    coder.number(snapshot.port.prefix);
    coder.number(snapshot.port.lid);
    coder.number(snapshot.port.sm_lid);
    coder.number(snapshot.port.lmc);
    coder.number(snapshot.port.sm_sl);
    static_assert(PortState::max_pkeys == 128, "another number needs another version");
    for (auto& pkey : snapshot.port.pkeys)
        coder.number(pkey);
    coder.list(snapshot.replicas, code_replica<Coder>);
    coder.list(snapshot.answers, code_answer<Coder>);
}

} // namespace

std::string encode_section(const PortSnapshot& snapshot)
{
    Encoder encoder;
    code_section(encoder, snapshot);
    return std::move(encoder.bytes);
}

PortSnapshot decode_section(Guid port, std::string_view section)
{
    constexpr unsigned highest_lmc = 7;
    PortSnapshot snapshot{.port = {.guid = port}};
    Decoder decoder(section);
    code_section(decoder, snapshot);
    decoder.expect_end();
    if (snapshot.port.lmc > highest_lmc)
        throw BadSnapshot("has an invalid LMC");
    return snapshot;
}

std::string encode_snapshot(const SnapshotSections& sections)
{
    Encoder encoder{std::string(snapshot_magic)};
    encoder.number(snapshot_version);
    encoder.number(static_cast<std::uint32_t>(sections.size()));
    for (const auto& [port, section] : sections) {
        encoder.number(port);
        encoder.number(static_cast<std::uint32_t>(section.size()));
        encoder.bytes += section;
    }
    encoder.number(crc_of(encoder.bytes));
    return std::move(encoder.bytes);
}

SnapshotSections decode_snapshot(std::string_view file)
{
    if (!file.starts_with(snapshot_magic))
        throw BadSnapshot("does not begin like a snapshot");
    const std::string_view covered = file.substr(0, file.size() - sizeof(std::uint32_t));
    if (Decoder(file.substr(covered.size())).next<std::uint32_t>() != crc_of(covered))
        throw BadSnapshot("does not match its checksum");

    Decoder decoder(covered);
    decoder.take(snapshot_magic.size());
    if (const auto version = decoder.next<std::uint32_t>(); version != snapshot_version)
        throw BadSnapshot(
            fmt::format("is of version {}, and this release reads version {}", version, snapshot_version));
    SnapshotSections sections;
    for (auto left = decoder.next<std::uint32_t>(); left > 0; --left) {
        const auto port = decoder.next<Guid>();
        sections[port] = decoder.take(decoder.next<std::uint32_t>());
    }
    decoder.expect_end();
    return sections;
}

} // namespace sacache
