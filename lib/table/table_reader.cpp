#include "table/table_reader.hpp"

namespace sacache {

bool TableReader::open(Bytes file)
{
    header_ = nullptr;
    if (file.size() < sizeof(TableHeader))
        return false;
    geometry_ = load<Geometry>(file.data());
    if (geometry_.magic != Geometry::table_magic || geometry_.layout != Geometry::this_layout ||
        geometry_.capacity == 0 || geometry_.capacity > max_capacity || geometry_.file_size() != file.size())
        return false;
    header_ = reinterpret_cast<const TableHeader*>(file.data());
    index_ = array_at<IndexCell>(file, geometry_.index_offset());
    slots_ = array_at<Slot>(file, geometry_.slots_offset());
    ring_ = array_at<std::uint64_t>(file, geometry_.ring_offset());
    file_ = file;
    return true;
}

bool TableReader::read_settings(Settings& settings, std::uint32_t& version) const
{
    version = settings_version();
    header_->settings.read(settings);
    if (load_relaxed(header_->settings_checksum, __ATOMIC_ACQUIRE) != hash_bytes(bytes_of(settings), geometry_.seed) ||
        !header_->settings_sequence.unchanged_since(version))
        return false;

    settings.port.device[sizeof settings.port.device - 1] = 0;
    for (Rule& rule : settings.policy.rules)
        rule.name[sizeof rule.name - 1] = rule.program[sizeof rule.program - 1] = 0;
    return settings.policy.rule_count <= Policy::max_rules && settings.replica_count <= max_replicas &&
           settings.equivalence.is_sound() && settings.port.lmc < 8 && settings.index.generation != 0 &&
           settings.index.homes <= geometry_.max_homes() && is_sound(settings.cells);
}

bool TableReader::is_sound(const CellState& state) const
{
    const PerfectHash limit = geometry_.max_placement();
    return state.placement.groups <= limit.groups && state.placement.cells <= limit.cells &&
           std::ranges::all_of(state.shapes, [](const PathShape& shape) {
               return shape.key.mask == 0 || (frames_one_path(shape.framing) && is_plausible_time(shape.start));
           });
}

CellReader TableReader::cells_of(const CellState& state, const PathShape& shape) const
{
    return {.pilots = array_at<PerfectHash::Pilot>(file_, geometry_.pilots_offset()),
            .cells = array_at<PathCell>(file_, geometry_.cells_offset()),
            .tuples = array_at<PathTuple>(file_, geometry_.tuples_offset()),
            .placement = state.placement,
            .tuple_count = geometry_.max_tuples(),
            .seed = shape.seed,
            .start = shape.start};
}

bool TableReader::read_slot(std::uint32_t number, std::uint32_t generation, QueryKey& key, Answer& answer) const
{
    const Slot& slot = slots_[number];
    const std::uint32_t version = slot.sequence.look();
    if (load_relaxed(slot.generation) != generation)
        return false;
    slot.key.read(key);
    return read_answer(slot, version, key.hash(geometry_.seed), generation, answer) && RecordType::of(key.attribute());
}

bool TableReader::read_ring(const Answer& answer, std::uint8_t* records) const
{
    const std::size_t size = answer.framing.records_size;
    if (size % 8 != 0 || answer.ring_offset() % 8 != 0 || answer.ring_offset() > geometry_.ring_size - size)
        return false;
    const auto* words = ring_ + answer.ring_offset() / 8;
    for (std::size_t i = 0; i < size / 8; ++i)
        store(records + 8 * i, load_relaxed(words[i]));
    return hash_bytes({records, size}, geometry_.seed) == answer.ring_checksum();
}

} // namespace sacache
