/*
 * Prints the path to each GID or LID, and whether it came from the cache.
 *
 *   cc resolve.c -o resolve $(pkg-config --cflags --libs sacache)
 *   ./resolve fe80::2:c903:0:7 12
 */
#include <arpa/inet.h>
#include <sacache/sacache.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int print_path(struct sacache_port* port, const char* destination)
{
    struct sacache_query query = {.size = sizeof query};
    char* rest;
    const unsigned long lid = strtoul(destination, &rest, 0);
    if (inet_pton(AF_INET6, destination, &query.path.dgid) == 1) {
        query.mask = SACACHE_PATH_DGID;
    } else if (!*rest && lid > 0 && lid <= UINT16_MAX) {
        query.mask = SACACHE_PATH_DLID;
        query.path.dlid = htons((uint16_t)lid);
    } else {
        fprintf(stderr, "resolve: %s is neither a GID nor a LID\n", destination);
        return 1;
    }

    struct ibv_path_record path;
    const int result = sacache_resolve(port, &query, &path);
    if (result < 0) {
        fprintf(stderr, "resolve: %s: %s\n", destination, strerror(-result));
        return 1;
    }
    printf("%s: dlid %u, sl %u, %s\n", destination, ntohs(path.dlid), ntohs(path.qosclass_sl) & 15U,
           result == SACACHE_HIT ? "hit" : "fetched");
    return 0;
}

int main(int argc, char** argv)
{
    struct sacache_port* port;
    const int error = sacache_open(NULL, &port);
    if (error) {
        fprintf(stderr, "resolve: cannot open a port: %s\n", strerror(-error));
        return 1;
    }
    int failed = 0;
    for (int i = 1; i < argc; ++i)
        failed |= print_path(port, argv[i]);
    sacache_close(port);
    return failed;
}
