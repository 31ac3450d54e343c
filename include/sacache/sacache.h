/*
 * sacache: InfiniBand paths and multicast groups from the host's cache of the Subnet Administrator (SA).
 *
 * Every call is thread-safe, keeps errno, and fails with a negative errno value. None is async-signal-safe or a
 * cancellation point. Records are in network byte order, and everything else is in the host's.
 *
 * Set the `size` of each struct to its sizeof and zero the rest: zero always means the default. A null pointer or a
 * size that is too small gives -EINVAL. A nonzero field that this library does not know yet gives -E2BIG.
 *
 * Build with `pkg-config --cflags --libs sacache`.
 */
#ifndef SACACHE_SACACHE_H
#define SACACHE_SACACHE_H

#include <infiniband/sa.h>
#include <infiniband/umad_sa_mcm.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Ports */

/*
 * A local port. Its first miss or watch starts one thread, with all signals blocked. A forked child may go on using the
 * port and its descriptor, but inherits no pending request, event or watch.
 */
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

/* Drops pending requests, events and watches. Calls that are blocked return -ECANCELED; no other may run or follow. */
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
 * How a query succeeds. It fails with -ENXIO if the SA knows no such path, -ETIMEDOUT if the SA is silent, -EBUSY if it
 * is busy, -EREMOTEIO if it refuses the query, and -ENETDOWN if the port is not active. With no agent, the library
 * opens the umad device and asks the SA itself. -EACCES means that the user may not open it, and that there is no agent
 * or the call needs more than `path_readers` allows.
 */
enum sacache_result {
    SACACHE_FETCHED, /* By way of the agent or the wire. */
    SACACHE_HIT,     /* From shared memory, with no system call and no allocation. */
    SACACHE_PENDING  /* Only from sacache_submit(). */
};

/* Waits for the path. */
int sacache_resolve(struct sacache_port* port, const struct sacache_query* query, struct ibv_path_record* path);

/*
 * Waits for all the paths, with up to 128 misses under way. Timeouts count from the start of the batch. results[i] is
 * what sacache_resolve() would return. Returns how many succeeded.
 */
int sacache_resolve_batch(struct sacache_port* port, const struct sacache_query* queries, size_t count,
                          struct ibv_path_record* paths, int* results);

/*
 * Never waits. SACACHE_HIT: `path` is filled in and no event follows. SACACHE_PENDING: exactly one
 * SACACHE_EVENT_RESOLVED with this context follows. If `path` is null, a hit comes as an event too.
 */
int sacache_submit(struct sacache_port* port, const struct sacache_query* query, void* context,
                   struct ibv_path_record* path);

/*
 * Drops all that the host has cached for the path's DGID, as after a connection over it has failed. Nothing older is
 * served once this returns 0. It costs every program on the host a query, so users other than root and the agent's
 * owner get -EAGAIN beyond 64 calls at once or 16 a second. SACACHE_REFRESH has no such limit.
 */
int sacache_invalidate(struct sacache_port* port, const struct ibv_path_record* path);

/* Warming */

#define SACACHE_WARM_PKEY 1U
#define SACACHE_WARM_SERVICE_ID 2U

struct sacache_warm_request {
    size_t size;
    /* Each is a GID, a GUID, a LID, a node name or a Slurm hostlist. With none, the whole fabric is warmed. */
    const char* const* destinations;
    size_t destination_count;
    unsigned flags; /* SACACHE_WARM_*: for queries that name this P_Key or this ServiceID. */
    uint16_t pkey;
    uint64_t service_id;
    unsigned timeout_ms; /* 0: a minute. */
    unsigned stagger_ms; /* First waits a random part of this, so that a job's hosts do not ask at once. */

    /* Both run in the calling thread, and may be null. `total` is 0 while unknown; a nonzero result cancels. */
    int (*progress)(void* context, unsigned done, unsigned total);
    void (*problem)(void* context, const char* text);
    void* context;
};

/*
 * Fetches the paths to the destinations for every program on this host, and returns how many. Fails with -ENOENT if
 * some destination is unknown or has no path, or -ETIMEDOUT (the rest is warm either way); -ECANCELED; -EHOSTDOWN if
 * there is no agent and none can be started; -EOPNOTSUPP under SACACHE_MODE=off or observe.
 */
int sacache_warm(struct sacache_port* port, const struct sacache_warm_request* request);

/* Multicast */

struct sacache_membership {
    size_t size;
    /* UMAD_SA_MCM_COMP_MASK_*. MGID always counts. Unless named, PortGID is the port's and JoinState is full member. */
    uint64_t mask;
    struct umad_sa_mcmember_record record;
    unsigned timeout_ms; /* 0: 7 seconds. */
    unsigned reserved;
};

/*
 * The port stays a member until every process that has joined has left or ended; sacache_close() leaves no group.
 * Both calls wait, and fail as a query does. `granted` may be null.
 */
int sacache_join(struct sacache_port* port, const struct sacache_membership* membership,
                 struct umad_sa_mcmember_record* granted);
int sacache_leave(struct sacache_port* port, const struct sacache_membership* membership);

/* Events */

/*
 * Until sacache_unwatch(), an event comes each time the SA's answer turns out to differ from the last one, starting
 * from `in_use`. If that is null, the first answer is an event too. Only the query's mask and path count.
 */
int sacache_watch_path(struct sacache_port* port, const struct sacache_query* query,
                       const struct ibv_path_record* in_use, void* context);
/* The same for the group's own fields, such as its MLID. `in_use` is as sacache_join() granted it. */
int sacache_watch_group(struct sacache_port* port, const struct umad_sa_mcmember_record* in_use, void* context);
/* Ends the watches with this context, and drops their events. -ENOENT if there is none. */
int sacache_unwatch(struct sacache_port* port, void* context);

enum sacache_event_type { SACACHE_EVENT_RESOLVED = 1, SACACHE_EVENT_PATH_CHANGED, SACACHE_EVENT_GROUP_CHANGED };

struct sacache_event {
    size_t size;
    int type;   /* enum sacache_event_type */
    int result; /* As from sacache_resolve(). For a change it is 0, or -ENXIO if the path or group has gone. */
    void* context;
    /* The one that the type speaks of. Zero if `result` is negative. */
    struct ibv_path_record path;
    struct umad_sa_mcmember_record group;
};

/* For poll, select or epoll: readable while an event waits. It belongs to the port; do not read or close it. */
int sacache_get_fd(struct sacache_port* port);

/* Takes the oldest event. Never waits: -EAGAIN if there is none. */
int sacache_get_event(struct sacache_port* port, struct sacache_event* event);

/* Counters */

struct sacache_counters {
    size_t size;
    /* Requests on this sacache_port: answered from shared memory, handed to the agent, and sent on the wire. */
    uint64_t hits, forwarded, passed;
    /* All programs' on the port, as `sacache status` shows them. Zero unless `has_agent`. */
    uint64_t host_hits, host_misses, host_merged, host_passed, host_entries;
    int has_agent;
};

/* Starts no agent. */
int sacache_get_counters(struct sacache_port* port, struct sacache_counters* counters);

/* Children */

/*
 * Copies an environment (null: this process's) for execve() or posix_spawn(), changed so that the child's libibumad
 * calls use the cache. What LD_PRELOAD and LD_LIBRARY_PATH held is kept. Release `*prepared` with one free().
 */
int sacache_prepare_environment(char* const* environment, char*** prepared);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
