#include "base/bell.hpp"

#include "base/guest.hpp"

#include <sys/socket.h>
#include <sys/un.h>

namespace sacache {

bool Bell::open()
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

void Bell::close()
{
    socket_.reset();
    ringing_ = false;
}

bool Bell::ring()
{
    if (ringing_)
        return true;
    const Unobtrusive unobtrusive;
    ringing_ = socket_.still_ours() && send(socket_.get(), "", 1, MSG_DONTWAIT | MSG_NOSIGNAL) == 1;
    return ringing_;
}

void Bell::silence()
{
    if (!std::exchange(ringing_, false))
        return;
    const Unobtrusive unobtrusive;
    char sound = 0;
    if (socket_.still_ours())
        recv(socket_.get(), &sound, 1, MSG_DONTWAIT);
}

} // namespace sacache
