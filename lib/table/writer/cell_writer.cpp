#include "table/writer/cell_writer.hpp"

#include "base/random.hpp"

#include <boost/container/small_vector.hpp>
#include <utility>

namespace sacache {
namespace {

// The cells in use grow in small steps, so that they stay dense and fit the processor's cache.
constexpr std::uint32_t min_growth = 4'096;

bool fits_shape(const Answer& answer, const PathShape& shape)
{
    const Millis time = answer.asked_at - shape.start;
    return time >= 0 && time <= CellValue::max_time && common_words(answer.record) == shape.common &&
           std::ranges::equal(bytes_of(answer.framing), bytes_of(shape.framing));
}

} // namespace

CellWriter::CellWriter(const MappedFile& file, const Geometry& geometry, CellState& state)
    : geometry_(geometry), state_(state), cells_(file.at<PathCell>(geometry.cells_offset())),
      tuples_(file.at<PathTuple>(geometry.tuples_offset())),
      shared_pilots_(file.at<PerfectHash::Pilot>(geometry.pilots_offset()))
{
    clear();
}

bool CellWriter::put(const QueryKey& key, const Answer& answer)
{
    const auto tuple = PathTuple::of(answer.record);
    const std::uint64_t guid = key.fields[QueryKey::guid_word];
    if (!PathShape::can_hold(key) || !frames_one_path(answer.framing) || !tuple ||
        answer.record[QueryKey::guid_word] != guid || size_ >= geometry_.max_paths())
        return false;
    bool has_changed = false;
    const auto shape_number = shape_for(key, answer, has_changed);
    const auto tuple_number = shape_number ? use_tuple(*tuple) : std::nullopt;
    if (!tuple_number)
        return has_changed;

    if (const std::uint32_t cells = state_.placement.cells; Geometry::cells_for(size_ + 1) > cells) {
        resize(cells + std::max(cells / 4, min_growth));
        has_changed = true;
    }
    const PathShape& shape = state_.shapes[*shape_number];
    const auto value = CellValue::of(answer.record, *tuple_number, *shape_number, answer.asked_at - shape.start);
    const std::uint64_t hash = hash_guid(guid, shape.seed);
    ++size_;
    ++shape_sizes_[*shape_number];
    insert({.hash = hash, .cell = {hash ^ value.checksum(*tuple, shape.seed), value}});
    return has_changed;
}

void CellWriter::erase(const QueryKey& key)
{
    const PathShape* shape = state_.shape_of(key);
    if (!shape)
        return;
    const std::uint64_t hash = hash_guid(key.fields[QueryKey::guid_word], shape->seed);
    std::uint32_t* link = &first_members_[state_.placement.group_of(hash)];
    while (*link != no_cell && occupants_[*link].hash != hash)
        link = &occupants_[*link].next;
    if (*link == no_cell)
        return;
    const std::uint32_t number = std::exchange(*link, occupants_[*link].next);
    release(occupants_[number].cell.value);
    vacate(number);
}

void CellWriter::clear()
{
    // New shapes get new seeds, so the cells of the old ones can never be read again.
    state_.shapes = {};
    size_ = 0;
    shape_sizes_ = {};
    occupants_.clear();
    dictionary_.clear();
    tuples_by_number_.clear();
    free_tuples_.clear();
    resize(min_growth);
}

std::optional<unsigned> CellWriter::shape_for(const QueryKey& key, const Answer& answer, bool& is_new)
{
    const PathShape* known = state_.shape_of(key);
    const std::size_t number =
        known ? known - state_.shapes.data() : std::ranges::find(shape_sizes_, 0) - shape_sizes_.begin();
    if (known && fits_shape(answer, *known))
        return number;
    if (number == CellState::max_shapes || shape_sizes_[number] != 0)
        return {};

    // It starts well before this answer, since older ones may follow from a snapshot.
    PathShape& shape = state_.shapes[number];
    shape = {key,
             common_words(answer.record),
             answer.framing,
             random_word(),
             answer.asked_at - CellValue::max_time / 4'000 * 1'000,
             number};
    shape.key.fields[QueryKey::guid_word] = 0;
    is_new = true;
    return number;
}

std::optional<std::uint32_t> CellWriter::use_tuple(const PathTuple& tuple)
{
    auto found = dictionary_.find(tuple);
    if (found == dictionary_.end()) {
        if (dictionary_.size() == geometry_.max_tuples())
            return {};
        if (free_tuples_.empty()) {
            free_tuples_.push_back(tuples_by_number_.size());
            tuples_by_number_.emplace_back();
        }
        const std::uint32_t number = free_tuples_.back();
        free_tuples_.pop_back();
        found = tuples_by_number_[number] = dictionary_.emplace(tuple, TupleUse{number}).first;
        store_relaxed(tuples_[number].first, tuple.first);
        store_relaxed(tuples_[number].class_to_rate, tuple.class_to_rate);
    }
    ++found->second.cells;
    return found->second.number;
}

void CellWriter::release(CellValue value)
{
    --size_;
    --shape_sizes_[value.tag()];
    if (const auto tuple = tuples_by_number_[value.tuple()]; --tuple->second.cells == 0) {
        dictionary_.erase(tuple);
        free_tuples_.push_back(value.tuple());
    }
}

// Readers use the slots until they have the new state.
void CellWriter::resize(std::uint32_t cells)
{
    std::vector<Occupant> before;
    before.reserve(size_);
    for (std::uint32_t number = 0; number < occupants_.size(); ++number)
        if (taken_[number]) {
            before.push_back(occupants_[number]);
            vacate(number);
        }
    for (std::size_t group = 0; group < pilots_.size(); ++group)
        store_relaxed(shared_pilots_[group], {});

    state_.placement = Geometry::placement_for(std::min(cells, geometry_.max_placement().cells));
    occupants_.assign(state_.placement.cells, {});
    taken_.assign(state_.placement.cells, 0);
    pilots_.assign(state_.placement.groups, 0);
    first_members_.assign(state_.placement.groups, no_cell);
    for (const Occupant& occupant : before)
        insert(occupant);
}

// If its cell is taken, its whole group moves. A reader may miss a member meanwhile.
void CellWriter::insert(const Occupant& occupant)
{
    const PerfectHash placement = state_.placement;
    const std::uint32_t group = placement.group_of(occupant.hash);
    if (const std::uint32_t number = placement.cell_of(occupant.hash, pilots_[group]); !taken_[number])
        return occupy(number, occupant);

    boost::container::small_vector<Occupant, 8> members{occupant};
    boost::container::small_vector<std::uint64_t, 8> hashes{occupant.hash};
    for (std::uint32_t number = first_members_[group]; number != no_cell; number = members.back().next) {
        members.push_back(occupants_[number]);
        hashes.push_back(members.back().hash);
    }
    const auto pilot = take_cells(placement, {hashes.data(), hashes.size()}, taken_);
    if (!pilot)
        return release(occupant.cell.value);

    std::uint32_t old = std::exchange(first_members_[group], no_cell);
    for (const Occupant& member : members)
        occupy(placement.cell_of(member.hash, *pilot), member);
    pilots_[group] = *pilot;
    store_relaxed(shared_pilots_[group], *pilot, __ATOMIC_RELEASE);
    while (old != no_cell)
        vacate(std::exchange(old, occupants_[old].next));
}

void CellWriter::occupy(std::uint32_t number, const Occupant& occupant)
{
    taken_[number] = 1;
    occupants_[number] = occupant;
    occupants_[number].next = std::exchange(first_members_[state_.placement.group_of(occupant.hash)], number);
    // Between these two stores the key does not fit the value, which readers take as a miss.
    store_relaxed(cells_[number].key, occupant.cell.key);
    store_relaxed(cells_[number].value.word, occupant.cell.value.word, __ATOMIC_RELEASE);
}

void CellWriter::vacate(std::uint32_t number)
{
    taken_[number] = 0;
    store_relaxed(cells_[number].value.word, {}, __ATOMIC_RELEASE);
}

} // namespace sacache
