#include "proto/run_directory.hpp"

#include "base/trust.hpp"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>

namespace sacache {
namespace {

constexpr Millis pause_after_start = 5'000;
constexpr char private_path_start[] = "/tmp/sacache-";

Fd new_socket()
{
    return Fd(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

// A socket's address holds 107 characters, so a longer path goes by way of the open directory.
sockaddr_un socket_address(const char* path, int directory)
{
    sockaddr_un address{.sun_family = AF_UNIX};
    constexpr int room = sizeof address.sun_path;
    if (std::snprintf(address.sun_path, room, "%s/%s", path, RunDirectory::socket_name) >= room)
        std::snprintf(address.sun_path, room, "/proc/self/fd/%d/%s", directory, RunDirectory::socket_name);
    return address;
}

bool set_mark(int lock, Millis value)
{
    // As the file's time, it needs no room on a full disk.
    const timespec times[] = {to_timespec(value), to_timespec(value)};
    return futimens(lock, times) == 0;
}

} // namespace

RunDirectory::RunDirectory()
{
    const char* chosen = secure_getenv("SACACHE_DIR");
    std::size_t used = 0;
    if (chosen && *chosen) {
        if (*chosen != '/') {
            if (!getcwd(path_, sizeof path_ - 1)) {
                path_[0] = 0;
                return;
            }
            used = std::strlen(path_);
            path_[used++] = '/';
        }
        used += std::snprintf(path_ + used, sizeof path_ - used, "%s", chosen);
    } else if (geteuid() == 0 || access(system_path, F_OK) == 0) {
        std::snprintf(path_, sizeof path_, "%s", system_path);
    } else {
        // Not XDG_RUNTIME_DIR or /dev/shm: batch jobs lack the one, and a logout empties both.
        std::snprintf(path_, sizeof path_, "%s%u", private_path_start, geteuid());
    }
    if (used >= sizeof path_)
        path_[0] = 0;
}

Fd RunDirectory::open() const
{
    // Anybody can plant a link under a name in /tmp.
    const bool is_in_tmp = std::strncmp(path_, private_path_start, sizeof private_path_start - 1) == 0;
    Fd directory(openat(AT_FDCWD, path_, O_RDONLY | O_DIRECTORY | O_CLOEXEC | (is_in_tmp ? O_NOFOLLOW : 0)));
    struct stat file;
    if (directory && (fstat(directory.get(), &file) != 0 || !is_trusted_file(file))) {
        errno = EPERM;
        return {};
    }
    return directory;
}

Fd RunDirectory::create() const
{
    if (Fd directory = open(); directory || errno != ENOENT || !*path_)
        return directory;

    char parent[sizeof path_];
    std::memcpy(parent, path_, sizeof parent);
    const mode_t mode = geteuid() == 0 ? 0755 : 0700;
    for (char* slash = parent; (slash = std::strchr(slash + 1, '/')) && slash[1];) {
        *slash = 0;
        mkdir(parent, mode);
        *slash = '/';
    }
    if (mkdir(path_, mode) != 0)
        return errno == EEXIST ? open() : Fd();
    // Whatever the umask: other users reach root's agent through it.
    chmod(path_, mode);
    return open();
}

Fd RunDirectory::connect(int directory) const
{
    Fd fd = new_socket();
    const sockaddr_un address = socket_address(path_, directory);
    if (!fd || ::connect(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
        return {};
    ucred peer{};
    socklen_t size = sizeof peer;
    if (getsockopt(fd.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || !is_trusted_user(peer.uid)) {
        errno = EPERM;
        return {};
    }
    return fd;
}

Fd RunDirectory::lock(int directory)
{
    Fd fd(openat(directory, lock_name, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600));
    return fd && flock(fd.get(), LOCK_EX | LOCK_NB) == 0 ? std::move(fd) : Fd();
}

Fd RunDirectory::listen(int directory) const
{
    Fd fd = new_socket();
    const sockaddr_un address = socket_address(path_, directory);
    unlinkat(directory, socket_name, 0);
    // Anybody who gets into the directory may connect: the agent checks each peer.
    if (!fd || bind(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
        fchmodat(directory, socket_name, 0666, 0) != 0 || ::listen(fd.get(), SOMAXCONN) != 0)
        return {};
    return fd;
}

bool RunDirectory::mark_start(int lock, Millis now)
{
    return set_mark(lock, now);
}

void RunDirectory::clear_start_mark(int lock)
{
    set_mark(lock, 0);
}

bool RunDirectory::started_lately(int directory, Millis now)
{
    struct stat file;
    if (fstatat(directory, lock_name, &file, 0) != 0 || file.st_mtim.tv_sec > now / 1000 + 1)
        return false;
    const Millis mark = file.st_mtim.tv_sec * 1000 + file.st_mtim.tv_nsec / 1'000'000;
    return mark > 0 && now - mark < pause_after_start;
}

} // namespace sacache
