#pragma once

#include "base/fd.hpp"

#include <climits>
#include <span>

namespace sacache {

// Where a file goes, and who besides its owner may read it.
struct FileAccess {
    int directory = -1;
    gid_t group = static_cast<gid_t>(-1);
    mode_t mode = 0400;

    bool operator==(const FileAccess&) const = default;
};

// A file that is written as a draft and then renamed, so that readers see the old one or the whole new one.
// A failure is false, with the cause in errno. A draft that was not committed is removed.
class AtomicFile {
public:
    ~AtomicFile();

    // Call it once. Writers that may run at the same time need a `suffix` each.
    bool create(const FileAccess& access, const char* name, const char* suffix = ".new");
    // It appends, before or after commit().
    bool write(const void* data, std::size_t size);
    bool commit();

    int fd() const { return fd_.get(); }

private:
    int directory_ = -1;
    char name_[PATH_MAX] = "";
    char draft_[PATH_MAX] = "";
    Fd fd_;
};

// The whole of the above for a path, synced so that it survives a crash of the host.
bool replace_file_durably(const char* path, std::span<const char> contents, mode_t mode, const char* suffix = ".new");

} // namespace sacache
