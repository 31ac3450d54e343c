// The readers that run inside other people's programs. An input damages a sound file, and may then put its checksums
// right. If it does not, a reader may miss, but must not give another answer.
#include "fuzz/target.hpp"
#include "table/path_source.hpp"
#include "table/table_reader.hpp"

#include <map>
#include <span>

namespace sacache::fuzz {
namespace {

constexpr std::uint32_t stored_paths = 3;
constexpr std::uint8_t stored_tag = CellValue::answers_dlid | CellValue::is_preferred | CellValue::has_common_slid;

struct Patch {
    std::uint8_t part;
    std::uint8_t value;
    std::uint16_t offset;
};

// `bounds` divides the file, so that its small parts are hit as often as its large ones. True if it is to be resealed.
bool damage(Input& file, std::span<const std::size_t> bounds, Bytes input)
{
    const auto flags = take<std::uint32_t>(input);
    while (!input.empty()) {
        const auto patch = take<Patch>(input);
        const std::size_t part = patch.part % (bounds.size() - 1);
        file[bounds[part] + patch.offset % (bounds[part + 1] - bounds[part])] = patch.value;
    }
    return flags & 1;
}

std::vector<Input> patch_seeds()
{
    std::vector<Input> seeds{{}};
    for (std::uint8_t part = 0; part < 14; ++part)
        seeds.push_back(joined({bytes_of(std::uint32_t{part / 7U}), bytes_of(Patch{part, 1, 60})}));
    return seeds;
}

template <class T, class Change>
void change_at(Input& file, std::size_t offset, Change change)
{
    auto value = load<T>(&file[offset]);
    change(value);
    store(&file[offset], value);
}

QueryKey stored_key(std::uint32_t number)
{
    return key_of(PathQuery().from(Gid::of(0, Guid{1})).to(Gid::of(0, Guid{number + 2})), UMAD_METHOD_GET, {});
}

RecordWords stored_record(std::uint32_t number)
{
    RecordWords record = stored_key(number).fields;
    record[5] = htobe64(std::uint64_t{number + 2} << 48);
    return record;
}

Framing framing_of(std::uint32_t records)
{
    const std::uint32_t size = records * sizeof(RecordWords);
    return {.length = static_cast<std::uint32_t>(sa_header_size + size), .records_size = size};
}

// With one group, some pilot parts the few stored paths.
PerfectHash::Pilot write_cells(Input& file, std::size_t offset, PerfectHash placement, std::uint64_t seed)
{
    for (PerfectHash::Pilot pilot = 0;; ++pilot) {
        std::map<std::uint32_t, PathCell> cells;
        for (std::uint32_t number = 0; number < stored_paths; ++number) {
            const RecordWords record = stored_record(number);
            const std::uint64_t hash = hash_guid(record[QueryKey::guid_word], seed);
            const auto value = CellValue::of(record, 0, stored_tag, 0);
            cells[placement.cell_of(hash, pilot)] = {hash ^ value.checksum({}, seed), value};
        }
        if (cells.size() < stored_paths)
            continue;
        for (const auto& [number, cell] : cells)
            store(&file[offset + number * sizeof cell], cell);
        return pilot;
    }
}

// True if it has the path, which must be the stored one unless the file was resealed.
bool read_source(const PathSource& source, const QueryKey& key, std::uint32_t number, bool is_resealed)
{
    CompactPath path;
    if (!source.find(key.fields.data(), source.prefetch(key.fields.data()), path))
        return false;
    RecordWords record = source.common();
    path.write_to(record.data());
    expect(frames_one_path(source.framing()), "a compact answer fits one MAD");
    expect(is_resealed || (record == stored_record(number) && path.value.time() == 0), "damage is a miss");
    return true;
}

const Geometry small_geometry{.seed = 7, .capacity = 4, .ring_size = 512};

void seal_table(Input& file)
{
    change_at<TableHeader>(file, 0, [](TableHeader& header) {
        header.settings_checksum = hash_bytes(bytes_of(header.settings), small_geometry.seed);
    });
    for (std::size_t number = 0; number < small_geometry.capacity; ++number)
        change_at<Slot>(file, small_geometry.slots_offset() + number * sizeof(Slot), [](Slot& slot) {
            slot.checksum = load<Answer>(&slot.answer).checksum(load<QueryKey>(&slot.key).hash(small_geometry.seed));
        });
}

// The last answer has two records, and so lies in the ring.
Input sound_table()
{
    const Geometry& geometry = small_geometry;
    Input file(geometry.file_size());
    CellState cells{{1, geometry.max_placement().cells}};
    cells.shapes[0] = {stored_key(0), common_words(stored_record(0)), framing_of(1), geometry.seed, 0, stored_tag};
    cells.shapes[0].key.fields[QueryKey::guid_word] = 0;
    store(&file[geometry.pilots_offset()], write_cells(file, geometry.cells_offset(), cells.placement, geometry.seed));
    change_at<TableHeader>(file, 0, [&](TableHeader& header) {
        header.geometry = geometry;
        header.settings.write(
            {.policy = {.max_age = 1, .rule_count = 2}, .index = {.homes = geometry.max_homes()}, .cells = cells});
    });
    for (std::uint32_t number = 0; number < stored_paths; ++number) {
        Answer answer{framing_of(number + 1 == stored_paths ? 2 : 1), 0, stored_record(number)};
        if (answer.is_spilled()) {
            store(&file[geometry.ring_offset()], answer.record);
            answer.record = {0,
                             hash_bytes({&file[geometry.ring_offset()], answer.framing.records_size}, geometry.seed)};
        }
        change_at<Slot>(file, geometry.slots_offset() + number * sizeof(Slot), [&](Slot& slot) {
            slot.generation = 1;
            slot.key.write(stored_key(number));
            slot.answer.write(answer);
        });
        const std::uint64_t hash = stored_key(number).hash(geometry.seed);
        std::size_t cell = geometry.index_offset() + scale_hash(hash, geometry.max_homes()) * sizeof(IndexCell);
        while (load<IndexCell>(&file[cell]) != 0)
            cell += sizeof(IndexCell);
        store(&file[cell], index_tag(hash) | (number + 1));
    }
    seal_table(file);
    return file;
}

void read_table(Bytes input)
{
    static const Input sound = sound_table();
    const Geometry& geometry = small_geometry;
    const std::size_t bounds[] = {0,
                                  offsetof(TableHeader, settings),
                                  offsetof(TableHeader, settings) + offsetof(Settings, cells),
                                  geometry.index_offset(),
                                  geometry.slots_offset(),
                                  geometry.ring_offset(),
                                  geometry.cells_offset(),
                                  sound.size()};
    Input file = sound;
    const bool is_resealed = damage(file, bounds, input);
    if (is_resealed)
        seal_table(file);

    const Mapping mapping(file_with(file), file.size(), PROT_READ);
    TableReader reader;
    Settings settings;
    std::uint32_t version = 0;
    std::uint32_t found = 0;
    if (reader.open(mapping.bytes()) && reader.read_settings(settings, version))
        for (std::uint32_t number = 0; number < stored_paths; ++number) {
            QueryKey key = stored_key(number);
            CallerPolicy(settings.policy, {"fuzz"}).decide(key);
            if (const PathShape* shape = settings.cells.shape_of(key))
                found += read_source({reader.cells_of(settings.cells, *shape), *shape}, key, number, is_resealed);
            Answer answer;
            if (!reader.find(key, key.hash(reader.seed()), settings.index, answer))
                continue;
            expect(answer.framing.length <= sa_header_size + sound.size(), "a response is no larger than its table");
            // As large as a client makes it.
            Input records(std::max<std::size_t>(answer.framing.length, mad_size) - sa_header_size);
            store(records.data(), answer.record);
            if (answer.is_spilled() && !reader.read_ring(answer, records.data()))
                continue;
            expect(is_resealed || load<RecordWords>(records.data()) == stored_record(number), "damage is a miss");
            found += reader.read_slot(number % reader.capacity(), settings.index.generation, key, answer);
        }
    expect(found == 2 * stored_paths || file != sound, "a sound table answers");
}

const ReplicaHeader small_replica{.id = 7,
                                  .common = {0, 0, 0, 0, stored_key(0).fields[4]},
                                  .get_framing = framing_of(1),
                                  .table_framing = framing_of(1),
                                  .seed = 7,
                                  .placement = {1, stored_paths + 1},
                                  .tuple_count = 1,
                                  .first_lid = 2,
                                  .lid_count = stored_paths,
                                  .answers_slid = 1};

PathCell cell_in(const Input& file, std::size_t number)
{
    return load<PathCell>(&file[small_replica.cells_offset() + number * sizeof(PathCell)]);
}

void seal_replica(Input& file)
{
    change_at<ReplicaHeader>(file, 0, [](ReplicaHeader& header) { header.checksum = header.expected_checksum(); });
    const auto tuple = load<PathTuple>(&file[small_replica.tuples_offset()]);
    for (std::size_t number = 0; number < small_replica.placement.cells; ++number) {
        const PathCell cell = cell_in(file, number);
        store(&file[small_replica.checks_offset() + number * sizeof(ReplicaHeader::Check)],
              ReplicaHeader::check_of(cell.key ^ cell.value.checksum(tuple, small_replica.seed)));
    }
}

Input sound_replica()
{
    const ReplicaHeader& header = small_replica;
    Input file(header.file_size());
    store(file.data(), header);
    store(&file[header.pilots_offset()], write_cells(file, header.cells_offset(), header.placement, header.seed));
    for (std::uint32_t number = 0; number < header.placement.cells; ++number)
        if (const std::uint32_t lid = be16toh(cell_in(file, number).value.dlid()))
            store(&file[header.lid_index_offset() + (lid - header.first_lid) * sizeof(ReplicaHeader::LidEntry)],
                  static_cast<ReplicaHeader::LidEntry>(number));
    seal_replica(file);
    return file;
}

void read_replica(Bytes input)
{
    static const Input sound = sound_replica();
    const std::size_t bounds[] = {0,
                                  offsetof(ReplicaHeader, start),
                                  small_replica.cells_offset(),
                                  small_replica.tuples_offset(),
                                  small_replica.checks_offset(),
                                  small_replica.pilots_offset(),
                                  small_replica.lid_index_offset(),
                                  sound.size()};
    Input file = sound;
    const bool is_resealed = damage(file, bounds, input);
    if (is_resealed)
        seal_replica(file);

    const Mapping mapping(file_with(file), file.size(), PROT_READ);
    Replica replica;
    std::uint32_t found = 0;
    if (replica.open(mapping.bytes(), small_replica.id))
        for (std::uint32_t number = 0; number < stored_paths; ++number)
            for (const QueryKey& key :
                 {stored_key(number), key_of(PathQuery().from(Lid{}).to(Lid(number + 2)), UMAD_METHOD_GET, {})}) {
                if (PathSource::can_serve(replica, key))
                    found += read_source({replica, key}, key, number, is_resealed);
                Answer answer;
                if (!replica.find(key, answer))
                    continue;
                ++found;
                expect(answer.framing.length <= mad_size && !answer.is_spilled(), "a replica's answer fits one MAD");
                expect(is_resealed || answer.record == stored_record(number), "damage is a miss");
            }
    expect(found == 4 * stored_paths || file != sound, "a sound replica answers");
}

const Target table_target("table", read_table, patch_seeds);
const Target replica_target("replica", read_replica, patch_seeds);

} // namespace
} // namespace sacache::fuzz
