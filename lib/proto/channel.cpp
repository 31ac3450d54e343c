#include "proto/channel.hpp"

#include <algorithm>
#include <cstdlib>
#include <sys/socket.h>

namespace sacache {
namespace {

// Room for one descriptor. Padding lets the kernel put in a second.
struct alignas(cmsghdr) FdCarrier {
    char bytes[CMSG_SPACE(sizeof(int))];
};

Transfer failed_transfer()
{
    return errno == EAGAIN || errno == EINTR ? Transfer::would_block : Transfer::broken;
}

void take_attached(msghdr& packet, Fd& attached)
{
    const cmsghdr* control = CMSG_FIRSTHDR(&packet);
    if (!control || control->cmsg_level != SOL_SOCKET || control->cmsg_type != SCM_RIGHTS)
        return;
    for (std::size_t at = 0; CMSG_LEN(at + sizeof(int)) <= control->cmsg_len; at += sizeof(int))
        attached.reset(load<int>(CMSG_DATA(control) + at));
}

} // namespace

Transfer send_message(int socket, Message& message, int attached_fd)
{
    do {
        const Bytes part = message.body.first(std::min(message.body.size(), max_packet_body));
        MessageHeader header{.type = message.type, .continued = part.size() < message.body.size(), .id = message.id};
        iovec parts[] = {{&header, sizeof header}, {const_cast<std::uint8_t*>(part.data()), part.size()}};
        msghdr packet{.msg_iov = parts, .msg_iovlen = 2};

        FdCarrier carrier{};
        if (attached_fd >= 0) {
            packet.msg_control = &carrier;
            packet.msg_controllen = sizeof carrier;
            cmsghdr* control = CMSG_FIRSTHDR(&packet);
            control->cmsg_len = CMSG_LEN(sizeof(int));
            control->cmsg_level = SOL_SOCKET;
            control->cmsg_type = SCM_RIGHTS;
            store(CMSG_DATA(control), std::exchange(attached_fd, -1));
        }
        if (sendmsg(socket, &packet, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
            return failed_transfer();
        message.body = message.body.subspan(part.size());
    } while (!message.body.empty());
    return Transfer::done;
}

MessageReader::~MessageReader()
{
    std::free(buffer_);
}

bool MessageReader::make_room()
{
    // After a long message the buffer shrinks again.
    const std::size_t needed = size_ + max_packet_body;
    if (needed <= capacity_ && (size_ != 0 || capacity_ == needed))
        return true;
    const std::size_t capacity = needed + size_;
    void* buffer = std::realloc(buffer_, capacity);
    if (!buffer)
        return false;
    buffer_ = static_cast<std::uint8_t*>(buffer);
    capacity_ = capacity;
    return true;
}

Transfer MessageReader::read(int socket, Message& message, Fd* attached)
{
    for (bool was_reset = false;;) {
        if (!make_room())
            return Transfer::broken;
        MessageHeader header;
        iovec parts[] = {{&header, sizeof header}, {buffer_ + size_, max_packet_body}};
        FdCarrier carrier;
        msghdr packet{.msg_iov = parts, .msg_iovlen = 2};
        if (attached) {
            packet.msg_control = &carrier;
            packet.msg_controllen = sizeof carrier;
        }
        const ssize_t received = recvmsg(socket, &packet, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
        // A peer that left without reading causes one error, ahead of what it had sent.
        if (received < 0 && errno == ECONNRESET && !std::exchange(was_reset, true))
            continue;
        if (received < 0)
            return failed_transfer();
        if (attached)
            take_attached(packet, *attached);
        if (static_cast<std::size_t>(received) < sizeof header || (packet.msg_flags & MSG_TRUNC) ||
            header.version != protocol_version)
            return Transfer::broken;

        const std::size_t part = received - sizeof header;
        size_ += part;
        if (size_ > max_body_ || (header.continued && part != max_packet_body))
            return Transfer::broken;
        if (!header.continued) {
            message = {header.type, header.id, {buffer_, std::exchange(size_, 0)}};
            return Transfer::done;
        }
    }
}

} // namespace sacache
