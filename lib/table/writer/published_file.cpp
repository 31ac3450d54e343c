#include "table/writer/published_file.hpp"

#include <system_error>

namespace sacache {
namespace {

[[noreturn]] void fail_on_file(int cause, const char* doing, const std::string& name)
{
    throw std::system_error(cause, std::generic_category(), std::string("cannot ") + doing + " " + name);
}

} // namespace

PublishedFile::PublishedFile(const FileAccess& file_access, const FileName& name, std::size_t size)
    : directory_(file_access.directory), name_(name.text), draft_name_(name_ + ".new"), size_(size)
{
    unlinkat(directory_, draft_name_.c_str(), 0);
    fd_.reset(openat(directory_, draft_name_.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!fd_)
        fail_on_file(errno, "create", name_);
    if (const int cause = posix_fallocate(fd_.get(), 0, static_cast<off_t>(size))) {
        unlinkat(directory_, draft_name_.c_str(), 0);
        fail_on_file(cause, "make room for", name_);
    }
    // An agent that is not root may be unable to give the file to the group. Its own group gets nothing instead.
    const bool given = fchown(fd_.get(), -1, file_access.group) == 0;
    fchmod(fd_.get(), S_IWUSR | (given ? file_access.mode : file_access.mode & ~S_IRWXG));
}

PublishedFile::~PublishedFile()
{
    if (FileId::of(directory_, draft_name_.c_str()) == FileId::of(fd_.get()))
        unlinkat(directory_, draft_name_.c_str(), 0);
}

Mapping PublishedFile::map() const
{
    Mapping mapping(fd_.get(), size_, PROT_READ | PROT_WRITE);
    if (!mapping)
        fail_on_file(errno, "map", name_);
    return mapping;
}

void PublishedFile::publish()
{
    if (renameat(directory_, draft_name_.c_str(), directory_, name_.c_str()) != 0)
        fail_on_file(errno, "publish", name_);
}

void PublishedFile::remove()
{
    unlinkat(directory_, name_.c_str(), 0);
}

bool PublishedFile::has_its_size() const
{
    struct stat file;
    return fstat(fd_.get(), &file) == 0 && static_cast<std::size_t>(file.st_size) == size_;
}

bool PublishedFile::is_intact() const
{
    return has_its_size() && FileId::of(directory_, name_.c_str()) == FileId::of(fd_.get());
}

} // namespace sacache
