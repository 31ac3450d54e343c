// A plain librdmacm program that resolves routes on request. For each input line `ADDRESS PORT TOS COUNT` it resolves,
// all at once, the routes to COUNT ports from PORT up, and prints a line for each: `MICROSECONDS ERRNO DLID SL REST`.
#include <errno.h>
#include <netdb.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { timeout_ms = 5000 };

struct route {
    struct rdma_cm_id* id;
    int error;
    long microseconds;
};

static struct rdma_event_channel* channel;

static void require(int holds, const char* call)
{
    if (!holds) {
        perror(call);
        exit(1);
    }
}

static long now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void take_event(void)
{
    struct rdma_cm_event* event;
    require(rdma_get_cm_event(channel, &event) == 0, "rdma_get_cm_event");
    struct route* route = event->id->context;
    route->error = abs(event->status);
    route->microseconds += now_us();
    rdma_ack_cm_event(event);
}

static void resolve_address(struct route* route, const char* address, int port, uint8_t tos)
{
    char service[16];
    snprintf(service, sizeof service, "%d", port);
    struct addrinfo* peer;
    require(getaddrinfo(address, service, &(struct addrinfo){.ai_flags = AI_NUMERICHOST}, &peer) == 0, "getaddrinfo");
    require(rdma_create_id(channel, &route->id, route, RDMA_PS_TCP) == 0, "rdma_create_id");
    require(!tos || rdma_set_option(route->id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &tos, sizeof tos) == 0, "tos");
    if (rdma_resolve_addr(route->id, NULL, peer->ai_addr, timeout_ms) == 0)
        take_event();
    else
        route->error = errno;
    freeaddrinfo(peer);
}

static void print(const struct route* route)
{
    const struct ibv_sa_path_rec* path = route->id->route.path_rec;
    if (route->error) {
        printf("%ld %d 0 0 none\n", route->microseconds, route->error);
        return;
    }
    printf("%ld 0 %d %d", route->microseconds, be16toh(path->dlid), path->sl);
    printf(" dguid=%lx sguid=%lx slid=%d pkey=%x mtu=%d rate=%d life=%d", be64toh(path->dgid.global.interface_id),
           be64toh(path->sgid.global.interface_id), be16toh(path->slid), be16toh(path->pkey), path->mtu, path->rate,
           path->packet_life_time);
    printf(" tclass=%d flow=%u hops=%d reversible=%d preference=%d\n", path->traffic_class, be32toh(path->flow_label),
           path->hop_limit, path->reversible, path->preference);
}

int main(void)
{
    char address[64];
    int port, tos, count;
    require((channel = rdma_create_event_channel()) != NULL, "rdma_create_event_channel");
    while (scanf("%63s %d %d %d", address, &port, &tos, &count) == 4) {
        struct route* routes = calloc(count, sizeof *routes);
        require(routes != NULL, "calloc");
        for (int i = 0; i < count; ++i)
            resolve_address(&routes[i], address, port + i, tos);

        int pending = 0;
        for (struct route* route = routes; route < routes + count; ++route) {
            route->microseconds = 0;
            if (route->error)
                continue;
            const long start = now_us();
            if (rdma_resolve_route(route->id, timeout_ms) == 0) {
                route->microseconds = -start;
                ++pending;
            } else {
                route->error = errno;
            }
        }
        while (pending--)
            take_event();

        for (int i = 0; i < count; ++i) {
            print(&routes[i]);
            rdma_destroy_id(routes[i].id);
        }
        fflush(stdout);
        free(routes);
    }
    return 0;
}
