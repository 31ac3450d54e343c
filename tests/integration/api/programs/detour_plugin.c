/* Sends each path query on the wire itself, unless it has 7 retries, and logs what it is told of. */
#include <infiniband/umad_sa.h>
#include <sacache/plugin.h>

static int sent(void* state, const struct sacache_mad* mad)
{
    struct sacache_switch* port = state;
    return mad->header->retries != 7 && port->transmit(port, mad) == 0 ? SACACHE_TAKEN : SACACHE_PASS;
}

static void received(void* state, const struct sacache_mad* mad)
{
    struct sacache_switch* port = state;
    port->log(port, mad->header->status == 0 ? "answered" : "timed out");
}

static void forked(void* state)
{
    struct sacache_switch* port = state;
    port->log(port, "forked");
}

const struct sacache_plugin sacache_plugin = {
    .version = SACACHE_PLUGIN_VERSION,
    .size = sizeof(struct sacache_plugin),
    .name = "detour",
    .mgmt_class = UMAD_CLASS_SUBN_ADM,
    .attribute = UMAD_SA_ATTR_PATH_REC,
    .send = sent,
    .received = received,
    .forked = forked,
};
