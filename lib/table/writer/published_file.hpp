#pragma once

#include "base/fd.hpp"
#include "base/mapping.hpp"
#include "table/files.hpp"

#include <string>

namespace sacache {

// Where a port's files go, and who besides their owner may read them.
struct FileAccess {
    int directory = -1;
    gid_t group = static_cast<gid_t>(-1);
    mode_t mode = 0400;

    bool operator==(const FileAccess&) const = default;
};

// A file that readers will map. It gets its name only when it is complete, and its size never changes, since a
// mapping of a short or full file ends in SIGBUS. Failures throw std::system_error.
class PublishedFile {
public:
    PublishedFile(const FileAccess& file_access, const FileName& name, std::size_t size);
    PublishedFile(const PublishedFile&) = delete;
    PublishedFile& operator=(const PublishedFile&) = delete;
    ~PublishedFile();

    Mapping map() const;
    void publish();
    void remove();

    // A mapping may be touched only while this holds.
    bool has_its_size() const;
    // It still has its name too.
    bool is_intact() const;

private:
    int directory_;
    std::string name_;
    std::string draft_name_;
    std::size_t size_;
    Fd fd_;
};

} // namespace sacache
