#include "agent/run_dir_lock.hpp"

#include "client/agent_launcher.hpp"

#include <cstring>
#include <fmt/core.h>
#include <stdexcept>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>

namespace sacache {
namespace {

Fd adopt_socket()
{
    int type = 0;
    socklen_t size = sizeof type;
    if (getsockopt(inherited_socket_fd, SOL_SOCKET, SO_TYPE, &type, &size) != 0 || type != SOCK_SEQPACKET)
        throw std::runtime_error("descriptor 3 is not a SOCK_SEQPACKET socket (a socket unit needs "
                                 "ListenSequentialPacket=; by hand, run plain `sacache agent`)");
    fcntl(inherited_socket_fd, F_SETFD, FD_CLOEXEC);
    fcntl(inherited_socket_fd, F_SETFL, O_NONBLOCK);
    return Fd(inherited_socket_fd);
}

} // namespace

RunDirLock::RunDirLock(bool self_started) : activated_(!self_started && sd_listen_fds(0) > 0)
{
    if (self_started || activated_)
        socket_ = adopt_socket();
    if (self_started)
        lock_.reset(inherited_lock_fd);
    open_directory();
    if (!lock_)
        take_lock();
    if (!socket_)
        listen();
    socket_file_ = id_of(RunDirectory::socket_name);
}

void RunDirLock::announce_ready() const
{
    RunDirectory::clear_start_mark(lock_.get());
}

bool RunDirLock::is_intact() const
{
    return id_of(RunDirectory::lock_name) == FileId::of(lock_.get()) &&
           id_of(RunDirectory::socket_name) == socket_file_;
}

void RunDirLock::restore()
{
    open_directory();
    if (id_of(RunDirectory::lock_name) != FileId::of(lock_.get()))
        take_lock();
    listen();
    socket_file_ = id_of(RunDirectory::socket_name);
    activated_ = false;
    announce_ready();
}

void RunDirLock::stop_listening()
{
    if (socket_ && !activated_ && is_intact())
        unlinkat(directory(), RunDirectory::socket_name, 0);
    socket_.reset();
}

void RunDirLock::open_directory()
{
    Fd opened = run_directory_.create();
    if (!opened && errno == EPERM)
        throw std::runtime_error(fmt::format(
            "cannot use the run directory {}: it must belong to you or to root, and be writable by nobody else",
            path()));
    if (!opened)
        throw std::runtime_error(fmt::format("cannot create the run directory {}: {} (set SACACHE_DIR to another)",
                                             path(), std::strerror(errno)));
    if (directory_)
        dup3(opened.get(), directory(), O_CLOEXEC);
    else
        directory_ = std::move(opened);
}

void RunDirLock::take_lock()
{
    Fd lock = RunDirectory::lock(directory());
    if (!lock && errno == EWOULDBLOCK)
        throw std::runtime_error(fmt::format("an agent is already running in {} (`sacache stop` ends it)", path()));
    if (!lock)
        throw std::runtime_error(fmt::format("cannot lock {}: {} (run as its owner, or set SACACHE_DIR to another)",
                                             path(), std::strerror(errno)));
    lock_ = std::move(lock);
}

void RunDirLock::listen()
{
    socket_ = run_directory_.listen(directory());
    if (!socket_)
        throw std::runtime_error(
            fmt::format("cannot listen on {}/{}: {}", path(), RunDirectory::socket_name, std::strerror(errno)));
}

// By path, since that is how clients find it.
FileId RunDirLock::id_of(const char* name) const
{
    return FileId::of(AT_FDCWD, fmt::format("{}/{}", path(), name).c_str());
}

} // namespace sacache
