// Only an IPoIB device has 20-byte hardware addresses, and it needs an adapter. So this widens, in the kernel's own
// neighbour messages, each Ethernet address 06:QQ:QQ:GG:GG:GG to that of queue pair 0xQQQQ at the simulated port whose
// GUID ends in GGGGGG. All else stays as the kernel sent it.
#include <dlfcn.h>
#include <linux/rtnetlink.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>

enum { ethernet_size = 6, ipoib_size = 20, marker = 0x06 };

static int is_route_socket(int fd)
{
    int domain = 0;
    int protocol = 0;
    socklen_t size = sizeof domain;
    return getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &size) == 0 && domain == AF_NETLINK &&
           getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &size) == 0 && protocol == NETLINK_ROUTE;
}

// Returns by how much the message has grown. The datagram ends at `end`, and has room to grow.
static int widen(struct nlmsghdr* message, const char* end)
{
    if (message->nlmsg_type != RTM_NEWNEIGH && message->nlmsg_type != RTM_DELNEIGH)
        return 0;
    int left = (int)NLMSG_PAYLOAD(message, sizeof(struct ndmsg));
    for (struct rtattr* each = (struct rtattr*)((char*)message + NLMSG_SPACE(sizeof(struct ndmsg))); RTA_OK(each, left);
         each = RTA_NEXT(each, left)) {
        uint8_t* mac = RTA_DATA(each);
        if (each->rta_type != NDA_LLADDR || RTA_PAYLOAD(each) != ethernet_size || mac[0] != marker)
            continue;
        const uint8_t wide[ipoib_size] = {0x80, 0, mac[1], mac[2], 0xfe, 0x80, 0, 0,      0,      0,
                                          0,    0, 0x00,   0x02,   0xc9, 0x03, 0, mac[3], mac[4], mac[5]};
        const int growth = ipoib_size - RTA_ALIGN(ethernet_size);
        char* rest = (char*)mac + RTA_ALIGN(ethernet_size);
        memmove(rest + growth, rest, end - rest);
        memcpy(mac, wide, sizeof wide);
        each->rta_len = RTA_LENGTH(ipoib_size);
        message->nlmsg_len += growth;
        return growth;
    }
    return 0;
}

ssize_t recvfrom(int fd, void* buffer, size_t room, int flags, __SOCKADDR_ARG sender, socklen_t* sender_size)
{
    __typeof__(recvfrom)* real = (__typeof__(recvfrom)*)dlsym(RTLD_NEXT, "recvfrom");
    if (!is_route_socket(fd))
        return real(fd, buffer, room, flags, sender, sender_size);

    // The kernel fills a listing's datagram to the size that is offered.
    ssize_t size = real(fd, buffer, room / 2, flags, sender, sender_size);
    for (ssize_t at = 0; at < size;) {
        struct nlmsghdr* message = (struct nlmsghdr*)((char*)buffer + at);
        size += widen(message, (char*)buffer + size);
        at += NLMSG_ALIGN(message->nlmsg_len);
    }
    return size;
}
