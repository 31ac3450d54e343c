#pragma once

#include "base/atomic_file.hpp"
#include "base/mapping.hpp"
#include "table/files.hpp"

#include <string>

namespace sacache {

// A file that readers will map. It gets its name only when it is complete, and its size never changes, since a
// mapping of a short or full file ends in SIGBUS. Failures throw std::system_error.
class PublishedFile {
public:
    PublishedFile(const FileAccess& file_access, const FileName& name, std::size_t size);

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
    std::size_t size_;
    AtomicFile file_;
};

} // namespace sacache
