#include "table/writer/replica_writer.hpp"

#include "base/random.hpp"

#include <stdexcept>

namespace sacache {
namespace {

constexpr Millis max_spread = Millis{UINT16_MAX} * 1000;

RecordWords common_words(const RecordWords& record)
{
    return {record[0], record[1], 0, record[3], record[4], 0, 0, 0};
}

ReplicaHeader header_for(const ReplicaContents& contents)
{
    ReplicaHeader header{.id = random_word(),
                         .path_class = contents.path_class,
                         .get_framing = contents.get_framing,
                         .table_framing = contents.table_framing,
                         .generation = contents.generation,
                         .homes = static_cast<std::uint32_t>(2 * contents.paths.size()),
                         .answers_slid = contents.answers_slid};
    if (!contents.paths.empty()) {
        const auto [oldest, newest] = std::ranges::minmax(contents.paths, {}, &ReplicaPath::asked_at);
        header.start = std::max(oldest.asked_at, newest.asked_at - max_spread);
        header.common = common_words(contents.paths.back().record);
    }
    header.checksum = header.expected_checksum();
    return header;
}

std::optional<ReplicaEntry> entry_for(const ReplicaPath& path, const ReplicaHeader& header)
{
    auto tail = std::bit_cast<ReplicaEntry::Tail>(path.record[7]);
    if (common_words(path.record) != header.common || path.record[2] == 0 || tail.seconds_after_start != 0 ||
        tail.checksum != 0 || path.asked_at < header.start)
        return {};
    tail.seconds_after_start = (path.asked_at - header.start) / 1000;
    ReplicaEntry entry{path.record[2], path.record[5], path.record[6], std::bit_cast<std::uint64_t>(tail)};
    tail.checksum = entry.checksum(header.id);
    entry.tail = std::bit_cast<std::uint64_t>(tail);
    return entry;
}

} // namespace

ReplicaWriter::ReplicaWriter(const FileAccess& file_access, Guid port, const ReplicaContents& contents)
    : header_(header_for(contents)), file_(file_access, replica_name(port, header_.id), header_.file_size()),
      oldest_(header_.start)
{
    *file_.at<ReplicaHeader>() = header_;
    auto* entries = file_.at<ReplicaEntry>(sizeof header_);
    auto* lid_index = file_.at<std::uint32_t>(header_.lid_index_offset());

    // Newest first, so that it wins where two have the same GUID or LID.
    std::vector<bool> lid_taken(UINT16_MAX + 1);
    for (auto path = contents.paths.rbegin(); path != contents.paths.rend(); ++path) {
        const auto entry = entry_for(*path, header_);
        if (!entry)
            continue;
        const PathView view(path->record);
        auto* home = entries + header_.home_of(raw(view.dgid().guid()));
        auto* place = std::find_if(home, home + max_probes,
                                   [&](const ReplicaEntry& there) { return !there.guid || there.guid == entry->guid; });
        if (place == home + max_probes || place->guid != 0)
            continue;
        *place = *entry;
        ++size_;

        if (path->answers_dlid && !lid_taken[raw(view.dlid())]) {
            auto* lid_home = lid_index + header_.home_of(raw(view.dlid()));
            if (auto* cell = std::find(lid_home, lid_home + max_probes, 0); cell != lid_home + max_probes)
                *cell = place - entries + 1;
        }
        lid_taken[raw(view.dlid())] = true;
    }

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
    for_each([&](const Answer& answer) {
        Answer by_lid;
        const bool found = replica_.find(PathView(answer.record).dlid(), by_lid);
        contents.paths.push_back({answer.record, answer.asked_at, found && by_lid.record == answer.record});
    });
    return contents;
}

void ReplicaWriter::erase_if(const std::function<bool(const Answer&)>& matches)
{
    size_ = 0;
    oldest_ = forever;
    Answer answer{};
    for (std::size_t number = 0; number < header_.cells(); ++number) {
        if (!replica_.read_entry(number, answer))
            continue;
        if (matches(answer)) {
            ReplicaEntry& entry = file_.at<ReplicaEntry>(sizeof header_)[number];
            store_relaxed(entry.tail, entry.tail ^ std::bit_cast<std::uint64_t>(ReplicaEntry::Tail{.checksum = ~0U}));
        } else {
            ++size_;
            oldest_ = std::min(oldest_, answer.asked_at);
        }
    }
}

} // namespace sacache
