/* Makes a soft-RoCE port pass for InfiniBand: every MAD sent loops back, and every MAD received comes from the SM's
 * LID. It wraps read and write, below libibumad, so it works however the caller found the umad_* functions. */
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/umad.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#ifndef SM_LID
#define SM_LID 1
#endif

enum { GID_INDEX = 1, UMAD_MAJOR = 231 };
static const uint8_t own_gid[16] = {0xfd, [15] = 1}; /* as the guest script sets it up */

static int carries_mad(int fd, size_t size)
{
    struct stat file;
    return size >= sizeof(ib_user_mad_t) && !fstat(fd, &file) && S_ISCHR(file.st_mode) &&
           major(file.st_rdev) == UMAD_MAJOR;
}

ssize_t write(int fd, const void* data, size_t size)
{
    static ssize_t (*next)(int, const void*, size_t);
    if (!next)
        next = dlsym(RTLD_NEXT, "write");
    if (!carries_mad(fd, size))
        return next(fd, data, size);
    ib_user_mad_t* copy = malloc(size);
    if (!copy)
        return -1;
    memcpy(copy, data, size);
    copy->addr.grh_present = 1;
    copy->addr.gid_index = GID_INDEX;
    copy->addr.hop_limit = 64;
    memcpy(copy->addr.gid, own_gid, sizeof own_gid);
    ssize_t result = next(fd, copy, size);
    free(copy);
    return result;
}

ssize_t read(int fd, void* data, size_t size)
{
    static ssize_t (*next)(int, void*, size_t);
    if (!next)
        next = dlsym(RTLD_NEXT, "read");
    ssize_t result = next(fd, data, size);
    /* ENOSPC delivers the header too. */
    if ((result > 0 || (result < 0 && errno == ENOSPC)) && carries_mad(fd, size)) {
        ib_user_mad_t* mad = data;
        ib_mad_addr_t from = mad->addr;
        /* A send that timed out comes back with its own address, and keeps its LID. */
        mad->addr = (ib_mad_addr_t){.qpn = from.qpn,
                                    .qkey = from.qkey,
                                    .lid = mad->status ? from.lid : htobe16(SM_LID),
                                    .sl = from.sl,
                                    .path_bits = from.path_bits,
                                    .pkey_index = from.pkey_index};
    }
    return result;
}
