// The file by which a process shows that it lives, and notes what it has joined. There is one for each process and
// port, in a directory of the port's. Only that process writes it; readers treat it as untrusted.
#pragma once

#include "base/clock.hpp"
#include "base/fd.hpp"
#include "base/hash.hpp"
#include "mad/member_record.hpp"
#include "table/files.hpp"

#include <dirent.h>
#include <optional>

namespace sacache {

// Random, and never zero.
enum class HolderId : std::uint64_t {};

// Counts one holder's requests and notes, so that the agent can tell which came first.
using Serial = std::uint64_t;

struct HoldHeader {
    // The latest of the notes' stamps. While it is unchanged, the agent need not read them.
    Serial stamp = 0;
    // Only for display.
    std::int32_t pid = 0;
    char program[52] = {};
};

// What a process knows of its part in one group.
struct HoldNote {
    // As last granted. Until then it has only the MGID, which is zero for joins that let the SA choose it.
    Member record;
    // Granted, and not left since.
    JoinState held;
    // Joins that have not been answered yet: by the agent, and on the wire.
    JoinState asked;
    JoinState on_wire;
    // Joins on the wire that timed out.
    JoinState unsure;
    // Leaves that the SA may not have seen.
    JoinState owed;
    std::uint8_t unused[3] = {};
    // The serial of the last change made without the agent. It supersedes all earlier requests.
    Serial stamp = 0;

    JoinState claimed() const { return held | asked | on_wire; }
};

// The file is a header followed by notes, each with a checksum that depends on the version.
template <class Content>
struct Checksummed {
    static constexpr std::uint64_t version = 1;

    Content content;
    std::uint64_t checksum = hash_bytes(bytes_of(content), version);

    bool is_valid() const { return checksum == hash_bytes(bytes_of(content), version); }
};

inline constexpr std::size_t max_hold_notes = 1 << 16;

constexpr off_t offset_of_note(std::size_t index)
{
    return static_cast<off_t>(sizeof(Checksummed<HoldHeader>) + index * sizeof(Checksummed<HoldNote>));
}

// Each is a write lock on the byte of that number.
enum class HoldLock {
    // Shared by the process and all that it forks. The holds end with it.
    family,
    // Of the one process that may write the file.
    writer,
};

FileName hold_file_name(HolderId holder);
// Empty unless `name` is that of a hold file.
std::optional<HolderId> holder_named(const char* name);

// Empty unless the port's directory is in `run_directory`, and nobody can remove another user's file from it.
Fd open_holds_directory(int run_directory, Guid port);
// Empty unless it is a regular file. `access` is O_RDONLY or O_RDWR.
Fd open_hold_file(int directory, HolderId holder, int access);

// The lock lasts until the descriptor, its copies and its mappings are all gone.
bool take_hold_lock(int file, HoldLock lock);
// Also true if the lock cannot be tested.
bool is_holder_alive(int file);

// A leave must not follow another process's join of the same group. So its sender takes an exclusive flock on the
// directory, reads the notes, and sends. A process that joins on the wire writes its note, and then waits for a shared
// flock, but at most max_wait_for_leave. Either the leave sees the join, or the SA sees the leave first.
inline constexpr Millis max_wait_for_leave = 20;
// The agent sends a leave within this time of reading the notes, or not at all.
inline constexpr Millis max_leave_delay = 15;

// A process that cannot write its file pins each of its groups instead: it read-locks a byte of the run directory,
// which takes no space and no permission to write. A pin lasts until that open directory is closed.
bool set_group_pin(int run_directory, Guid port, const Gid& mgid, bool is_pinned);
// By another open directory than this one. Also true if the lock cannot be tested.
bool is_group_pinned(int run_directory, Guid port, const Gid& mgid);

std::optional<HoldHeader> read_hold_header(int file);

// Calls visit(const HoldNote&) for each valid note. False if some could not be read.
template <class Visit>
bool read_hold_notes(int file, Visit visit)
{
    bool whole = true;
    Checksummed<HoldNote> batch[16];
    for (std::size_t first = 0; first < max_hold_notes; first += std::size(batch)) {
        const ssize_t size = pread(file, batch, sizeof batch, offset_of_note(first));
        if (size < 0)
            return false;
        for (const auto& note : std::span(batch, size / sizeof *batch)) {
            whole = whole && note.is_valid();
            if (note.is_valid())
                visit(note.content);
        }
        if (size != sizeof batch)
            return whole && size % sizeof *batch == 0 && first + size > 0;
    }
    return whole;
}

// The holders that have a file in a directory.
class HolderListing {
public:
    explicit HolderListing(int directory);
    HolderListing(const HolderListing&) = delete;
    HolderListing& operator=(const HolderListing&) = delete;
    ~HolderListing();

    explicit operator bool() const { return stream_ != nullptr; }
    std::optional<HolderId> next();

private:
    DIR* stream_ = nullptr;
};

} // namespace sacache
