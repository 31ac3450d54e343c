#include "base/wakeup_fd.hpp"

#include "base/thread_guards.hpp"

#include <sys/socket.h>
#include <sys/un.h>

namespace sacache {

bool WakeupFd::open()
{
    close();

    // Connected to itself, the socket hears nobody else.
    Fd fd(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    sockaddr_un name{.sun_family = AF_UNIX};
    auto* address = reinterpret_cast<sockaddr*>(&name);
    socklen_t size = sizeof name;
    if (fd && bind(fd.get(), address, sizeof name.sun_family) == 0 && getsockname(fd.get(), address, &size) == 0 &&
        connect(fd.get(), address, size) == 0)
        socket_.reset(std::move(fd));
    return static_cast<bool>(socket_);
}

void WakeupFd::close()
{
    socket_.reset();
    is_set_ = false;
}

bool WakeupFd::set()
{
    if (is_set_)
        return true;
    const ErrnoCancelGuard errno_guard;
    is_set_ = socket_.still_ours() && send(socket_.get(), "", 1, MSG_DONTWAIT | MSG_NOSIGNAL) == 1;
    return is_set_;
}

void WakeupFd::clear()
{
    if (!std::exchange(is_set_, false))
        return;
    const ErrnoCancelGuard errno_guard;
    char byte = 0;
    if (socket_.still_ours())
        recv(socket_.get(), &byte, 1, MSG_DONTWAIT);
}

} // namespace sacache
