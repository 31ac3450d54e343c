#include "agent/netlink/ls_socket.hpp"

#include <fmt/core.h>
#include <fstream>
#include <libmnl/libmnl.h>
#include <rdma/rdma_netlink.h>

namespace sacache {
namespace {

constexpr Millis usual_kernel_timeout = 2'000;
// For over a thousand requests, which can all be answered within the timeout.
constexpr int receive_buffer_size = 512 << 10;

using DatagramBuffer = std::array<nlmsghdr, 256>;

[[noreturn]] void fail_to_listen(int error)
{
    const char* cause =
        error == EPERM
            ? "the agent lacks CAP_NET_ADMIN (under systemd, install the drop-in netlink.conf and restart it)"
        : error == EPROTONOSUPPORT ? "the kernel has no RDMA netlink (is the ib_core module loaded?)"
        : error == EINVAL          ? "the kernel sends them only to the host's own network namespace"
                                   : std::strerror(error);
    throw std::runtime_error(fmt::format("cannot listen for the kernel's path queries: {}", cause));
}

} // namespace

LsSocket::LsSocket() : socket_(mnl_socket_open2(NETLINK_RDMA, SOCK_NONBLOCK | SOCK_CLOEXEC), mnl_socket_close)
{
    if (!socket_ || mnl_socket_bind(socket_.get(), 0, MNL_SOCKET_AUTOPID) != 0)
        fail_to_listen(errno);

    // This comes first, since it fails wherever a reply would. The kernel has acknowledged it when the send returns.
    send(ls_set_timeout(kernel_timeout));
    DatagramBuffer ack;
    if (mnl_socket_recvfrom(socket_.get(), ack.data(), sizeof ack) < 0)
        fail_to_listen(errno);
    // Older kernels report success as a positive number.
    if (const int status = load<int>(mnl_nlmsg_get_payload(ack.data())); status < 0)
        fail_to_listen(-status);

    setsockopt(fd(), SOL_SOCKET, SO_RCVBUFFORCE, &receive_buffer_size, sizeof receive_buffer_size);
    int group = RDMA_NL_GROUP_LS;
    if (mnl_socket_setsockopt(socket_.get(), NETLINK_ADD_MEMBERSHIP, &group, sizeof group) != 0)
        fail_to_listen(errno);
}

LsSocket::~LsSocket()
{
    int group = RDMA_NL_GROUP_LS;
    mnl_socket_setsockopt(socket_.get(), NETLINK_DROP_MEMBERSHIP, &group, sizeof group);
    while (const auto requests = receive())
        for (const LsRequest& request : *requests)
            send(ls_decline(request.id));
    send(ls_set_timeout(usual_kernel_timeout));
}

int LsSocket::fd() const
{
    return mnl_socket_get_fd(socket_.get());
}

std::optional<std::vector<LsRequest>> LsSocket::receive()
{
    DatagramBuffer buffer;
    sockaddr_nl sender{};
    socklen_t sender_size = sizeof sender;
    const ssize_t size =
        recvfrom(fd(), buffer.data(), sizeof buffer, 0, reinterpret_cast<sockaddr*>(&sender), &sender_size);
    if (size < 0 && errno != ENOBUFS)
        return {};
    if (size >= 0 && sender.nl_pid == 0)
        return parse_ls_requests(bytes_of(buffer).first(size));
    ++(size < 0 ? overflows_ : ignored_);
    return std::vector<LsRequest>{};
}

void LsSocket::send(const LsMessage& message)
{
    mnl_socket_sendto(socket_.get(), message.data(), message.size());
}

std::size_t LsSocket::other_listeners() const
{
    std::ifstream sockets("/proc/net/netlink");
    std::size_t count = 0;
    for (std::string line; std::getline(sockets, line);) {
        unsigned protocol = 0, port = 0, groups = 0;
        count += std::sscanf(line.c_str(), "%*s %u %u %x", &protocol, &port, &groups) == 3 &&
                 protocol == NETLINK_RDMA && (groups & 1U << (RDMA_NL_GROUP_LS - 1)) &&
                 port != mnl_socket_get_portid(socket_.get());
    }
    return count;
}

} // namespace sacache
