#include "table/replica.hpp"

namespace sacache {

bool Replica::open(Bytes file, std::uint64_t id)
{
    cells_ = {};
    if (file.size() < sizeof header_)
        return false;
    header_ = load<ReplicaHeader>(file.data());
    if (header_.magic != ReplicaHeader::replica_magic || header_.id != id ||
        header_.checksum != header_.expected_checksum() || header_.file_size() != file.size() ||
        header_.placement.groups == 0 || header_.placement.cells == 0 || !is_plausible_time(header_.start) ||
        !frames_one_path(header_.get_framing) || !frames_one_path(header_.table_framing))
        return false;
    cells_ = {.pilots = array_at<PerfectHash::Pilot>(file, header_.pilots_offset()),
              .cells = array_at<PathCell>(file, header_.cells_offset()),
              .tuples = array_at<PathTuple>(file, header_.tuples_offset()),
              .placement = header_.placement,
              .tuple_count = header_.tuple_count,
              .seed = header_.seed,
              .start = header_.start};
    checks_ = array_at<ReplicaHeader::Check>(file, header_.checks_offset());
    lid_index_ = array_at<ReplicaHeader::LidEntry>(file, header_.lid_index_offset());
    return true;
}

} // namespace sacache
