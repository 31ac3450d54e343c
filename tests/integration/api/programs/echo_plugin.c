/* Stands in for the CM class. A Get is answered and a Set timed out at once; a Send comes back from another thread. */
#include <errno.h>
#include <infiniband/umad_types.h>
#include <pthread.h>
#include <sacache/plugin.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

struct echo {
    struct sacache_switch* port;
    struct ib_user_mad* header;
    struct umad_packet packet;
    pthread_t thread;
    int has_thread;
};

static int attach(struct sacache_switch* port, void** state)
{
    struct echo* echo = calloc(1, sizeof *echo);
    echo->port = port;
    echo->header = malloc(sizeof *echo->header);
    *state = echo;
    port->log(port, port->device);
    return 0;
}

static void detach(void* state)
{
    struct echo* echo = state;
    if (echo->has_thread)
        pthread_join(echo->thread, NULL);
    echo->port->log(echo->port, "detached");
    free(echo->header);
    free(echo);
}

static void* send_back(void* state)
{
    struct echo* echo = state;
    const struct sacache_mad mad = {echo->header, &echo->packet, sizeof echo->packet};
    /* The program is then most likely asleep, and has to be woken. */
    const struct timespec moment = {0, 50000000};
    nanosleep(&moment, NULL);
    if (echo->port->inject(echo->port, &mad) == -ENODEV)
        echo->port->log(echo->port, "too late");
    return NULL;
}

static int sent(void* state, const struct sacache_mad* mad)
{
    struct echo* echo = state;
    struct sacache_switch* port = echo->port;
    const struct sacache_mad stub = {mad->header, mad->data, 23};
    if (port->inject(port, NULL) != -EINVAL || port->inject(port, &stub) != -EINVAL ||
        port->respond(port, mad, NULL, 256) != -EINVAL)
        abort();

    memcpy(echo->header, mad->header, sizeof *echo->header);
    memcpy(&echo->packet, mad->data, sizeof echo->packet);
    if (echo->packet.mad_hdr.method == UMAD_METHOD_GET) {
        echo->packet.mad_hdr.method = UMAD_METHOD_GET_RESP;
        port->respond(port, mad, &echo->packet, sizeof echo->packet);
    } else if (echo->packet.mad_hdr.method == UMAD_METHOD_SET) {
        port->time_out(port, mad);
    } else {
        echo->has_thread = pthread_create(&echo->thread, NULL, send_back, echo) == 0;
    }
    return SACACHE_TAKEN;
}

static int register_agent(void* state, int agent_id, uint64_t methods)
{
    (void)state;
    (void)agent_id;
    return methods & 1U << UMAD_METHOD_TRAP ? -EADDRINUSE : SACACHE_TAKEN;
}

static void unregister_agent(void* state, int agent_id)
{
    struct echo* echo = state;
    (void)agent_id;
    echo->port->log(echo->port, "unregistered");
}

const struct sacache_plugin sacache_plugin = {
    .version = SACACHE_PLUGIN_VERSION + VERSIONS_AHEAD,
    .size = sizeof(struct sacache_plugin),
    .name = "echo",
    .mgmt_class = UMAD_CLASS_CM,
    .attach = attach,
    .detach = detach,
    .send = sent,
    .register_agent = register_agent,
    .unregister_agent = unregister_agent,
};
