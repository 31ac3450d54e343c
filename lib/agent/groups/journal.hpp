#pragma once

#include "agent/groups/journal_format.hpp"
#include "base/atomic_file.hpp"

namespace sacache {

// A journal that is missing has gaps, but no damage.
JournalContents read_journal(int run_directory, Guid port);

// The file from which the next agent learns who holds what. It outlives a crash of the agent, and need not outlive the
// host's, so it is never synced. A failure to write is reported, and tried again by maintain().
class Journal {
public:
    // Starts a new file with `state`. It follows `file_access`, which must outlive it.
    Journal(const FileAccess& file_access, Guid port, McastState state);

    const McastState& state() const { return state_; }
    bool is_written() const { return static_cast<bool>(file_); }

    // It is in the file when this returns.
    void record(const StateChange& change);
    // Writes the file anew if it has been removed or changed, or could not be written.
    void maintain();

private:
    struct FileStatus {
        FileId id;
        off_t size = 0;
        std::int64_t changed_ns = 0;

        bool operator==(const FileStatus&) const = default;
    };

    FileStatus file_status() const;
    void rewrite();
    void fail(int cause);

    const FileAccess& file_access_;
    std::string name_;
    McastState state_;
    std::optional<AtomicFile> file_;
    std::size_t entries_ = 0;
    // The file and its access, as of our last write.
    FileStatus file_status_;
    FileAccess written_for_;
    bool has_logged_ = false;
};

} // namespace sacache
