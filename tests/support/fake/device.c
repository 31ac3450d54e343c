/* Preloaded below libibumad: turns InfiniBand's part of /sys and /dev into the files and sockets under $FAKE_UMAD_ROOT.
 */
#undef _FILE_OFFSET_BITS /* open and open64 are both defined here, each under its own name */
#undef _FORTIFY_SOURCE
#include "support/fake/protocol.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <rdma/ib_user_mad.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

/* The definition that this library hides. */
#define NEXT(name)                                                                                                     \
    ({                                                                                                                 \
        static void* found;                                                                                            \
        if (!found)                                                                                                    \
            found = dlsym(RTLD_NEXT, #name);                                                                           \
        (__typeof__(&(name)))found;                                                                                    \
    })

/* The inode of the device that each fd was opened on. It is checked on use, so close needs no wrapper. */
static ino_t devices[4096];

static int tracked(int fd)
{
    return fd >= 0 && (size_t)fd < sizeof devices / sizeof *devices;
}

static ino_t socket_inode(int fd)
{
    struct stat file;
    return fstat(fd, &file) == 0 && S_ISSOCK(file.st_mode) ? file.st_ino : 0;
}

static int is_device(int fd)
{
    if (!tracked(fd) || !devices[fd])
        return 0;
    int saved = errno;
    if (socket_inode(fd) != devices[fd])
        devices[fd] = 0;
    errno = saved;
    return devices[fd] != 0;
}

static int starts_with(const char* text, const char* prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static const char* redirect(const char* path, char moved[PATH_MAX])
{
    const char* root = NULL;
    if (starts_with(path, "/sys/class/infiniband") || starts_with(path, "/dev/infiniband"))
        root = getenv(FAKE_UMAD_ROOT_VARIABLE);
    return root && snprintf(moved, PATH_MAX, "%s%s", root, path) < PATH_MAX ? moved : path;
}

static int fail(int error)
{
    errno = error;
    return -1;
}

/* The mode of the socket file decides who may connect, as the device's mode decides who may open it. */
static int open_device(const char* path, int flags)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address.sun_path)
        return fail(ENAMETOOLONG);
    memcpy(address.sun_path, path, strlen(path));
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | (flags & O_CLOEXEC ? SOCK_CLOEXEC : 0), 0);
    if (fd < 0)
        return -1;
    if (!tracked(fd) || connect(fd, (struct sockaddr*)&address, sizeof address) < 0) {
        int error = tracked(fd) ? errno : EMFILE;
        close(fd);
        return fail(error == ECONNREFUSED ? ENXIO : error);
    }
    fcntl(fd, F_SETFL, flags & O_NONBLOCK);
    devices[fd] = socket_inode(fd);
    return fd;
}

static int open_file(const char* path, int flags, va_list rest)
{
    char moved[PATH_MAX];
    mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
    const char* target = redirect(path, moved);
    if (target != path && starts_with(path, "/dev/infiniband/umad") && !(flags & O_PATH))
        return open_device(target, flags);
    return NEXT(open64)(target, flags, mode);
}

#define DEFINE_OPEN(name)                                                                                              \
    int name(const char* path, int flags, ...)                                                                         \
    {                                                                                                                  \
        va_list rest;                                                                                                  \
        va_start(rest, flags);                                                                                         \
        int fd = open_file(path, flags, rest);                                                                         \
        va_end(rest);                                                                                                  \
        return fd;                                                                                                     \
    }
DEFINE_OPEN(open)
DEFINE_OPEN(open64)

#define DEFINE_REDIRECT(type, name, parameters, ...)                                                                   \
    type name parameters                                                                                               \
    {                                                                                                                  \
        char moved[PATH_MAX];                                                                                          \
        return NEXT(name)(redirect(path, moved), ##__VA_ARGS__);                                                       \
    }
typedef int entry_filter(const struct dirent*);
typedef int entry_order(const struct dirent**, const struct dirent**);
DEFINE_REDIRECT(DIR*, opendir, (const char* path))
DEFINE_REDIRECT(int, scandir, (const char* path, struct dirent*** names, entry_filter* filter, entry_order* order),
                names, filter, order)
DEFINE_REDIRECT(int, stat, (const char* path, struct stat* file), file)
DEFINE_REDIRECT(int, stat64, (const char* path, struct stat64* file), file)
DEFINE_REDIRECT(int, access, (const char* path, int mode), mode)
DEFINE_REDIRECT(FILE*, fopen, (const char* path, const char* mode), mode)
DEFINE_REDIRECT(FILE*, fopen64, (const char* path, const char* mode), mode)

int dup(int fd)
{
    int copy = NEXT(dup)(fd);
    if (tracked(copy))
        devices[copy] = is_device(fd) ? devices[fd] : 0;
    return copy;
}

/* Returns the driver's result, or -1 with errno set. Like a system call, it is neither interrupted nor cancelled, and
 * it reads the caller's buffer at the moment when the call takes effect. */
static int call_driver(int fd, enum fake_umad_operation operation, const void* argument, size_t size)
{
    struct fake_umad_call call = {.operation = operation, .size = size};
    struct iovec parts[] = {{&call, offsetof(struct fake_umad_call, umad)}, {(void*)argument, size}};
    int saved = errno;
    int reply[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, reply) < 0)
        return -1;
    int cancellation;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    while (fake_umad_send_parts(fd, parts, 2, reply[1]) < 0 && errno == EAGAIN)
        poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
    close(reply[1]);
    int32_t result = -EIO; /* stays so if the device is gone */
    while (recv(reply[0], &result, sizeof result, 0) < 0 && errno == EINTR) {
    }
    close(reply[0]);
    pthread_setcancelstate(cancellation, NULL);
    errno = saved;
    return result < 0 ? fail(-result) : result;
}

ssize_t write(int fd, const void* data, size_t size)
{
    if (!is_device(fd))
        return NEXT(write)(fd, data, size);
    if (size > FAKE_UMAD_INLINE_SIZE)
        return fail(EINVAL); /* requests of several segments are not modelled */
    return call_driver(fd, FAKE_UMAD_WRITE, data, size) < 0 ? -1 : (ssize_t)size;
}

ssize_t read(int fd, void* data, size_t size)
{
    if (!is_device(fd))
        return NEXT(read)(fd, data, size);
    union {
        struct ib_user_mad_hdr header;
        uint8_t bytes[FAKE_UMAD_INLINE_SIZE];
    } first;
    ssize_t length = recv(fd, &first, sizeof first, MSG_PEEK);
    if (length <= 0)
        return fail(length < 0 && errno != ECONNRESET ? errno : EIO);
    if (size < (size_t)length)
        return fail(EINVAL);
    if (length == FAKE_UMAD_INLINE_SIZE && size < first.header.length) {
        memcpy(data, &first, sizeof first);
        return fail(ENOSPC);
    }
    int whole;
    length = fake_umad_receive(fd, data, size, &whole);
    if (whole >= 0) {
        length = pread(whole, data, size, 0);
        close(whole);
    }
    return length;
}

static int register_agent(int fd, struct fake_umad_registration registration, uint32_t* agent)
{
    int id = call_driver(fd, FAKE_UMAD_REGISTER, &registration, sizeof registration);
    if (id < 0)
        return -1;
    *agent = id;
    return 0;
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list rest;
    va_start(rest, request);
    void* argument = va_arg(rest, void*);
    va_end(rest);
    if (!is_device(fd))
        return NEXT(ioctl)(fd, request, argument);

    struct ib_user_mad_reg_req* first = argument;
    struct ib_user_mad_reg_req2* second = argument;
    struct fake_umad_registration wanted = {{0, 0}, 0, 0, 0};
    switch (request) {
    case IB_USER_MAD_ENABLE_PKEY:
        return 0;
    case IB_USER_MAD_REGISTER_AGENT:
        memcpy(wanted.methods, first->method_mask, sizeof wanted.methods);
        wanted.mgmt_class = first->mgmt_class;
        wanted.rmpp_version = first->rmpp_version;
        return register_agent(fd, wanted, &first->id);
    case IB_USER_MAD_REGISTER_AGENT2:
        memcpy(wanted.methods, second->method_mask, sizeof wanted.methods);
        wanted.flags = second->flags;
        wanted.mgmt_class = second->mgmt_class;
        wanted.rmpp_version = second->rmpp_version;
        return register_agent(fd, wanted, &second->id);
    case IB_USER_MAD_UNREGISTER_AGENT:
        return call_driver(fd, FAKE_UMAD_UNREGISTER, argument, sizeof(uint32_t));
    default:
        return fail(ENOTTY);
    }
}
