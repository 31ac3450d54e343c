/*
 * sacache: InfiniBand paths and multicast groups from the host's cache of the Subnet Administrator (SA).
 *
 * Every call is thread-safe, keeps errno, and fails with a negative errno value. None is async-signal-safe or a
 * cancellation point. Set the `size` of each struct to its sizeof and zero the rest: zero always means the default.
 * A null pointer or a size that is too small gives -EINVAL; a field that this library does not know yet, -E2BIG.
 * Records are in network byte order; everything else is in the host's.
 *
 * Build with `pkg-config --cflags --libs sacache`. See sacache(3).
 */
#ifndef SACACHE_SACACHE_H
#define SACACHE_SACACHE_H

#include <infiniband/sa.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Ports */

/* A local port. A forked child may go on using it, but inherits no pending request and no event. */
struct sacache_port;

/* On whose behalf the requests are made, for the administrator's rules and counters. */
enum sacache_origin { SACACHE_ORIGIN_API, SACACHE_ORIGIN_IBACM, SACACHE_ORIGIN_KERNEL };

struct sacache_options {
    size_t size;
    const char* device; /* As in "mlx5_0". Null: libibumad's choice, the first with an active port. */
    int port_number;    /* 0: the first active one. */
    int origin;         /* enum sacache_origin */
};

/* `options` may be null. -ENODEV if there is no such port, or it is not InfiniBand. */
int sacache_open(const struct sacache_options* options, struct sacache_port** port);

/* Drops pending requests and events. Calls that are blocked return -ECANCELED; no other may run or follow. */
int sacache_close(struct sacache_port* port);

/* Paths */

/* The bits of a PathRecord's component mask. */
#define SACACHE_PATH_SERVICE_ID UINT64_C(0x000003)
#define SACACHE_PATH_DGID UINT64_C(0x000004)
#define SACACHE_PATH_SGID UINT64_C(0x000008)
#define SACACHE_PATH_DLID UINT64_C(0x000010)
#define SACACHE_PATH_SLID UINT64_C(0x000020)
#define SACACHE_PATH_RAW_TRAFFIC UINT64_C(0x000040)
#define SACACHE_PATH_FLOW_LABEL UINT64_C(0x000100)
#define SACACHE_PATH_HOP_LIMIT UINT64_C(0x000200)
#define SACACHE_PATH_TCLASS UINT64_C(0x000400)
#define SACACHE_PATH_REVERSIBLE UINT64_C(0x000800)
#define SACACHE_PATH_NUMB_PATH UINT64_C(0x001000)
#define SACACHE_PATH_PKEY UINT64_C(0x002000)
#define SACACHE_PATH_QOS_CLASS UINT64_C(0x004000)
#define SACACHE_PATH_SL UINT64_C(0x008000)
#define SACACHE_PATH_MTU_SELECTOR UINT64_C(0x010000)
#define SACACHE_PATH_MTU UINT64_C(0x020000)
#define SACACHE_PATH_RATE_SELECTOR UINT64_C(0x040000)
#define SACACHE_PATH_RATE UINT64_C(0x080000)
#define SACACHE_PATH_LIFETIME_SELECTOR UINT64_C(0x100000)
#define SACACHE_PATH_LIFETIME UINT64_C(0x200000)
#define SACACHE_PATH_PREFERENCE UINT64_C(0x400000)

/* SACACHE_MODE and the administrator's rules can only make a call use the cache less. */
enum sacache_mode {
    SACACHE_CACHED,    /* A cached answer will do. */
    SACACHE_REFRESH,   /* Ask the SA, and store the answer. */
    SACACHE_OFF,       /* Ask the SA directly, without the agent. */
    SACACHE_CACHE_ONLY /* Ask nobody: a miss gives -ENODATA. */
};

struct sacache_query {
    size_t size;
    uint64_t mask;               /* The fields of `path` that count. Needs DGID or DLID. */
    struct ibv_path_record path; /* Without SGID or SLID in the mask, the source is the port's own GID. */
    int mode;                    /* enum sacache_mode */
    unsigned max_age_ms;         /* How old a cached answer may be. 0: as the administrator allows. */
    unsigned timeout_ms;         /* From the call, for all tries together. 0: 7 seconds. */
    unsigned reserved;
};

/*
 * How a query succeeds. It fails with -ENXIO (the SA knows no such path), -ETIMEDOUT, -EBUSY (the SA says so),
 * -EREMOTEIO (it refuses the query), -ENETDOWN, or the reason why neither an agent nor the port can be reached.
 */
enum sacache_result {
    SACACHE_FETCHED, /* By way of the agent or the wire. */
    SACACHE_HIT,     /* From shared memory, with no system call and no allocation. */
    SACACHE_PENDING  /* Only from sacache_submit(). */
};

/* Waits for the path. */
int sacache_resolve(struct sacache_port* port, const struct sacache_query* query, struct ibv_path_record* path);

/* Waits for all, whose misses overlap. results[i] is what sacache_resolve() would return. Returns how many succeeded.
 */
int sacache_resolve_batch(struct sacache_port* port, const struct sacache_query* queries, size_t count,
                          struct ibv_path_record* paths, int* results);

/*
 * Never waits. SACACHE_HIT: `path` is filled in and no event follows. SACACHE_PENDING: exactly one
 * SACACHE_EVENT_RESOLVED with this context follows. If `path` is null, a hit comes as an event too.
 */
int sacache_submit(struct sacache_port* port, const struct sacache_query* query, void* context,
                   struct ibv_path_record* path);

/* Events */

enum sacache_event_type { SACACHE_EVENT_RESOLVED = 1 };

struct sacache_event {
    size_t size;
    int type;   /* enum sacache_event_type */
    int result; /* As from sacache_resolve(). */
    void* context;
    struct ibv_path_record path; /* Zero if `result` is negative. */
};

/* For poll, select or epoll: readable while an event waits. It belongs to the port; do not read or close it. */
int sacache_get_fd(struct sacache_port* port);

/* Takes the oldest event. Never waits: -EAGAIN if there is none. */
int sacache_get_event(struct sacache_port* port, struct sacache_event* event);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
