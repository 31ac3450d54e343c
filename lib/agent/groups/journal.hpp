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
    // Starts a new file with `facts`. It follows `shelf`, which must outlive it.
    Journal(const FileAccess& file_access, Guid port, McastState facts);

    const McastState& facts() const { return facts_; }
    bool is_written() const { return static_cast<bool>(file_); }

    // It is in the file when this returns.
    void record(const StateChange& fact);
    // Writes the file anew if it has been removed or touched, or could not be written.
    void maintain();

private:
    struct Mark {
        FileId id;
        off_t size = 0;
        std::int64_t changed_ns = 0;

        bool operator==(const Mark&) const = default;
    };

    Mark mark() const;
    void rewrite();
    void give_up(int cause);

    const FileAccess& file_access_;
    std::string name_;
    McastState facts_;
    std::optional<AtomicFile> file_;
    std::size_t entries_ = 0;
    // The file and its access, as we last left them.
    Mark mark_;
    FileAccess written_for_;
    bool has_complained_ = false;
};

} // namespace sacache
