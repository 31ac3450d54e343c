#include "integration/relay/network.hpp"

#include "agent/config/relay_settings.hpp"
#include "base/fd.hpp"
#include "support/files.hpp"
#include "support/process.hpp"

#include <arpa/inet.h>
#include <cstring>
#include <poll.h>
#include <random>
#include <sched.h>

namespace sacache::test {
namespace {

bool is_in_private_network = false;

sockaddr_in group_at(int udp_port)
{
    return {AF_INET, htons(udp_port), {inet_addr(RelaySettings().group.c_str())}};
}

Fd loopback_socket()
{
    if (!is_in_private_network)
        throw std::logic_error("tests send UDP only in a network namespace of their own");
    Fd fd(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (setsockopt(fd.get(), SOL_SOCKET, SO_BINDTODEVICE, "lo", 2) != 0)
        throw std::system_error(errno, std::generic_category(), "cannot make a socket on lo");
    return fd;
}

void send_datagram(int fd, const std::string& bytes, const sockaddr_in& to)
{
    sendto(fd, bytes.data(), bytes.size(), 0, reinterpret_cast<const sockaddr*>(&to), sizeof to);
}

std::string receive_datagram(int fd, sockaddr_in* from = nullptr)
{
    std::string bytes(2'048, 0);
    socklen_t size = sizeof *from;
    bytes.resize(std::max<ssize_t>(
        0, recvfrom(fd, bytes.data(), bytes.size(), 0, reinterpret_cast<sockaddr*>(from), from ? &size : nullptr)));
    return bytes;
}

bool run_ip(const std::string& batch)
{
    Process ip({{"sh", "-c", "PATH=$PATH:/usr/sbin:/sbin exec ip -batch -"}});
    ip.write(batch);
    return ip.finish().status == 0;
}

} // namespace

std::string enter_private_network()
{
    const std::string user = std::to_string(geteuid());
    const std::string group = std::to_string(getegid());
    if (unshare(CLONE_NEWNET) != 0) {
        if (unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0)
            return std::string("cannot make a network namespace: ") + std::strerror(errno);
        try {
            write_file("/proc/self/setgroups", "deny");
            write_file("/proc/self/uid_map", "0 " + user + " 1");
            write_file("/proc/self/gid_map", "0 " + group + " 1");
        } catch (const std::runtime_error& error) {
            return std::string("cannot set up a user namespace: ") + error.what();
        }
    }
    is_in_private_network = true;
    // Multicast takes no source address whose scope is only the host.
    return run_ip("link set lo up multicast on\naddress add 192.0.2.1/24 dev lo scope global\n")
               ? ""
               : "cannot set up lo in a network namespace";
}

bool add_ipv6_link()
{
    const std::string near = near_end, far = far_end;
    return is_in_private_network && run_ip("link add name " + near + " type veth peer name " + far + "\nlink set " +
                                           near + " up\nlink set " + far + " up\naddress add fe80::1/64 dev " + near +
                                           " nodad\naddress add fe80::2/64 dev " + far + " nodad\n");
}

void send_to_group(int udp_port, const std::string& bytes)
{
    send_datagram(loopback_socket().get(), bytes, group_at(udp_port));
}

BadNetwork::BadNetwork(int relay_port, int listeners)
{
    Fd from_relay = loopback_socket();
    const sockaddr_in group = group_at(relay_port);
    const ip_mreq membership{group.sin_addr, {htonl(INADDR_LOOPBACK)}};
    if (bind(from_relay.get(), reinterpret_cast<const sockaddr*>(&group), sizeof group) != 0 ||
        setsockopt(from_relay.get(), IPPROTO_IP, IP_ADD_MEMBERSHIP, &membership, sizeof membership) != 0)
        throw std::system_error(errno, std::generic_category(), "cannot join the relay's group");
    thread_ = std::thread(
        [this, fd = std::move(from_relay), relay_port, listeners] { carry(fd.get(), relay_port, listeners); });
}

BadNetwork::~BadNetwork()
{
    stopping_ = true;
    thread_.join();
}

void BadNetwork::carry(int from_relay, int relay_port, int listeners)
{
    const Fd outlet = loopback_socket();
    std::mt19937 random(30);
    // For each listener, and last for the relay.
    std::vector<std::string> held(listeners + 1);
    const auto forward = [&](int index, const std::string& bytes, const sockaddr_in& to) {
        const auto strikes = [&] { return random() % 100 < faults; };
        if (strikes())
            return;
        if (held[index].empty() && strikes())
            return void(held[index] = bytes);
        for (int copies = strikes() ? 2 : 1; copies > 0; --copies)
            send_datagram(outlet.get(), bytes, to);
        if (!held[index].empty())
            send_datagram(outlet.get(), std::exchange(held[index], {}), to);
    };

    sockaddr_in relay{};
    while (!stopping_) {
        pollfd ready[] = {{from_relay, POLLIN}, {outlet.get(), POLLIN}};
        poll(ready, 2, 50);
        if (const std::string news = receive_datagram(from_relay, &relay); !news.empty()) {
            for (int index = 0; index < listeners; ++index)
                forward(index, news, group_at(relay_port + 1 + index));
        }
        if (const std::string request = receive_datagram(outlet.get()); !request.empty())
            forward(listeners, request, relay);
    }
}

} // namespace sacache::test
