#include "netlink/neighbour_table.hpp"

#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>
#include <system_error>

namespace sacache {
namespace {

// The states in which the kernel sends to the address that it has.
constexpr unsigned usable_states = NUD_REACHABLE | NUD_STALE | NUD_DELAY | NUD_PROBE | NUD_PERMANENT | NUD_NOARP;
// The kernel makes no part of a listing larger.
constexpr std::size_t max_datagram = 32 << 10;

NeighbourTable::Socket open_route_socket()
{
    return {mnl_socket_open2(NETLINK_ROUTE, SOCK_NONBLOCK | SOCK_CLOEXEC), mnl_socket_close};
}

struct NeighbourRequest {
    NeighbourRequest(std::uint16_t type, std::uint16_t flags, std::uint32_t sequence)
    {
        header().nlmsg_len = MNL_NLMSG_HDRLEN + sizeof(ndmsg);
        header().nlmsg_type = type;
        header().nlmsg_flags = NLM_F_REQUEST | flags;
        header().nlmsg_seq = sequence;
    }

    nlmsghdr& header() { return buffer[0]; }
    ndmsg& entry() { return *static_cast<ndmsg*>(mnl_nlmsg_get_payload(buffer.data())); }
    bool send(mnl_socket* socket) { return mnl_socket_sendto(socket, buffer.data(), header().nlmsg_len) >= 0; }

    std::array<nlmsghdr, 4> buffer{};
};

// Empty if the message has no such attribute.
Bytes attribute_of(const nlmsghdr& message, std::uint16_t type)
{
    const auto* end = static_cast<const char*>(mnl_nlmsg_get_payload_tail(&message));
    for (const auto* each = static_cast<const nlattr*>(mnl_nlmsg_get_payload_offset(&message, sizeof(ndmsg)));
         mnl_attr_ok(each, static_cast<int>(end - reinterpret_cast<const char*>(each))); each = mnl_attr_next(each))
        if (mnl_attr_get_type(each) == type)
            return {static_cast<const std::uint8_t*>(mnl_attr_get_payload(each)), mnl_attr_get_payload_len(each)};
    return {};
}

} // namespace

IpAddress IpAddress::of(int family, const void* bytes)
{
    IpAddress address{static_cast<std::uint8_t>(family)};
    std::memcpy(address.bytes.data(), bytes, address.size());
    return address;
}

std::size_t IpAddress::size() const
{
    return family == AF_INET ? 4 : bytes.size();
}

NeighbourTable::NeighbourTable() : socket_(open_route_socket())
{
    if (!socket_ || mnl_socket_bind(socket_.get(), RTMGRP_NEIGH, MNL_SOCKET_AUTOPID) != 0 || !request_listing())
        throw std::system_error(errno, std::generic_category(), "cannot watch the kernel's neighbour table");
    read([](const Event&) {});
}

int NeighbourTable::fd() const
{
    return mnl_socket_get_fd(socket_.get());
}

void NeighbourTable::read(const Listener& listener)
{
    alignas(nlmsghdr) std::array<char, max_datagram> buffer;
    while (true) {
        sockaddr_nl sender{};
        socklen_t sender_size = sizeof sender;
        int size = static_cast<int>(
            recvfrom(fd(), buffer.data(), buffer.size(), 0, reinterpret_cast<sockaddr*>(&sender), &sender_size));
        if (size < 0 && errno == ENOBUFS)
            has_missed_events_ = true;
        // Listing starts only on an empty socket, so that no older event can follow it.
        else if (size < 0 && errno != EINTR && (!has_missed_events_ || is_listing_ || !request_listing()))
            return;

        const bool is_from_kernel = sender.nl_pid == 0;
        for (const auto* message = reinterpret_cast<const nlmsghdr*>(buffer.data());
             is_from_kernel && mnl_nlmsg_ok(message, size); message = mnl_nlmsg_next(message, &size))
            take(*message, listener);
    }
}

std::optional<Gid> NeighbourTable::find(const Neighbour& neighbour) const
{
    std::optional<Gid> gid;
    for (auto each = entries_.lower_bound(neighbour);
         each != entries_.end() && each->first.address == neighbour.address; ++each) {
        if (neighbour.interface != 0)
            return each->first == neighbour ? std::optional(each->second.hardware.gid) : std::nullopt;
        if (gid && gid != each->second.hardware.gid)
            return {};
        gid = each->second.hardware.gid;
    }
    return gid;
}

bool NeighbourTable::solicit(const Neighbour& neighbour)
{
    NeighbourRequest request(RTM_NEWNEIGH, NLM_F_CREATE | NLM_F_ACK, 0);
    request.entry() = {
        .ndm_family = neighbour.address.family, .ndm_ifindex = neighbour.interface, .ndm_flags = NTF_USE};
    mnl_attr_put(&request.header(), NDA_DST, neighbour.address.size(), neighbour.address.bytes.data());

    // The kernel has replied by the time that the send returns.
    const Socket socket = open_route_socket();
    std::array<nlmsghdr, 16> reply;
    if (!socket || !request.send(socket.get()))
        return false;
    const ssize_t size = mnl_socket_recvfrom(socket.get(), reply.data(), sizeof reply);
    return size > 0 && mnl_cb_run(reply.data(), size, 0, 0, nullptr, nullptr) != MNL_CB_ERROR;
}

bool NeighbourTable::request_listing()
{
    is_listing_ = NeighbourRequest(RTM_GETNEIGH, NLM_F_DUMP, ++listing_).send(socket_.get());
    has_missed_events_ = !is_listing_;
    return is_listing_;
}

void NeighbourTable::take(const nlmsghdr& message, const Listener& listener)
{
    if (message.nlmsg_type == RTM_NEWNEIGH || message.nlmsg_type == RTM_DELNEIGH)
        return update(message, listener);
    if (!is_listing_ || message.nlmsg_seq != listing_)
        return;
    is_listing_ = false;
    if (message.nlmsg_type == NLMSG_DONE)
        forget_unlisted(listener);
}

void NeighbourTable::update(const nlmsghdr& message, const Listener& listener)
{
    if (mnl_nlmsg_get_payload_len(&message) < sizeof(ndmsg))
        return;
    const auto& about = *static_cast<const ndmsg*>(mnl_nlmsg_get_payload(&message));
    const Bytes address = attribute_of(message, NDA_DST);
    if ((about.ndm_family != AF_INET && about.ndm_family != AF_INET6) || (about.ndm_flags & NTF_PROXY) ||
        address.size() != IpAddress{about.ndm_family}.size())
        return;

    const bool exists = message.nlmsg_type == RTM_NEWNEIGH;
    std::optional<HardwareAddress> hardware;
    if (const Bytes bytes = attribute_of(message, NDA_LLADDR);
        exists && (about.ndm_state & usable_states) && bytes.size() == sizeof(HardwareAddress))
        hardware = load<HardwareAddress>(bytes.data());
    // Broadcast and multicast addresses have entries too.
    if (hardware && (hardware->gid.is_multicast() || hardware->gid.is_zero()))
        hardware.reset();

    Event event{.neighbour = {IpAddress::of(about.ndm_family, address.data()), about.ndm_ifindex},
                .is_incomplete = exists && !(about.ndm_state & (usable_states | NUD_FAILED))};
    // A failed entry comes without its address, so only the entry that we had can name the GID.
    if (const auto old = entries_.find(event.neighbour); old != entries_.end() && old->second.hardware != hardware) {
        event.lost = old->second.hardware.gid;
        entries_.erase(old);
    }
    if (hardware)
        entries_[event.neighbour] = {*hardware, listing_};
    listener(event);
}

void NeighbourTable::forget_unlisted(const Listener& listener)
{
    for (auto each = entries_.begin(); each != entries_.end();) {
        if (each->second.listing == listing_) {
            ++each;
            continue;
        }
        const Event event{.neighbour = each->first, .lost = each->second.hardware.gid};
        each = entries_.erase(each);
        listener(event);
    }
}

} // namespace sacache
