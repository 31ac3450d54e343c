#pragma once

#include "table/replica.hpp"
#include "table/writer/published_file.hpp"

#include <functional>
#include <vector>

namespace sacache {

// The SA's first path from our port's own GID to one destination.
struct ReplicaPath {
    RecordWords record{};
    Millis asked_at = 0;
    // The SA is known to have no other GID at this DLID, so that the path also answers a query by LID.
    bool answers_dlid = false;
};

struct ReplicaContents {
    PathClass path_class;
    // Of one record, in answer to each method.
    Framing get_framing{};
    Framing table_framing{};
    // The port is known to have no alias GUID.
    bool answers_slid = false;
    // Where two name the same destination, the later one counts.
    std::vector<ReplicaPath> paths;
    // Of the published tables that it came from. Zero if the SA gave it to this host.
    std::uint64_t generation = 0;
};

// The agent's side of a replica. Its file lives as long as it does, unless it is kept.
class ReplicaWriter {
public:
    // Leaves out paths that do not fit the layout. It may run on any thread. Throws std::system_error.
    ReplicaWriter(const FileAccess& file_access, Guid port, const ReplicaContents& contents);
    ~ReplicaWriter();

    const ReplicaHeader& header() const { return header_; }
    std::size_t size() const { return size_; }
    // No path was asked for before this.
    Millis oldest() const { return oldest_; }
    ReplicaContents contents() const;
    bool contains(Guid destination) const
    {
        Answer answer;
        return replica_.find(destination, answer);
    }

    void for_each(const std::function<void(const Answer&)>& visit) const { replica_.for_each(visit); }
    // These two cost only what they drop. The first returns the path's DLID.
    std::optional<Lid> erase(Guid destination);
    void erase_at(Lid lid);
    void erase_if(const std::function<bool(const Answer&)>& matches);

    bool is_intact() const { return file_.is_intact(); }
    // For the inspector, once the agent has gone.
    void keep_file() { keep_file_ = true; }

private:
    struct Layout;
    // A path that the index by LID leaves out.
    struct Unindexed {
        Lid lid;
        std::uint32_t cell;
    };

    ReplicaWriter(const FileAccess& file_access, Guid port, const Layout& layout);
    PathCell& cell(std::uint32_t number) { return file_.at<PathCell>(header_.cells_offset())[number]; }
    void drop_cell(std::uint32_t number);

    ReplicaHeader header_;
    PublishedFile file_;
    Replica replica_;
    // Sorted by LID.
    std::vector<Unindexed> unindexed_;
    std::size_t size_;
    Millis oldest_;
    bool keep_file_ = false;
};

} // namespace sacache
