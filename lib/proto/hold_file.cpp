#include "proto/hold_file.hpp"

#include "base/trust.hpp"

#include <cinttypes>
#include <cstdio>
#include <cstdlib>

namespace sacache {
namespace {

struct flock range_of(HoldLock lock, short type)
{
    return {.l_type = type, .l_whence = SEEK_SET, .l_start = raw(lock), .l_len = 1};
}

} // namespace

FileName hold_file_name(HolderId holder)
{
    FileName name;
    std::snprintf(name.text, sizeof name.text, "%016" PRIx64, raw(holder));
    return name;
}

Fd open_holds_directory(int run_directory, Guid port)
{
    Fd directory(
        openat(run_directory, holds_directory.name(port).text, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    struct stat file;
    if (directory && (fstat(directory.get(), &file) != 0 || !is_trusted_user(file.st_uid) ||
                      !(is_trusted_file(file) || (file.st_mode & S_ISVTX)))) {
        errno = EPERM;
        return {};
    }
    return directory;
}

Fd open_hold_file(int directory, HolderId holder, int access)
{
    // Without O_NONBLOCK, a FIFO or a lease under that name would hang us.
    Fd fd(openat(directory, hold_file_name(holder).text, access | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
    struct stat file;
    if (fd && (fstat(fd.get(), &file) != 0 || !S_ISREG(file.st_mode))) {
        errno = EINVAL;
        return {};
    }
    return fd;
}

bool take_hold_lock(int file, HoldLock lock)
{
    struct flock range = range_of(lock, F_WRLCK);
    return fcntl(file, F_OFD_SETLK, &range) == 0;
}

bool is_holder_alive(int file)
{
    // Only a write lock conflicts with this, so a user who can only read the file cannot keep the holder alive.
    struct flock range = range_of(HoldLock::family, F_RDLCK);
    return fcntl(file, F_OFD_GETLK, &range) != 0 || range.l_type != F_UNLCK;
}

std::optional<HoldHeader> read_hold_header(int file)
{
    Checksummed<HoldHeader> header;
    if (pread(file, &header, sizeof header, 0) != sizeof header || !header.is_valid())
        return {};
    return header.content;
}

HolderListing::HolderListing(int directory)
{
    Fd own(openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    stream_ = own ? fdopendir(own.get()) : nullptr;
    if (stream_)
        own.release();
}

HolderListing::~HolderListing()
{
    if (stream_)
        closedir(stream_);
}

std::optional<HolderId> HolderListing::next()
{
    while (const dirent* entry = stream_ ? readdir(stream_) : nullptr) {
        const HolderId holder{std::strtoull(entry->d_name, nullptr, 16)};
        if (holder != HolderId{} && std::strcmp(entry->d_name, hold_file_name(holder).text) == 0)
            return holder;
    }
    return {};
}

} // namespace sacache
