#include "table/writer/table_writer.hpp"

#include "base/random.hpp"

namespace sacache {
namespace {

constexpr std::uint32_t min_homes = 1'024;
// An index that may still grow is kept this sparse, so that most lookups probe once.
constexpr std::uint32_t homes_for_entry = 4;

Geometry geometry_for(std::uint32_t capacity)
{
    constexpr std::uint32_t min_ring = 1 << 18;
    capacity = std::clamp<std::uint32_t>(capacity, 1, max_capacity);
    return {.seed = random_word(), .capacity = capacity, .ring_size = std::max(min_ring, capacity * 64)};
}

// A port is the same whatever prefix names it.
std::pair<std::uint64_t, Guid> sort_key_of(const Gid& gid)
{
    return {gid.is_multicast() ? gid.prefix() : 0, gid.guid()};
}

// Clients may still have a dead agent's table mapped, and would go on trusting it for some seconds.
void retire_predecessor(int directory, const FileName& name)
{
    const Fd file(openat(directory, name.text, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
    // Every layout so far has its heartbeat in the same place.
    static_assert(offsetof(TableHeader, heartbeat) == 64);
    Geometry geometry;
    if (file && pread(file.get(), &geometry, sizeof geometry, 0) == sizeof geometry &&
        geometry.magic == Geometry::table_magic)
        std::ignore = pwrite(file.get(), &TableHeader::retired, sizeof(Millis), offsetof(TableHeader, heartbeat));
}

} // namespace

TableWriter::TableWriter(const FileAccess& file_access, std::uint32_t capacity, const Settings& settings)
    : geometry_(geometry_for(capacity)), settings_(settings),
      file_(file_access, table_file.name(settings.port.guid), geometry_.file_size()), header_(*file_.at<TableHeader>()),
      cells_(file_, geometry_, settings_.cells), index_(geometry_.index_cells())
{
    header_.geometry = geometry_;
    resize_index(min_homes);
    beat(coarse_now());
    retire_predecessor(file_access.directory, table_file.name(settings.port.guid));
    file_.publish();
}

TableWriter::~TableWriter()
{
    if (file_.has_its_size())
        beat(TableHeader::retired);
}

void TableWriter::publish(const Settings& settings)
{
    const IndexState index = settings_.index;
    const CellState cells = settings_.cells;
    settings_ = settings;
    settings_.index = index;
    settings_.cells = cells;
    write_settings();
}

void TableWriter::write_settings()
{
    const std::uint64_t checksum = hash_bytes(bytes_of(settings_), geometry_.seed);
    header_.settings_sequence.change([&] {
        header_.settings.write(settings_);
        store_relaxed(header_.settings_checksum, checksum, __ATOMIC_RELEASE);
    });
}

bool TableWriter::put(const QueryKey& key, const Framing& framing, Bytes records, Millis asked_at,
                      const Subject& subject)
{
    erase(key);
    if (records.size() > geometry_.ring_size)
        return false;

    if (size() * homes_for_entry >= settings_.index.homes && settings_.index.homes < geometry_.max_homes())
        resize_index(2 * settings_.index.homes);

    Answer answer{framing, asked_at, {}};
    if (answer.is_spilled()) {
        answer.ring_offset() = spill(records);
        answer.ring_checksum() = hash_bytes(records, geometry_.seed);
    } else {
        std::memcpy(answer.record.data(), records.data(), records.size());
    }

    // Both of these can evict, which moves cells, so the cell is found last.
    Entry& entry = take_free_entry();
    entry.hash = key.hash(geometry_.seed);
    const auto cell = cell_for(key, entry.hash);
    if (!cell) {
        free_.push_front(entry);
        return false;
    }
    entry.key = key;
    entry.subject = subject;
    entry.asked_at = asked_at;
    entry.identity = sort_key_of(subject.gid);
    entry.lid = subject.lid;
    by_age_.push_back(entry);
    by_identity_.insert(entry);
    by_lid_.insert(entry);
    ++sizes_[raw(key.type().topic)];
    if (answer.is_spilled()) {
        entry.ring_offset = answer.ring_offset();
        in_ring_.push_back(entry);
    }

    occupy_slot(entry, answer, answer.checksum(entry.hash));
    set_cell(*cell, index_tag(entry.hash) | (entry.number + 1));
    if (cells_.put(key, answer))
        write_settings();
    return true;
}

void TableWriter::erase(const QueryKey& key)
{
    if (const auto cell = cell_for(key, key.hash(geometry_.seed)); cell && index_[*cell] != 0)
        remove(entry_at(index_[*cell]));
}

const Subject* TableWriter::subject_of(const QueryKey& key)
{
    const auto cell = cell_for(key, key.hash(geometry_.seed));
    return cell && index_[*cell] != 0 ? &entry_at(index_[*cell]).subject : nullptr;
}

std::vector<Lid> TableWriter::erase_about(const Gid& gid)
{
    std::vector<Lid> lids;
    for (auto [next, end] = by_identity_.equal_range(sort_key_of(gid)); next != end;) {
        Entry& entry = *next++;
        if (entry.lid != Lid{} && std::ranges::find(lids, entry.lid) == lids.end())
            lids.push_back(entry.lid);
        remove(entry);
    }
    return lids;
}

void TableWriter::erase_at(Lid lid)
{
    for (auto [next, end] = by_lid_.equal_range(lid); next != end;)
        remove(*next++);
}

void TableWriter::erase_if(const std::function<bool(const QueryKey&, const Subject&)>& matches)
{
    for (auto next = by_age_.begin(); next != by_age_.end();)
        if (Entry& entry = *next++; matches(entry.key, entry.subject))
            remove(entry);
}

void TableWriter::erase_older_than(Millis oldest)
{
    while (!by_age_.empty() && by_age_.front().asked_at <= oldest)
        remove(by_age_.front());
}

void TableWriter::clear()
{
    // For readers this is the whole flush. The rest only tidies up.
    settings_.index.generation = std::max(1U, settings_.index.generation + 1);
    cells_.clear();
    write_settings();
    erase_older_than(forever);
}

void TableWriter::for_each(const std::function<void(const QueryKey&, const Subject&)>& visit) const
{
    for (const Entry& entry : by_age_)
        visit(entry.key, entry.subject);
}

bool TableWriter::is_intact() const
{
    return file_.is_intact() && header_.geometry == geometry_ && header_.settings.equals(settings_) &&
           header_.settings_checksum == hash_bytes(bytes_of(settings_), geometry_.seed) &&
           header_.settings_sequence.look() % 2 == 0;
}

std::optional<std::size_t> TableWriter::cell_for(const QueryKey& key, std::uint64_t hash)
{
    const std::size_t home = home_of(hash);
    for (std::size_t cell = home; cell < home + max_probes; ++cell)
        if (index_[cell] == 0 || (entry_at(index_[cell]).hash == hash && entry_at(index_[cell]).key == key))
            return cell;
    return {};
}

// A reader sees misses until it has the new settings, and the agent answers those.
void TableWriter::resize_index(std::uint32_t homes)
{
    std::fill_n(index_.begin(), settings_.index.homes + max_probes, 0);
    settings_.index.homes = std::min(homes, geometry_.max_homes());
    spread_slots();
    for (auto next = by_age_.begin(); next != by_age_.end();) {
        Entry& entry = *next++;
        if (const auto cell = cell_for(entry.key, entry.hash))
            index_[*cell] = index_tag(entry.hash) | (entry.number + 1);
        else
            release(entry);
    }
    for (std::size_t cell = 0; cell < settings_.index.homes + max_probes; ++cell)
        set_cell(cell, index_[cell]);
    write_settings();
}

void TableWriter::set_cell(std::size_t cell, IndexCell value)
{
    index_[cell] = value;
    store_relaxed(file_.at<IndexCell>(geometry_.index_offset())[cell], value, __ATOMIC_RELEASE);
}

// Closes the gap, so that no probe ends early. A reader may miss a cell while it moves.
void TableWriter::vacate_cell(std::size_t cell)
{
    for (std::size_t next = cell + 1; next < index_.size() && index_[next] != 0; ++next)
        if (home_of(entry_at(index_[next]).hash) <= cell) {
            set_cell(cell, index_[next]);
            cell = next;
        }
    set_cell(cell, 0);
}

// Answers move up, so the last goes first and finds its place free. Each keeps its checksum, so damage stays a miss.
void TableWriter::spread_slots()
{
    const std::vector<Entry*> before = occupants_;
    occupants_.resize(settings_.index.slots());
    free_slots_.resize(settings_.index.slots(), true);
    for (auto next = before.rbegin(); next != before.rend(); ++next)
        if (Entry* entry = *next) {
            Answer answer;
            slot_of(*entry).answer.read(answer);
            const std::uint64_t checksum = load_relaxed(slot_of(*entry).checksum);
            vacate_slot(*entry);
            occupy_slot(*entry, answer, checksum);
        }
}

// A slot is always free: the range in use grows before it is full, up to one slot for every entry.
void TableWriter::occupy_slot(Entry& entry, const Answer& answer, std::uint64_t checksum)
{
    const std::size_t likely = settings_.index.likely_slot(entry.hash);
    const std::size_t found = free_slots_[likely] ? likely : free_slots_.find_next(likely);
    entry.number = found < free_slots_.size() ? found : free_slots_.find_first();
    free_slots_.reset(entry.number);
    occupants_[entry.number] = &entry;

    Slot& slot = slot_of(entry);
    slot.sequence.change([&] {
        slot.key.write(entry.key);
        slot.answer.write(answer);
        store_relaxed(slot.checksum, checksum, __ATOMIC_RELEASE);
        store_relaxed(slot.generation, settings_.index.generation, __ATOMIC_RELEASE);
    });
}

void TableWriter::vacate_slot(const Entry& entry)
{
    Slot& slot = slot_of(entry);
    slot.sequence.change([&] { store_relaxed(slot.generation, 0U, __ATOMIC_RELEASE); });
    free_slots_.set(entry.number);
    occupants_[entry.number] = nullptr;
}

TableWriter::Entry& TableWriter::take_free_entry()
{
    if (free_.empty() && entries_.size() < geometry_.capacity)
        return entries_.emplace_back();
    if (free_.empty())
        remove(by_age_.front());
    Entry& entry = free_.front();
    free_.pop_front();
    return entry;
}

// What lies ahead of the ring's head is older than what lies behind it, so in_ring_ is in the order of overwriting.
std::uint32_t TableWriter::spill(Bytes records)
{
    const auto evict_up_to = [&](std::size_t end) {
        while (!in_ring_.empty() && in_ring_.front().ring_offset >= ring_head_ && in_ring_.front().ring_offset < end)
            remove(in_ring_.front());
    };
    if (ring_head_ + records.size() > geometry_.ring_size) {
        evict_up_to(geometry_.ring_size);
        ring_head_ = 0;
    }
    evict_up_to(ring_head_ + records.size());

    auto* words = file_.at<std::uint64_t>(geometry_.ring_offset() + ring_head_);
    for (std::size_t i = 0; i < records.size() / 8; ++i)
        store_relaxed(words[i], load<std::uint64_t>(&records[8 * i]));
    return std::exchange(ring_head_, ring_head_ + records.size());
}

void TableWriter::remove(Entry& entry)
{
    std::size_t cell = home_of(entry.hash);
    while (&entry_at(index_[cell]) != &entry)
        ++cell;
    vacate_cell(cell);
    release(entry);
}

void TableWriter::release(Entry& entry)
{
    cells_.erase(entry.key);
    vacate_slot(entry);
    entry.identity_link.unlink();
    entry.lid_link.unlink();
    if (entry.ring_link.is_linked())
        in_ring_.erase(in_ring_.iterator_to(entry));
    by_age_.erase(by_age_.iterator_to(entry));
    --sizes_[raw(entry.key.type().topic)];
    free_.push_front(entry);
}

} // namespace sacache
