/*
 * Many processes behind one Service ID, told apart by the private data of a request.
 *
 * This cannot work where the kernel's ib_cm is loaded, since that owns the CM class. It is for programs that speak CM
 * through libibumad: they register for the class with the Send method as usual, listen with the call below, and then
 * get their own requests, and the later MADs of their own connections, from umad_recv().
 *
 * Link with `pkg-config --libs sacache-cm`. The functions are thread-safe, and keep errno.
 */
#ifndef SACACHE_CM_H
#define SACACHE_CM_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* All the private data of a REQ, and the start of that of a SIDR_REQ. */
#define SACACHE_CM_PRIVATE_SIZE 92

/* A request matches if it equals both values in the bits that their masks have set. */
struct sacache_cm_filter {
    uint64_t service_id;   /* In the host's byte order, like its mask. */
    uint64_t service_mask; /* Zero stands for all bits. */
    uint8_t private_data[SACACHE_CM_PRIVATE_SIZE];
    uint8_t private_mask[SACACHE_CM_PRIVATE_SIZE];
};

/*
 * `port_id` is from umad_open_port(). Returns a positive handle, or:
 *   -EADDRINUSE    some request could match both this filter and an existing one
 *   -EBUSY         ib_cm, or a program without this plug-in, owns the port's CM class
 *   -ENOTCONN      the program has not registered for the class, with the Send method
 *   -EDQUOT        the user has max_listens listens already
 *   -ECONNREFUSED  no agent answers
 *   -ENODEV        sacache does not serve that port in this process
 *   -EINVAL, -ENOMEM
 * The listen ends with sacache_cm_unlisten(), the registration, the port or the process. A forked child has none.
 */
int sacache_cm_listen(int port_id, const struct sacache_cm_filter* filter);

/* Connections that the listen has brought go on. Returns 0, -ENOENT or -ENODEV. */
int sacache_cm_unlisten(int port_id, int handle);

/* A sentence about a result of these functions. */
const char* sacache_cm_strerror(int result);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
