#pragma once

#include <cerrno>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <utility>

namespace sacache {

// Owns a file descriptor. Closing keeps errno, so a function can fail with an empty Fd and leave the cause there.
class Fd {
public:
    Fd() = default;
    explicit Fd(int fd) : fd_(fd) {}
    Fd(Fd&& other) noexcept : fd_(other.release()) {}
    Fd& operator=(Fd&& other) noexcept
    {
        reset(other.release());
        return *this;
    }
    ~Fd() { reset(); }

    int get() const { return fd_; }
    explicit operator bool() const { return fd_ >= 0; }
    int release() { return std::exchange(fd_, -1); }

    void reset(int fd = -1)
    {
        if (fd_ >= 0) {
            const int cause = errno;
#ifdef __SANITIZE_THREAD__
            // ThreadSanitizer has to see it, or takes the number's next use for a race.
            close(fd_);
#else
            // Not close(), which is a cancellation point, and which a preloaded library may claim.
            syscall(SYS_close, fd_);
#endif
            errno = cause;
        }
        fd_ = fd;
    }

    // The same file under a number of at least `lowest`.
    Fd at_least(int lowest) &&
    {
        return fd_ < 0 || fd_ >= lowest ? std::move(*this) : Fd(fcntl(fd_, F_DUPFD_CLOEXEC, lowest));
    }

private:
    int fd_ = -1;
};

// Tells one file from another, whatever its name or number.
struct FileId {
    dev_t device = 0;
    ino_t inode = 0;

    // Of `name` in the directory `fd`, or of `fd` itself. Empty if there is no such file.
    static FileId of(int fd, const char* name = "")
    {
        struct stat file;
        return fstatat(fd, name, &file, AT_EMPTY_PATH) == 0 ? FileId{file.st_dev, file.st_ino} : FileId{};
    }
    bool operator==(const FileId&) const = default;
};

// A descriptor kept inside somebody else's program, which may close it and reuse the number at any time.
class GuardedFd {
public:
    GuardedFd() = default;
    GuardedFd(const GuardedFd&) = delete;
    GuardedFd& operator=(const GuardedFd&) = delete;
    ~GuardedFd() { reset(); }

    // Keeps clear of 0 to 2, where a program that closed them would print into it.
    void reset(Fd fd = {})
    {
        still_ours();
        fd_ = std::move(fd).at_least(3);
        id_ = fd_ ? FileId::of(fd_.get()) : FileId{};
    }

    // Ask before each use. A number that has changed hands is forgotten, not closed.
    bool still_ours()
    {
        if (fd_ && FileId::of(fd_.get()) != id_)
            fd_.release();
        return static_cast<bool>(fd_);
    }

    int get() const { return fd_.get(); }
    explicit operator bool() const { return static_cast<bool>(fd_); }

private:
    Fd fd_;
    FileId id_;
};

} // namespace sacache
