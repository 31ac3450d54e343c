#include "proto/hold_file.hpp"

#include "base/trust.hpp"

#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <limits>

namespace sacache {
namespace {

struct flock range_of(HoldLock lock, short type)
{
    return {.l_type = type, .l_whence = SEEK_SET, .l_start = raw(lock), .l_len = 1};
}

struct flock range_of(Guid port, const Gid& mgid, short type)
{
    const std::uint64_t byte = hash_bytes(bytes_of(mgid), raw(port)) % std::numeric_limits<off_t>::max();
    return {.l_type = type, .l_whence = SEEK_SET, .l_start = static_cast<off_t>(byte), .l_len = 1};
}

bool conflicts(int file, struct flock range)
{
    return fcntl(file, F_OFD_GETLK, &range) != 0 || range.l_type != F_UNLCK;
}

} // namespace

FileName hold_file_name(HolderId holder)
{
    FileName name;
    std::snprintf(name.text, sizeof name.text, "%016" PRIx64, raw(holder));
    return name;
}

std::optional<HolderId> holder_named(const char* name)
{
    const HolderId holder{std::strtoull(name, nullptr, 16)};
    const bool is_valid = holder != HolderId{} && std::strcmp(name, hold_file_name(holder).text) == 0;
    return is_valid ? std::optional(holder) : std::nullopt;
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
    return conflicts(file, range_of(HoldLock::family, F_RDLCK));
}

bool set_group_pin(int run_directory, Guid port, const Gid& mgid, bool is_pinned)
{
    struct flock range = range_of(port, mgid, is_pinned ? F_RDLCK : F_UNLCK);
    return fcntl(run_directory, F_OFD_SETLK, &range) == 0;
}

bool is_group_pinned(int run_directory, Guid port, const Gid& mgid)
{
    return conflicts(run_directory, range_of(port, mgid, F_WRLCK));
}

std::optional<HoldHeader> read_hold_header(int file)
{
    Checksummed<HoldHeader> header;
    // A read that overlaps a write can be torn.
    for (int tries = 0; tries < 2; ++tries)
        if (pread(file, &header, sizeof header, 0) == sizeof header && header.is_valid())
            return header.content;
    return {};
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
    while (const dirent* entry = stream_ ? readdir(stream_) : nullptr)
        if (const auto holder = holder_named(entry->d_name))
            return holder;
    return {};
}

} // namespace sacache
