#include "table/writer/replica_writer.hpp"

#include "base/random.hpp"
#include "table/writer/pilots.hpp"

#include <map>
#include <memory_resource>
#include <stdexcept>
#include <unordered_set>

namespace sacache {

// What goes into the file, and where.
struct ReplicaWriter::Layout {
    struct Path {
        std::uint64_t guid;
        CellValue value;
    };

    explicit Layout(const ReplicaContents& contents);

    ReplicaHeader header;
    std::vector<Path> paths;
    std::vector<PathTuple> tuples;
    std::vector<PerfectHash::Pilot> pilots;

private:
    void choose_paths(const std::vector<ReplicaPath>& offered);
    void place_paths();
};

ReplicaWriter::Layout::Layout(const ReplicaContents& contents)
    : header{.id = random_word(),
             .path_class = contents.path_class,
             .get_framing = contents.get_framing,
             .table_framing = contents.table_framing,
             .generation = contents.generation,
             .answers_slid = contents.answers_slid}
{
    if (!contents.paths.empty()) {
        const auto [oldest, newest] = std::ranges::minmax(contents.paths, {}, &ReplicaPath::asked_at);
        header.start = std::max(oldest.asked_at, newest.asked_at - CellValue::max_time);
        header.common = common_words(contents.paths.back().record);
        header.slid = PathView(contents.paths.back().record).slid();
    }
    choose_paths(contents.paths);
    place_paths();
    header.checksum = header.expected_checksum();
}

void ReplicaWriter::Layout::choose_paths(const std::vector<ReplicaPath>& offered)
{
    std::vector<bool> lid_taken(UINT16_MAX + 1);
    std::pmr::monotonic_buffer_resource memory;
    std::pmr::unordered_set<std::uint64_t> guids(offered.size(), &memory);
    std::map<PathTuple, std::uint32_t> dictionary;
    std::uint32_t first_lid = UINT16_MAX;
    std::uint32_t last_lid = 0;
    paths.reserve(offered.size());

    // Newest first, so that it wins where two have the same GUID or LID.
    for (auto path = offered.rbegin(); path != offered.rend(); ++path) {
        const std::uint64_t guid = path->record[QueryKey::guid_word];
        const auto tuple = PathTuple::of(path->record);
        if (!tuple || guid == 0 || path->asked_at < header.start || common_words(path->record) != header.common ||
            !guids.insert(guid).second)
            continue;
        const auto [entry, is_new] = dictionary.try_emplace(*tuple, dictionary.size());
        if (entry->second >= CellValue::max_tuples)
            continue;
        if (is_new)
            tuples.push_back(*tuple);

        const PathView view(path->record);
        const std::uint32_t lid = raw(view.dlid());
        const bool answers_dlid = path->answers_dlid && !lid_taken[lid];
        lid_taken[lid] = true;
        if (answers_dlid) {
            first_lid = std::min(first_lid, lid);
            last_lid = std::max(last_lid, lid);
        }
        const std::uint8_t tag = (answers_dlid ? CellValue::answers_dlid : 0) |
                                 (view.reversible() ? CellValue::is_reversible : 0) |
                                 (view.preference() == 0 ? CellValue::is_preferred : 0) |
                                 (view.slid() == header.slid ? CellValue::has_common_slid : 0);
        paths.push_back({guid, CellValue::of(path->record, entry->second, tag, path->asked_at - header.start)});
    }
    header.tuple_count = tuples.size();
    header.first_lid = first_lid;
    header.lid_count = first_lid <= last_lid ? last_lid - first_lid + 1 : 0;
}

// Three paths to a group and 3% of the cells free: the search then takes some tens of tries for each group.
void ReplicaWriter::Layout::place_paths()
{
    const auto count = static_cast<std::uint32_t>(paths.size());
    header.placement = {.groups = count / 3 + 1, .cells = count};
    std::vector<std::uint64_t> hashes(count);
    while (pilots.empty()) {
        header.placement.cells += count / 32 + 1;
        header.seed = random_word();
        std::ranges::transform(paths, hashes.begin(),
                               [&](const Path& path) { return hash_guid(path.guid, header.seed); });
        pilots = pilots_for(header.placement, hashes);
    }
}

ReplicaWriter::ReplicaWriter(const FileAccess& file_access, Guid port, const ReplicaContents& contents)
    : ReplicaWriter(file_access, port, Layout(contents))
{
}

ReplicaWriter::ReplicaWriter(const FileAccess& file_access, Guid port, const Layout& layout)
    : header_(layout.header), file_(file_access, replica_name(port, header_.id), header_.file_size()),
      size_(layout.paths.size()), oldest_(header_.start)
{
    *file_.at<ReplicaHeader>() = header_;
    std::ranges::copy(layout.tuples, file_.at<PathTuple>(header_.tuples_offset()));
    std::ranges::copy(layout.pilots, file_.at<PerfectHash::Pilot>(header_.pilots_offset()));
    for (const auto& [guid, value] : layout.paths) {
        const std::uint64_t hash = hash_guid(guid, header_.seed);
        const std::uint32_t number = header_.placement.cell_of(hash, layout.pilots[header_.placement.group_of(hash)]);
        cell(number) = {hash ^ value.checksum(layout.tuples[value.tuple()], header_.seed), value};
        file_.at<ReplicaHeader::Check>(header_.checks_offset())[number] = ReplicaHeader::check_of(hash);
        const Lid lid{be16toh(value.dlid())};
        if (value.tag() & CellValue::answers_dlid)
            file_.at<ReplicaHeader::LidEntry>(header_.lid_index_offset())[raw(lid) - header_.first_lid] = number;
        else
            unindexed_.push_back({lid, number});
    }
    std::ranges::sort(unindexed_, {}, &Unindexed::lid);

    if (!replica_.open(file_.bytes(), header_.id))
        throw std::invalid_argument("the SA's records are not the size of a PathRecord");
    file_.publish();
}

ReplicaWriter::~ReplicaWriter()
{
    if (!keep_file_)
        file_.remove();
}

ReplicaContents ReplicaWriter::contents() const
{
    ReplicaContents contents{header_.path_class, header_.get_framing, header_.table_framing, header_.answers_slid != 0};
    contents.generation = header_.generation;
    contents.paths.reserve(size_);
    for_each([&](const Answer& answer) {
        Answer by_lid;
        const bool found = replica_.find(PathView(answer.record).dlid(), by_lid);
        contents.paths.push_back({answer.record, answer.asked_at, found && by_lid.record == answer.record});
    });
    return contents;
}

std::optional<Lid> ReplicaWriter::erase(Guid destination)
{
    Answer answer;
    if (!replica_.find(destination, answer))
        return {};
    drop_cell(replica_.cells().locate(hash_guid(htobe64(raw(destination)), header_.seed)));
    return PathView(answer.record).dlid();
}

void ReplicaWriter::erase_at(Lid lid)
{
    if (Answer answer; replica_.find(lid, answer))
        erase(PathView(answer.record).dgid().guid());
    for (const Unindexed& path : std::ranges::equal_range(unindexed_, lid, {}, &Unindexed::lid))
        drop_cell(path.cell);
}

void ReplicaWriter::erase_if(const std::function<bool(const Answer&)>& matches)
{
    std::size_t kept = 0;
    oldest_ = forever;
    Answer answer{};
    for (std::uint32_t number = 0; number < header_.placement.cells; ++number) {
        // A cell with a damaged check still answers by GID, so it goes too.
        if (!replica_.read_cell(number, answer) || matches(answer)) {
            drop_cell(number);
        } else {
            ++kept;
            oldest_ = std::min(oldest_, answer.asked_at);
        }
    }
    size_ = kept;
}

void ReplicaWriter::drop_cell(std::uint32_t number)
{
    if (load_relaxed(cell(number).value.word) == 0)
        return;
    store_relaxed(cell(number).value.word, {});
    size_ -= size_ > 0;
}

} // namespace sacache
