#pragma once

#include "support/wait.hpp"

#include <optional>
#include <poll.h>
#include <span>
#include <string>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <system_error>
#include <unistd.h>

namespace sacache::test {

template <typename Result>
Result or_throw(Result result, const std::string& what)
{
    if (result < 0)
        throw std::system_error(errno, std::generic_category(), what);
    return result;
}

inline sockaddr_un socket_address(const std::string& path)
{
    sockaddr_un address{AF_UNIX};
    if (path.copy(address.sun_path, sizeof address.sun_path - 1) < path.size())
        throw std::length_error(path + " is too long for a socket; set TMPDIR to a shorter path");
    return address;
}

// For its owner alone, like a umad device.
inline int listen_at(const std::string& path, int type)
{
    const auto address = socket_address(path);
    const int listener = or_throw(socket(AF_UNIX, type | SOCK_CLOEXEC, 0), "socket");
    or_throw(bind(listener, reinterpret_cast<const sockaddr*>(&address), sizeof address), "bind " + path);
    or_throw(chmod(path.c_str(), 0600), "chmod " + path);
    or_throw(listen(listener, SOMAXCONN), "listen");
    return listener;
}

// A stream socket, or -1 if nobody listens.
inline int try_to_connect(const std::string& path)
{
    const auto address = socket_address(path);
    const int stream = or_throw(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket");
    if (connect(stream, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0)
        return stream;
    close(stream);
    return -1;
}

// Without a deadline it waits for the fds alone.
inline void poll_until(std::span<pollfd> fds, std::optional<Clock::time_point> deadline)
{
    const std::chrono::nanoseconds left = std::max(deadline.value_or(Clock::time_point()) - Clock::now(), {});
    const timespec limit{left / 1s, (left % 1s).count()};
    ppoll(fds.data(), fds.size(), deadline ? &limit : nullptr, nullptr);
}

} // namespace sacache::test
