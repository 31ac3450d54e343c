#include "agent/relay/group_socket.hpp"

#include "base/text/text.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <net/if.h>
#include <sys/epoll.h>

namespace sacache::relay {

GroupSocket::GroupSocket(EventLoop& loop, const RelaySettings& settings, Receiver receiver)
    : loop_(loop), settings_(settings), receiver_(std::move(receiver))
{
    if (in_addr four; inet_pton(AF_INET, settings.group.c_str(), &four) == 1) {
        group_.four = {AF_INET, htons(settings.udp_port), four};
    } else {
        group_.six = {AF_INET6, htons(settings.udp_port)};
        inet_pton(AF_INET6, settings.group.c_str(), &group_.six.sin6_addr);
    }
    maintain();
}

void GroupSocket::maintain()
{
    const unsigned interface = if_nametoindex(settings_.interface.c_str());
    if (std::exchange(interface_, interface) == interface && watch_)
        return;
    watch_.reset();
    if (interface == 0 || !open()) {
        note_failure("use");
        return socket_.reset();
    }
    problem_.clear();
    watch_.emplace(loop_, socket_.get(), EPOLLIN, [this](std::uint32_t) { read_ready(); });
}

// Multicast keeps its default hop limit of one, and is looped back to the other ports' listeners on this host.
bool GroupSocket::open()
{
    socket_.reset(socket(group_.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    const auto set = [this](int level, int option, const auto& value) {
        return setsockopt(socket_.get(), level, option, &value, sizeof value) == 0;
    };
    if (!socket_ || setsockopt(socket_.get(), SOL_SOCKET, SO_BINDTODEVICE, settings_.interface.data(),
                               settings_.interface.size()) != 0)
        return false;
    // Room for a storm of notices, as far as the host's limits go.
    set(SOL_SOCKET, SO_RCVBUF, 1 << 20);
    set(SOL_SOCKET, SO_SNDBUF, 1 << 20);
    if (settings_.role == RelaySettings::Role::relay)
        return true;

    group_req membership{interface_};
    store(&membership.gr_group, group_);
    return set(SOL_SOCKET, SO_REUSEADDR, 1) && bind(socket_.get(), &group_.any, sizeof group_) == 0 &&
           set(is_six() ? IPPROTO_IPV6 : IPPROTO_IP, MCAST_JOIN_GROUP, membership);
}

void GroupSocket::send(Bytes datagram, const Address& to)
{
    if (!socket_)
        return;
    if (sendto(socket_.get(), datagram.data(), datagram.size(), 0, &to.any, sizeof to) >= 0)
        problem_.clear();
    else if (errno != EAGAIN && settings_.role == RelaySettings::Role::relay)
        note_failure("send on");
}

void GroupSocket::read_ready()
{
    constexpr int batch = 64;
    // Longer than any datagram of ours, so one that is cut is malformed.
    std::array<std::uint8_t, 2'048> buffer;
    for (int i = 0; i < batch; ++i) {
        Address from{};
        socklen_t size = sizeof from;
        const ssize_t length = recvfrom(socket_.get(), buffer.data(), buffer.size(), 0, &from.any, &size);
        if (length < 0)
            return;
        receiver_(Bytes(buffer).first(length), from);
    }
}

void GroupSocket::note_failure(const char* action)
{
    const int cause = errno;
    problem_ = fmt::format("cannot {} interface {}: {}", action, printable(settings_.interface), std::strerror(cause));
}

} // namespace sacache::relay
