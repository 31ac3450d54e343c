/* Preloaded into OpenSM: takes some hosts' SA traffic off ibsim, which cuts tables at 256 bytes, and carries it on the
 * stream socket "sa-channel" in the working directory. Discovery and all other hosts stay on ibsim.
 *
 * In both directions a message is a umad buffer whose `length` counts the header too, and whose LID is the host's.
 * A host moves to the channel with its first request on it. */
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/umad.h>
#include <infiniband/umad_types.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { UMAD_BUFFER_SIZE = sizeof(ib_user_mad_t) + sizeof(struct umad_packet) };

static int sa_agent = -1;
static int simulated_port;
static int from_simulator[2];
static int listener;
static int channel = -1;
static char is_on_channel[UINT16_MAX + 1]; /* by LID */
static pthread_mutex_t channel_lock = PTHREAD_MUTEX_INITIALIZER;

/* ibsim's fds cannot share a poll with real ones, so a thread moves its MADs to a socket. */
static void* pump(void* unused)
{
    __typeof__(&umad_recv) next = dlsym(RTLD_NEXT, "umad_recv");
    for (uint64_t umad[UMAD_BUFFER_SIZE / 8];;) {
        int length = sizeof(struct umad_packet);
        if (next(simulated_port, umad, &length, -1) >= 0)
            send(from_simulator[1], umad, sizeof(ib_user_mad_t) + length, 0);
    }
    return unused;
}

static void start(void)
{
    const struct sockaddr_un address = {AF_UNIX, "sa-channel"};
    pthread_t thread;
    unlink(address.sun_path);
    listener = socket(AF_UNIX, SOCK_STREAM, 0);
    if (bind(listener, (const struct sockaddr*)&address, sizeof address) || listen(listener, 1) ||
        socketpair(AF_UNIX, SOCK_SEQPACKET, 0, from_simulator) || pthread_create(&thread, NULL, pump, NULL)) {
        perror("cannot open sa-channel");
        _exit(1);
    }
}

static void replace_channel(int fd)
{
    pthread_mutex_lock(&channel_lock);
    if (channel >= 0)
        close(channel);
    channel = fd;
    pthread_mutex_unlock(&channel_lock);
}

int umad_register(int port, int mgmt_class, int version, uint8_t rmpp_version, long methods[16 / sizeof(long)])
{
    __typeof__(&umad_register) next = dlsym(RTLD_NEXT, "umad_register");
    const int agent = next(port, mgmt_class, version, rmpp_version, methods);
    if (mgmt_class == UMAD_CLASS_SUBN_ADM)
        sa_agent = agent;
    return agent;
}

/* OpenSM calls this from one thread, always without a timeout. */
int umad_recv(int port, void* umad, int* length, int timeout_ms)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    simulated_port = port;
    pthread_once(&once, start);

    ib_user_mad_t* header = umad;
    for (;;) {
        struct pollfd fds[] = {{from_simulator[0], POLLIN, 0}, {channel, POLLIN, 0}, {listener, POLLIN, 0}};
        poll(fds, 3, timeout_ms);
        if (fds[0].revents) {
            *length = (int)(recv(from_simulator[0], umad, UMAD_BUFFER_SIZE, 0) - sizeof *header);
            return (int)header->agent_id;
        }
        if (fds[1].revents && recv(channel, umad, UMAD_BUFFER_SIZE, MSG_WAITALL) == UMAD_BUFFER_SIZE) {
            __atomic_store_n(&is_on_channel[header->addr.lid], 1, __ATOMIC_RELAXED);
            *length = sizeof(struct umad_packet);
            return (int)(header->agent_id = sa_agent);
        }
        if (fds[1].revents || fds[2].revents)
            replace_channel(fds[2].revents ? accept(listener, NULL, NULL) : -1);
    }
}

int umad_send(int port, int agent, void* umad, int length, int timeout_ms, int retries)
{
    static __typeof__(&umad_send) next;
    if (!next)
        next = dlsym(RTLD_NEXT, "umad_send");
    ib_user_mad_t* header = umad;
    if (agent != sa_agent || !__atomic_load_n(&is_on_channel[header->addr.lid], __ATOMIC_RELAXED))
        return next(port, agent, umad, length, timeout_ms, retries);

    /* Once a Report is sent, its response can make another thread free the buffer. */
    const ssize_t size = header->length = sizeof *header + length;
    pthread_mutex_lock(&channel_lock);
    const ssize_t sent = send(channel, umad, size, MSG_NOSIGNAL);
    pthread_mutex_unlock(&channel_lock);
    return sent == size ? 0 : -EIO;
}
