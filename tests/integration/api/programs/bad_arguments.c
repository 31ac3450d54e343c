/* Calls the API wrongly. Prints each call that gives the wrong result, and then "done". */
#include <errno.h>
#include <sacache/sacache.h>
#include <stdio.h>

#define EXPECT(expected, call) (void)((call) == (expected) || printf("%s is not %s\n", #call, #expected))
#define REFUSED(call) EXPECT(-EINVAL, call)
/* With one field of a sound struct changed. */
#define EXPECT_WITH(field, value, expected, call)                                                                      \
    do {                                                                                                               \
        __typeof__(field) sound = (field);                                                                             \
        (field) = (value);                                                                                             \
        EXPECT(expected, call);                                                                                        \
        (field) = sound;                                                                                               \
    } while (0)
#define REFUSED_WITH(field, value, call) EXPECT_WITH(field, value, -EINVAL, call)

static struct sacache_port* port;
static struct ibv_path_record path;

static void try_opening(void)
{
    struct sacache_options options = {.size = sizeof options};
    REFUSED(sacache_open(&options, NULL));
    REFUSED_WITH(options.size, sizeof options - 1, sacache_open(&options, &port));
    REFUSED_WITH(options.port_number, -1, sacache_open(&options, &port));
    REFUSED_WITH(options.origin, 3, sacache_open(&options, &port));
    REFUSED_WITH(options.origin, -1, sacache_open(&options, &port));
    EXPECT_WITH(options.device, "absent0", -ENODEV, sacache_open(&options, &port));
    EXPECT_WITH(options.port_number, 9, -ENODEV, sacache_open(&options, &port));
    REFUSED(sacache_close(NULL));
    EXPECT(0, sacache_open(NULL, &port));
}

static void try_paths(void)
{
    struct sacache_query query = {.size = sizeof query, .mask = SACACHE_PATH_DLID, .mode = SACACHE_CACHE_ONLY};
    int result = 0;
    query.path.dlid = 0x0303;
    EXPECT(-ENODATA, sacache_resolve(port, &query, &path));
    REFUSED(sacache_resolve(NULL, &query, &path));
    REFUSED(sacache_resolve(port, NULL, &path));
    REFUSED(sacache_resolve(port, &query, NULL));
    REFUSED_WITH(query.size, 0, sacache_resolve(port, &query, &path));
    REFUSED_WITH(query.size, sizeof query - 8, sacache_resolve(port, &query, &path));
    REFUSED_WITH(query.mask, SACACHE_PATH_SGID, sacache_resolve(port, &query, &path));
    REFUSED_WITH(query.mask, ~UINT64_C(0), sacache_resolve(port, &query, &path));
    REFUSED_WITH(query.mode, 4, sacache_resolve(port, &query, &path));
    REFUSED_WITH(query.mode, -1, sacache_resolve(port, &query, &path));

    REFUSED(sacache_resolve_batch(NULL, &query, 1, &path, &result));
    REFUSED(sacache_resolve_batch(port, NULL, 1, &path, &result));
    REFUSED(sacache_resolve_batch(port, &query, 1, NULL, &result));
    REFUSED(sacache_resolve_batch(port, &query, 1, &path, NULL));
    REFUSED(sacache_resolve_batch(port, &query, SIZE_MAX, &path, &result));
    REFUSED_WITH(query.size, 8, sacache_resolve_batch(port, &query, 1, &path, &result));
    EXPECT(0, sacache_resolve_batch(port, &query, 0, &path, &result));

    REFUSED(sacache_submit(NULL, &query, NULL, &path));
    REFUSED(sacache_submit(port, NULL, NULL, &path));
    REFUSED_WITH(query.size, 8, sacache_submit(port, &query, NULL, &path));
    REFUSED(sacache_watch_path(NULL, &query, NULL, NULL));
    REFUSED(sacache_watch_path(port, NULL, NULL, NULL));
    REFUSED_WITH(query.size, 8, sacache_watch_path(port, &query, NULL, NULL));
    REFUSED_WITH(query.mask, ~UINT64_C(0), sacache_watch_path(port, &query, NULL, NULL));
    REFUSED(sacache_unwatch(NULL, NULL));
    REFUSED(sacache_invalidate(NULL, &path));
    REFUSED(sacache_invalidate(port, NULL));
    REFUSED(sacache_invalidate(port, &path));

    /* As built with a later header. */
    struct {
        struct sacache_query query;
        uint64_t more;
    } longer[2] = {{query, 0}, {query, 1}};
    struct ibv_path_record paths[2];
    int results[2];
    longer[0].query.size = longer[1].query.size = sizeof longer[0];
    EXPECT(0, sacache_resolve_batch(port, &longer[0].query, 2, paths, results));
    EXPECT(-ENODATA, results[0]);
    EXPECT(-E2BIG, results[1]);
}

static void try_warming(void)
{
    const char* destination = "3";
    struct sacache_warm_request request = {
        .size = sizeof request, .destinations = &destination, .destination_count = 1};
    REFUSED(sacache_warm(NULL, &request));
    REFUSED(sacache_warm(port, NULL));
    REFUSED_WITH(request.size, 8, sacache_warm(port, &request));
    REFUSED_WITH(request.destinations, NULL, sacache_warm(port, &request));
    REFUSED_WITH(request.flags, 4, sacache_warm(port, &request));
    REFUSED_WITH(request.timeout_ms, ~0U, sacache_warm(port, &request));
    REFUSED_WITH(destination, NULL, sacache_warm(port, &request));
    REFUSED_WITH(destination, " ", sacache_warm(port, &request));
}

static void try_groups(void)
{
    struct sacache_membership membership = {.size = sizeof membership, .record = {.mgid = {0xff, 0x12}}};
    REFUSED(sacache_join(NULL, &membership, NULL));
    REFUSED(sacache_join(port, NULL, NULL));
    REFUSED_WITH(membership.size, 8, sacache_join(port, &membership, NULL));
    REFUSED_WITH(membership.mask, ~UINT64_C(0), sacache_join(port, &membership, NULL));
    REFUSED_WITH(membership.record.mgid[0], 0xfe, sacache_join(port, &membership, NULL));
    REFUSED(sacache_leave(NULL, &membership));
    REFUSED(sacache_leave(port, NULL));
    REFUSED_WITH(membership.size, 8, sacache_leave(port, &membership));
    REFUSED(sacache_watch_group(NULL, &membership.record, NULL));
    REFUSED(sacache_watch_group(port, NULL, NULL));
    REFUSED_WITH(membership.record.mgid[0], 0, sacache_watch_group(port, &membership.record, NULL));
}

static void try_the_rest(void)
{
    struct sacache_event event = {.size = sizeof event};
    struct sacache_counters counters = {.size = sizeof counters};
    REFUSED(sacache_get_fd(NULL));
    REFUSED(sacache_get_event(NULL, &event));
    REFUSED(sacache_get_event(port, NULL));
    REFUSED_WITH(event.size, sizeof event - 1, sacache_get_event(port, &event));
    EXPECT(-EAGAIN, sacache_get_event(port, &event));
    REFUSED(sacache_get_counters(NULL, &counters));
    REFUSED(sacache_get_counters(port, NULL));
    REFUSED_WITH(counters.size, sizeof counters - 1, sacache_get_counters(port, &counters));
    REFUSED(sacache_prepare_environment(NULL, NULL));
    /* None of it has reached anybody. */
    EXPECT(0, sacache_get_counters(port, &counters));
    EXPECT(0, counters.forwarded + counters.passed + counters.has_agent);
}

int main(void)
{
    try_opening();
    try_paths();
    try_warming();
    try_groups();
    try_the_rest();
    EXPECT(0, sacache_close(port));
    puts("done");
    return 0;
}
