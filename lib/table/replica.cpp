#include "table/replica.hpp"

namespace sacache {
namespace {

bool frames_one_path(const Framing& framing)
{
    return framing.records_size == sizeof(RecordWords) && framing.length >= sa_header_size + sizeof(RecordWords) &&
           framing.length <= mad_size;
}

} // namespace

bool Replica::open(Mapping file, std::uint64_t id)
{
    close();
    if (file.size() < sizeof header_)
        return false;
    header_ = *file.at<ReplicaHeader>();
    if (header_.magic != ReplicaHeader::replica_magic || header_.id != id ||
        header_.checksum != header_.expected_checksum() || header_.file_size() != file.size() ||
        !frames_one_path(header_.get_framing) || !frames_one_path(header_.table_framing))
        return false;
    file_ = std::move(file);
    entries_ = file_.at<ReplicaEntry>(sizeof header_);
    lid_index_ = file_.at<std::uint32_t>(header_.lid_index_offset());
    return true;
}

void Replica::close()
{
    entries_ = nullptr;
    file_ = Mapping();
}

void Replica::drop_entry(std::size_t number)
{
    ReplicaEntry& entry = entries_[number];
    auto tail = std::bit_cast<ReplicaEntry::Tail>(entry.tail);
    tail.checksum = ~entry.checksum(header_.id);
    store_relaxed(entry.tail, std::bit_cast<std::uint64_t>(tail));
}

} // namespace sacache
