/* Preloaded into OpenSM: lowers the MTUCap of some ports, which ibsim cannot do. $LOW_MTUS lists them as
 * "NODE_GUID:PORT:CODE ...", in decimal. */
#include <dlfcn.h>
#include <endian.h>
#include <iba/ib_types.h>
#include <infiniband/umad.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_ROUTES = 4096 };

/* OpenSM asks for a node's NodeInfo before anything else on that route. Only its one receiving thread uses these. */
static struct route {
    uint8_t hop_count;
    uint8_t path[IB_SUBNET_PATH_HOPS_MAX];
    uint64_t node;
} routes[MAX_ROUTES];
static int route_count;

static struct route* route_of(const ib_smp_t* smp)
{
    for (int i = 0; i < route_count; ++i)
        if (routes[i].hop_count == smp->hop_count && !memcmp(routes[i].path + 1, smp->initial_path + 1, smp->hop_count))
            return &routes[i];
    struct route* added = &routes[route_count < MAX_ROUTES ? route_count++ : 0];
    added->hop_count = smp->hop_count;
    memcpy(added->path, smp->initial_path, sizeof added->path);
    return added;
}

static void lower_mtu(uint64_t node, unsigned number, ib_port_info_t* info)
{
    for (const char* rest = getenv("LOW_MTUS"); rest;) {
        uint64_t listed_node = 0;
        unsigned listed_number = 0;
        unsigned code = 0;
        int length = 0;
        if (sscanf(rest, "%" SCNu64 ":%u:%u%n", &listed_node, &listed_number, &code, &length) != 3)
            return;
        if (listed_node == node && listed_number == number)
            info->mtu_cap = (uint8_t)((info->mtu_cap & 0xf0) | code);
        rest += length;
    }
}

int umad_recv(int port, void* umad, int* length, int timeout_ms)
{
    static __typeof__(&umad_recv) next;
    if (!next)
        next = dlsym(RTLD_NEXT, "umad_recv");
    const int result = next(port, umad, length, timeout_ms);
    ib_smp_t* smp = (ib_smp_t*)((ib_user_mad_t*)umad)->data;
    if (result < 0 || smp->mgmt_class != IB_MCLASS_SUBN_DIR || smp->method != IB_MAD_METHOD_GET_RESP)
        return result;
    if (smp->attr_id == IB_MAD_ATTR_NODE_INFO)
        route_of(smp)->node = be64toh(((ib_node_info_t*)smp->data)->node_guid);
    else if (smp->attr_id == IB_MAD_ATTR_PORT_INFO)
        lower_mtu(route_of(smp)->node, be32toh(smp->attr_mod) & 0xff, (ib_port_info_t*)smp->data);
    return result;
}
