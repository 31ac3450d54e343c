// As much of libibverbs as ibacm, its stock provider and rdma_getaddrinfo need, which ibsim lacks. The port is ibsim's,
// read through libibumad. Queue pairs carry nothing, and there is no event.
#include <endian.h>
#include <errno.h>
#include <infiniband/umad.h>
#include <infiniband/verbs.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#undef ibv_query_port
#undef ibv_reg_mr

#define NEW(type) ((type*)calloc(1, sizeof(type)))

static struct ibv_device the_device = {.node_type = IBV_NODE_CA, .transport_type = IBV_TRANSPORT_IB};

// NOLINTBEGIN(misc-unused-parameters): the signatures are libibverbs', and C99 cannot leave a name out.
struct ibv_device** ibv_get_device_list(int* count)
{
    static struct ibv_device* list[] = {&the_device, NULL};
    char names[1][UMAD_CA_NAME_LEN] = {""};
    umad_get_cas_names(names, 1);
    memcpy(the_device.name, names[0], sizeof names[0]);
    if (count)
        *count = 1;
    return list;
}

void ibv_free_device_list(struct ibv_device** list) {}

__be64 ibv_get_device_guid(struct ibv_device* device)
{
    return htobe64(1);
}

int ibv_get_device_index(struct ibv_device* device)
{
    return 0;
}

static int poll_nothing(struct ibv_cq* cq, int count, struct ibv_wc* completions)
{
    return 0;
}

static int notify_never(struct ibv_cq* cq, int solicited_only)
{
    return 0;
}

static int send_nowhere(struct ibv_qp* qp, struct ibv_send_wr* request, struct ibv_send_wr** failed)
{
    return 0;
}

static int receive_nothing(struct ibv_qp* qp, struct ibv_recv_wr* request, struct ibv_recv_wr** failed)
{
    return 0;
}

struct ibv_context* ibv_open_device(struct ibv_device* device)
{
    struct ibv_context* context = NEW(struct ibv_context);
    context->device = device;
    context->async_fd = eventfd(0, EFD_CLOEXEC);
    context->ops.poll_cq = poll_nothing;
    context->ops.req_notify_cq = notify_never;
    context->ops.post_send = send_nowhere;
    context->ops.post_recv = receive_nothing;
    return context;
}

int ibv_close_device(struct ibv_context* context)
{
    close(context->async_fd);
    free(context);
    return 0;
}

int ibv_get_async_event(struct ibv_context* context, struct ibv_async_event* event)
{
    errno = EAGAIN;
    return -1;
}

void ibv_ack_async_event(struct ibv_async_event* event) {}

int ibv_query_device(struct ibv_context* context, struct ibv_device_attr* attributes)
{
    *attributes = (struct ibv_device_attr){.phys_port_cnt = 1};
    return 0;
}

int ibv_query_port(struct ibv_context* context, uint8_t number, struct _compat_ibv_port_attr* result)
{
    umad_port_t port;
    if (umad_get_port(the_device.name, number, &port) != 0)
        return EINVAL;
    // The older struct ends at link_layer.
    struct ibv_port_attr* attributes = (struct ibv_port_attr*)result;
    attributes->state = port.state;
    attributes->max_mtu = attributes->active_mtu = IBV_MTU_2048;
    attributes->gid_tbl_len = 1;
    attributes->pkey_tbl_len = port.pkeys_size;
    attributes->lid = port.base_lid;
    attributes->lmc = port.lmc;
    attributes->sm_lid = port.sm_lid;
    attributes->sm_sl = port.sm_sl;
    attributes->active_width = 2;
    attributes->active_speed = 1;
    attributes->link_layer = IBV_LINK_LAYER_INFINIBAND;
    return umad_release_port(&port);
}

int ibv_query_gid(struct ibv_context* context, uint8_t number, int index, union ibv_gid* gid)
{
    umad_port_t port;
    if (index != 0 || umad_get_port(the_device.name, number, &port) != 0)
        return -1;
    gid->global.subnet_prefix = port.gid_prefix;
    gid->global.interface_id = port.port_guid;
    return umad_release_port(&port);
}

int ibv_query_pkey(struct ibv_context* context, uint8_t number, int index, __be16* pkey)
{
    umad_port_t port;
    if (umad_get_port(the_device.name, number, &port) != 0)
        return -1;
    const int exists = index >= 0 && (unsigned)index < port.pkeys_size;
    if (exists)
        *pkey = htobe16(port.pkeys[index]);
    umad_release_port(&port);
    return exists ? 0 : -1;
}

int ibv_get_pkey_index(struct ibv_context* context, uint8_t number, __be16 wanted)
{
    __be16 pkey = 0;
    for (int index = 0; ibv_query_pkey(context, number, index, &pkey) == 0; ++index)
        if (pkey == wanted)
            return index;
    return -1;
}

// The rest is for the stock provider, which sets up a queue pair to ask other hosts for their addresses.

struct ibv_pd* ibv_alloc_pd(struct ibv_context* context)
{
    struct ibv_pd* domain = NEW(struct ibv_pd);
    domain->context = context;
    return domain;
}

struct ibv_comp_channel* ibv_create_comp_channel(struct ibv_context* context)
{
    return NEW(struct ibv_comp_channel);
}

struct ibv_cq* ibv_create_cq(struct ibv_context* context, int size, void* owner, struct ibv_comp_channel* channel,
                             int vector)
{
    struct ibv_cq* queue = NEW(struct ibv_cq);
    queue->context = context;
    return queue;
}

int ibv_get_cq_event(struct ibv_comp_channel* channel, struct ibv_cq** queue, void** owner)
{
    for (;;)
        pause();
}

struct ibv_qp* ibv_create_qp(struct ibv_pd* domain, struct ibv_qp_init_attr* attributes)
{
    struct ibv_qp* pair = NEW(struct ibv_qp);
    pair->context = domain->context;
    return pair;
}

int ibv_modify_qp(struct ibv_qp* pair, struct ibv_qp_attr* attributes, int mask)
{
    return 0;
}

struct ibv_mr* ibv_reg_mr(struct ibv_pd* domain, void* start, size_t size, int access)
{
    return NEW(struct ibv_mr);
}

struct ibv_ah* ibv_create_ah(struct ibv_pd* domain, struct ibv_ah_attr* attributes)
{
    return NEW(struct ibv_ah);
}

int ibv_destroy_ah(struct ibv_ah* handle)
{
    free(handle);
    return 0;
}

int ibv_attach_mcast(struct ibv_qp* pair, const union ibv_gid* group, uint16_t lid)
{
    return 0;
}

int ibv_detach_mcast(struct ibv_qp* pair, const union ibv_gid* group, uint16_t lid)
{
    return 0;
}
// NOLINTEND(misc-unused-parameters)
