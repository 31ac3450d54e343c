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
    : directory_(file_access.directory), name_(name.text), size_(size)
{
    if (!file_.create(file_access, name.text))
        fail_on_file(errno, "create", name_);
    if (const int cause = posix_fallocate(file_.fd(), 0, static_cast<off_t>(size)))
        fail_on_file(cause, "make room for", name_);
}

Mapping PublishedFile::map() const
{
    Mapping mapping(file_.fd(), size_, PROT_READ | PROT_WRITE);
    if (!mapping)
        fail_on_file(errno, "map", name_);
    return mapping;
}

void PublishedFile::publish()
{
    if (!file_.commit())
        fail_on_file(errno, "publish", name_);
}

void PublishedFile::remove()
{
    unlinkat(directory_, name_.c_str(), 0);
}

bool PublishedFile::has_its_size() const
{
    struct stat file;
    return fstat(file_.fd(), &file) == 0 && static_cast<std::size_t>(file.st_size) == size_;
}

bool PublishedFile::is_intact() const
{
    return has_its_size() && FileId::of(directory_, name_.c_str()) == FileId::of(file_.fd());
}

} // namespace sacache
