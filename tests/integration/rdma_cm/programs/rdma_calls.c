// A plain librdmacm program that makes one call for each input line, and prints one line that says what came of it.
// Ids are numbered from 0. Channels are 0 and 1, and -1 stands for none: a synchronous id.
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <infiniband/ib.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <rdma/rsocket.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { max_ids = 64, max_threads = 16, timeout_ms = 5000 };

static struct rdma_event_channel* channels[2];
static struct rdma_cm_id* ids[max_ids];
static struct rdma_cm_event* unacknowledged;
static __thread unsigned allocations;

void* __libc_malloc(size_t size);

void* malloc(size_t size)
{
    ++allocations;
    return __libc_malloc(size);
}

static struct rdma_event_channel* channel_numbered(int number)
{
    if (number >= 0 && !channels[number])
        channels[number] = rdma_create_event_channel();
    return number < 0 ? NULL : channels[number];
}

// An address is IPv4, IPv6, or PKEY/GID for AF_IB.
static struct sockaddr* parse_address(const char* text, int port, int traffic_class, struct sockaddr_storage* storage)
{
    const uint32_t flow_info = htobe32(traffic_class << 20);
    const char* gid = strchr(text, '/');
    struct sockaddr_in ip = {.sin_family = AF_INET, .sin_port = htobe16(port)};
    struct sockaddr_in6 ip6 = {.sin6_family = AF_INET6, .sin6_port = htobe16(port), .sin6_flowinfo = flow_info};
    struct sockaddr_ib ib = {.sib_family = AF_IB,
                             .sib_pkey = htobe16(strtol(text, NULL, 16)),
                             .sib_flowinfo = flow_info,
                             .sib_sid = htobe64(RDMA_IB_IP_PS_TCP | port),
                             .sib_sid_mask = UINT64_MAX};
    if (gid && inet_pton(AF_INET6, gid + 1, &ib.sib_addr) == 1)
        return memcpy(storage, &ib, sizeof ib);
    if (inet_pton(AF_INET6, text, &ip6.sin6_addr) == 1)
        return memcpy(storage, &ip6, sizeof ip6);
    return inet_pton(AF_INET, text, &ip.sin_addr) == 1 ? memcpy(storage, &ip, sizeof ip) : NULL;
}

static void print_event(const struct rdma_cm_event* event)
{
    int number = 0;
    while (number < max_ids && ids[number] != event->id)
        ++number;
    printf("[%d %s %d", number, rdma_event_str(event->event) + strlen("RDMA_CM_EVENT_"), event->status);
    const struct ibv_sa_path_rec* path = event->id->route.path_rec;
    if (event->id->route.num_paths > 0) {
        printf(" sl=%d dgid=%lx:%lx sgid=%lx:%lx", path->sl, be64toh(path->dgid.global.subnet_prefix),
               be64toh(path->dgid.global.interface_id), be64toh(path->sgid.global.subnet_prefix),
               be64toh(path->sgid.global.interface_id));
        printf(" dlid=%d slid=%d pkey=%x mtu=%d rate=%d life=%d", be16toh(path->dlid), be16toh(path->slid),
               be16toh(path->pkey), path->mtu, path->rate, path->packet_life_time);
        printf(" tclass=%d flow=%u hops=%d reversible=%d preference=%d paths=%d", path->traffic_class,
               be32toh(path->flow_label), path->hop_limit, path->reversible, path->preference,
               event->id->route.num_paths);
    }
    printf("] ");
}

static int with_last_event(int number, int result)
{
    const int cause = errno;
    if (ids[number] && ids[number]->event)
        print_event(ids[number]->event);
    errno = cause;
    return result;
}

static int take_event(int channel, int wait_ms)
{
    errno = EAGAIN;
    if (poll(&(struct pollfd){channels[channel]->fd, POLLIN, 0}, 1, wait_ms) != 1 ||
        rdma_get_cm_event(channels[channel], &unacknowledged) != 0)
        return -1;
    print_event(unacknowledged);
    return 0;
}

static int copy_path(struct rdma_cm_id* to, const struct ibv_sa_path_rec* from)
{
    struct ibv_path_data data = {IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL,
                                 .path = {.dgid = from->dgid, .sgid = from->sgid, .dlid = from->dlid}};
    return rdma_set_option(to, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, &data, sizeof data);
}

static int create_endpoint(struct rdma_cm_id** id, const char* address, const char* port)
{
    struct rdma_addrinfo* peer;
    if (rdma_getaddrinfo(address, port, &(struct rdma_addrinfo){.ai_port_space = RDMA_PS_TCP}, &peer) != 0)
        return -1;
    const int result = rdma_create_ep(id, peer, NULL, NULL);
    const int cause = errno;
    rdma_freeaddrinfo(peer);
    errno = cause;
    return result;
}

static int connect_rsocket(const struct sockaddr* peer)
{
    const int socket = rsocket(AF_INET, SOCK_STREAM, 0);
    const int result = rconnect(socket, peer, sizeof(struct sockaddr_in));
    const int cause = errno;
    rclose(socket);
    errno = cause;
    return result;
}

// Resolves 20 routes, by turns with and without a channel. Returns how many succeeded.
static void* resolve_many(void* peer)
{
    struct rdma_event_channel* channel = rdma_create_event_channel();
    uintptr_t resolved = 0;
    for (int i = 0; i < 20; ++i) {
        struct rdma_cm_id* id;
        struct rdma_cm_event* event;
        if (rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP) != 0 || rdma_resolve_addr(id, NULL, peer, timeout_ms) != 0)
            abort();
        if (i % 2) {
            resolved += rdma_resolve_route(id, timeout_ms) == 0;
        } else if (rdma_migrate_id(id, channel) == 0 && rdma_resolve_route(id, timeout_ms) == 0 &&
                   rdma_get_cm_event(channel, &event) == 0 && event->id == id) {
            resolved += event->event == RDMA_CM_EVENT_ROUTE_RESOLVED;
            rdma_ack_cm_event(event);
        } else {
            abort();
        }
        rdma_destroy_id(id);
    }
    rdma_destroy_event_channel(channel);
    return (void*)resolved;
}

static int resolve_in_threads(int count, struct sockaddr* peer)
{
    pthread_t threads[max_threads];
    int resolved = 0;
    for (int i = 0; i < count; ++i)
        pthread_create(&threads[i], NULL, resolve_many, peer);
    for (int i = 0; i < count; ++i) {
        void* each;
        pthread_join(threads[i], &each);
        resolved += (int)(uintptr_t)each;
    }
    return resolved;
}

// The child goes on reading commands, with channels and ids of its own, until "exit".
static int fork_and_wait(void)
{
    const pid_t child = fork();
    int status = -1;
    if (child == 0)
        channels[0] = channels[1] = NULL;
    return child == 0 ? 0 : waitpid(child, &status, 0) == child ? status : -1;
}

// From now on any system call kills us but those with which we talk to librdmacm's device and to the test.
static int confine(void)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_write, 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_read, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_exit_group, 1, 0),
        BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){sizeof filter / sizeof *filter, filter});
}

static int obey(const char* line)
{
    struct sockaddr_storage from, to;
    char first[64], second[64];
    int n = 0, value = 0, extra = 0;
    if (sscanf(line, "create %d %d %i", &n, &value, &extra) >= 2)
        return rdma_create_id(channel_numbered(value), &ids[n], NULL, extra ? extra : RDMA_PS_TCP);
    if (sscanf(line, "tos %d %d", &n, &value) == 2)
        return rdma_set_option(ids[n], RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &(uint8_t){value}, 1);
    strcpy(second, "none");
    if (sscanf(line, "address %d %63s %d %63s %d", &n, first, &value, second, &extra) >= 3)
        return with_last_event(n, rdma_resolve_addr(ids[n], parse_address(second, 0, extra, &from),
                                                    parse_address(first, value, 0, &to), timeout_ms));
    value = timeout_ms;
    if (sscanf(line, "route %d %d", &n, &value) >= 1)
        return with_last_event(n, rdma_resolve_route(ids[n], value));
    if (sscanf(line, "count-allocations-of-route %d", &n) == 1)
        return allocations = 0, rdma_resolve_route(ids[n], timeout_ms) == 0 ? (int)allocations : -1;
    if (sscanf(line, "event %d %d", &n, &value) >= 1)
        return take_event(n, value) == 0 ? rdma_ack_cm_event(unacknowledged) : -1;
    if (sscanf(line, "keep-event %d", &n) == 1)
        return take_event(n, timeout_ms);
    if (strcmp(line, "acknowledge\n") == 0)
        return rdma_ack_cm_event(unacknowledged);
    if (sscanf(line, "poll %d", &n) == 1)
        return poll(&(struct pollfd){channels[n]->fd, POLLIN, 0}, 1, timeout_ms);
    if (sscanf(line, "copy-path %d %d", &n, &value) == 2)
        return copy_path(ids[n], ids[value]->route.path_rec);
    if (sscanf(line, "migrate %d %d", &n, &value) == 2)
        return rdma_migrate_id(ids[n], channel_numbered(value));
    if (sscanf(line, "own-event %d", &n) == 1)
        return with_last_event(n, rdma_get_cm_event(ids[n]->channel, &ids[n]->event));
    if (sscanf(line, "nonblocking %d", &n) == 1)
        return fcntl(ids[n]->channel->fd, F_SETFL, O_NONBLOCK);
    if (sscanf(line, "destroy %d", &n) == 1)
        return value = rdma_destroy_id(ids[n]), ids[n] = NULL, value;
    if (sscanf(line, "destroy-channel %d", &n) == 1)
        return rdma_destroy_event_channel(channels[n]), channels[n] = NULL, 0;
    if (sscanf(line, "endpoint %d %63s %63s", &n, first, second) == 3)
        return ids[n] = NULL, with_last_event(n, create_endpoint(&ids[n], first, second));
    if (sscanf(line, "rsocket %63s %d", first, &value) == 2)
        return connect_rsocket(parse_address(first, value, 0, &to));
    if (sscanf(line, "threads %d %63s %d", &n, first, &value) == 3)
        return resolve_in_threads(n, parse_address(first, value, 0, &to));
    if (sscanf(line, "setuid %d", &n) == 1)
        return setuid(n);
    if (strcmp(line, "fork\n") == 0)
        return fork_and_wait();
    if (strcmp(line, "confine\n") == 0)
        return confine();
    exit(strcmp(line, "exit\n") == 0 ? 0 : 2);
}

int main(void)
{
    for (char line[256]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        const int result = obey(line);
        result < 0 ? printf("%s\n", strerrorname_np(errno)) : printf("%d\n", result);
    }
    return 0;
}
