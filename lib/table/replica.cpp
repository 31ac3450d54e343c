#include "table/replica.hpp"

namespace sacache {
namespace {

bool frames_one_path(const Framing& framing)
{
    return framing.records_size == sizeof(RecordWords) && framing.length >= sa_header_size + sizeof(RecordWords) &&
           framing.length <= mad_size;
}

} // namespace

bool Replica::open(Bytes file, std::uint64_t id)
{
    entries_ = nullptr;
    if (file.size() < sizeof header_)
        return false;
    header_ = load<ReplicaHeader>(file.data());
    if (header_.magic != ReplicaHeader::replica_magic || header_.id != id ||
        header_.checksum != header_.expected_checksum() || header_.file_size() != file.size() ||
        !frames_one_path(header_.get_framing) || !frames_one_path(header_.table_framing))
        return false;
    entries_ = reinterpret_cast<const ReplicaEntry*>(&file[sizeof header_]);
    lid_index_ = reinterpret_cast<const std::uint32_t*>(&file[header_.lid_index_offset()]);
    return true;
}

} // namespace sacache
