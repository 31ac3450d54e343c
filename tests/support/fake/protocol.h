/* What device.c, in a client, and FakeDriver, in the test, say to each other.
 *
 * An open device is one SOCK_SEQPACKET connection. Towards the client it carries only MADs, so it is readable exactly
 * when the kernel's fd would be. Towards the driver it carries calls, each with a socket for its reply attached, so
 * that threads, forks and duplicates share the connection with no state of their own. */
#pragma once

#include <stdint.h>
#include <string.h>
#include <sys/socket.h>

#define FAKE_UMAD_ROOT_VARIABLE "FAKE_UMAD_ROOT"

/* A longer MAD comes as this much, with the whole of it in an attached memfd. */
enum { FAKE_UMAD_INLINE_SIZE = 64 + 256 };

enum fake_umad_operation { FAKE_UMAD_WRITE, FAKE_UMAD_REGISTER, FAKE_UMAD_UNREGISTER };

struct fake_umad_registration {
    uint64_t methods[2];
    uint32_t flags;
    uint8_t mgmt_class;
    uint8_t rmpp_version;
};

struct fake_umad_call {
    uint32_t operation;
    uint32_t size; /* of `umad` */
    union {
        uint8_t umad[FAKE_UMAD_INLINE_SIZE];
        struct fake_umad_registration registration;
        uint32_t agent;
    };
};

union fake_umad_control {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

/* Sends the parts as one message without waiting, with `attached` unless that is -1. */
static inline ssize_t fake_umad_send_parts(int socket, struct iovec* parts, size_t count, int attached)
{
    union fake_umad_control control;
    struct msghdr message;
    memset(&control, 0, sizeof control);
    memset(&message, 0, sizeof message);
    message.msg_iov = parts;
    message.msg_iovlen = count;
    if (attached >= 0) {
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        control.header.cmsg_len = CMSG_LEN(sizeof attached);
        memcpy(CMSG_DATA(&control.header), &attached, sizeof attached);
    }
    return sendmsg(socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static inline ssize_t fake_umad_send(int socket, const void* data, size_t size, int attached)
{
    struct iovec part = {(void*)data, size};
    return fake_umad_send_parts(socket, &part, 1, attached);
}

/* Takes one message without waiting. `*attached` is the fd that came with it, or -1. */
static inline ssize_t fake_umad_receive(int socket, void* data, size_t size, int* attached)
{
    struct iovec part = {data, size};
    union fake_umad_control control;
    struct msghdr message;
    memset(&message, 0, sizeof message);
    message.msg_iov = &part;
    message.msg_iovlen = 1;
    message.msg_control = &control;
    message.msg_controllen = sizeof control;
    ssize_t result = recvmsg(socket, &message, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
    *attached = -1;
    if (result >= 0 && message.msg_controllen >= CMSG_LEN(sizeof(int)))
        memcpy(attached, CMSG_DATA(&control.header), sizeof(int));
    return result;
}
