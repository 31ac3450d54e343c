#pragma once

#include "base/atomic_file.hpp"
#include "table/files.hpp"
#include "table/writer/mapped_file.hpp"

#include <system_error>

namespace sacache {

// A writable mapping of a new file that readers will map. The file gets its name only when it is complete, and is
// allocated whole, since touching a page that has no storage raises SIGBUS. Failures throw std::system_error.
class PublishedFile : public MappedFile {
public:
    PublishedFile(const FileAccess& access, const FileName& name, std::size_t size)
        : directory_(access.directory), name_(name)
    {
        require(file_.create(access, name.text), "cannot create ");
        errno = posix_fallocate(file_.fd(), 0, static_cast<off_t>(size));
        require(errno == 0, "cannot make room for ");
        MappedFile::operator=({file_.fd(), size, PROT_READ | PROT_WRITE});
        require(static_cast<bool>(*this), "cannot map ");
    }

    void publish() { require(file_.commit(), "cannot publish "); }
    void remove() { unlinkat(directory_, name_.text, 0); }

    // The mapping may be touched only while this holds.
    bool has_its_size() const { return lseek(file_.fd(), 0, SEEK_END) == std::ssize(bytes()); }
    // It still has its name too.
    bool is_intact() const { return has_its_size() && FileId::of(directory_, name_.text) == FileId::of(file_.fd()); }

private:
    void require(bool succeeded, const char* failure) const
    {
        if (const int cause = errno; !succeeded)
            throw std::system_error(cause, std::generic_category(), failure + std::string(name_.text));
    }

    int directory_;
    FileName name_;
    AtomicFile file_;
};

} // namespace sacache
