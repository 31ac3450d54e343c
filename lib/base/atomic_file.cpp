#include "base/atomic_file.hpp"

#include <cstdio>
#include <libgen.h>

namespace sacache {

AtomicFile::~AtomicFile()
{
    const int cause = errno;
    if (fd_ && FileId::of(directory_, draft_) == FileId::of(fd()))
        unlinkat(directory_, draft_, 0);
    errno = cause;
}

bool AtomicFile::create(const FileAccess& access, const char* name, const char* suffix)
{
    directory_ = access.directory;
    std::snprintf(name_, sizeof name_, "%s", name);
    if (std::snprintf(draft_, sizeof draft_, "%s%s", name, suffix) >= PATH_MAX) {
        errno = ENAMETOOLONG;
        return false;
    }
    unlinkat(directory_, draft_, 0);
    fd_.reset(openat(directory_, draft_, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    // Only root can give a file to any group. If that fails, our own group gets no access instead.
    const bool has_group = fd_ && fchown(fd(), -1, access.group) == 0;
    return fd_ && fchmod(fd(), S_IWUSR | (has_group ? access.mode : access.mode & ~S_IRWXG)) == 0;
}

bool AtomicFile::write(const void* data, std::size_t size)
{
    for (std::size_t done = 0; done < size;) {
        const ssize_t written = ::write(fd(), static_cast<const char*>(data) + done, size - done);
        if (written < 0 && errno != EINTR)
            return false;
        done += written < 0 ? 0 : written;
    }
    return true;
}

bool AtomicFile::commit()
{
    return renameat(directory_, draft_, directory_, name_) == 0;
}

bool replace_file_durably(const char* path, std::span<const char> contents, mode_t mode, const char* suffix)
{
    AtomicFile file;
    if (!file.create({.directory = AT_FDCWD, .mode = mode}, path, suffix) ||
        !file.write(contents.data(), contents.size()) || fsync(file.fd()) != 0 || !file.commit())
        return false;
    char parent[PATH_MAX];
    std::snprintf(parent, sizeof parent, "%s", path);
    if (const Fd directory{open(dirname(parent), O_RDONLY | O_DIRECTORY | O_CLOEXEC)})
        fsync(directory.get());
    return true;
}

} // namespace sacache
