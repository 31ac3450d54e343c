/* The switch and the subnet management agents: as little as OpenSM needs. */
#include "vib.h"

enum { LIDS = 2048, MLIDS = 1024, FIRST_MLID = 0xc000, POLLING = 2, DISABLED = 3, LINK_UP = 5, STATE_CHANGED = 0x04 };

static struct {
    struct port ports[MAX_HOSTS + 1];
    u8 info[IB_SMP_DATA_SIZE];
    u8 unicast[LIDS];
    __be16 multicast[(MAX_HOSTS + 1) / 16][MLIDS]; /* by position: a bit for each of 16 ports */
    bool trap_pending;
} sw;

static void set_states(struct port* port, u8 state, u8 physical)
{
    port->info.linkspeed_portstate = 0x70 | state;
    port->info.portphysstate_linkdown = physical << 4 | POLLING;
}

static void init_port(struct port* port)
{
    port->info = (struct ib_port_info){
        .gid_prefix = cpu_to_be64(0xfe80ULL << 48),
        .cap_mask = cpu_to_be32(IB_PORT_TRAP_SUP | IB_PORT_SL_MAP_SUP | IB_PORT_CLIENT_REG_SUP),
        .link_width_enabled = 3,
        .link_width_supported = 3,
        .link_width_active = 2,
        .linkspeedactive_enabled = 0x47,
        .neighbormtu_mastersmsl = IB_MTU_4096 << 4,
        .vlcap_inittype = 0x40,
        .vl_arb_high_cap = 8,
        .vl_arb_low_cap = 8,
        .inittypereply_mtucap = IB_MTU_4096,
        .guid_cap = 1,
        .resv_resptimevalue = 16,
    };
    port->pkeys[0] = cpu_to_be16(IB_DEFAULT_PKEY_FULL);
    set_states(port, IB_PORT_INIT, LINK_UP);
}

void subnet_init(void)
{
    for (int i = 0; i <= host_count; i++)
        init_port(&sw.ports[i]);
    for (int i = 0; i < host_count; i++)
        init_port(&hosts[i]->port);
    set_states(&sw.ports[0], IB_PORT_ACTIVE, LINK_UP);
    ((__be16*)sw.info)[0] = cpu_to_be16(LIDS);
    ((__be16*)sw.info)[2] = cpu_to_be16(MLIDS);
    sw.info[11] = STATE_CHANGED;
    memset(sw.unicast, 0xff, sizeof(sw.unicast));
}

static void dispatch_event(struct host* host, enum ib_event_type type)
{
    if (host && host->registered)
        ib_dispatch_event(&(struct ib_event){.device = &host->ib, .element.port_num = 1, .event = type});
}

/* The host on a port of the switch, if its link is up. */
static struct host* linked(unsigned int port)
{
    return port >= 1 && port <= host_count && state_of(&sw.ports[port]) != IB_PORT_DOWN ? hosts[port - 1] : NULL;
}

static struct host* forward(u16 dlid)
{
    struct host* to = dlid < LIDS ? linked(sw.unicast[dlid]) : NULL;

    return to && has_lid(&to->port, dlid) ? to : NULL;
}

static unsigned long multicast_ports(u16 mlid)
{
    unsigned long ports = 0;

    for (size_t position = 0; position < ARRAY_SIZE(sw.multicast); position++)
        ports |= (unsigned long)be16_to_cpu(sw.multicast[position][mlid - FIRST_MLID]) << 16 * position;
    return ports;
}

unsigned long subnet_route(struct host* from, u16 dlid)
{
    struct host* to = has_lid(&from->port, dlid) ? from : forward(dlid);

    if (state_of(&from->port) != IB_PORT_ACTIVE)
        return 0;
    if (dlid >= FIRST_MLID && dlid < FIRST_MLID + MLIDS)
        return multicast_ports(dlid) >> 1 | BIT(from->index);
    return to ? BIT(to->index) : 0;
}

static void retrain(struct host* host, bool up)
{
    set_states(&host->port, up ? IB_PORT_INIT : IB_PORT_DOWN, up ? LINK_UP : POLLING);
    set_states(&sw.ports[host->index + 1], up ? IB_PORT_INIT : IB_PORT_DOWN, up ? LINK_UP : DISABLED);
    sw.info[11] |= STATE_CHANGED;
    sw.trap_pending = true;
    dispatch_event(host, IB_EVENT_PORT_ERR);
}

/* `owner` gets the port events, and is null for the switch. `link` is the host whose cable is in this port. */
static void set_port_info(struct port* port, const struct ib_port_info* new, struct host* owner, struct host* link)
{
    struct ib_port_info *info = &port->info, old = *info;
    u8 state = new->linkspeed_portstate & 15, physical = new->portphysstate_linkdown >> 4;

    info->gid_prefix = new->gid_prefix;
    info->lid = new->lid;
    info->sm_lid = new->sm_lid;
    info->mkeyprot_resv_lmc = new->mkeyprot_resv_lmc;
    info->neighbormtu_mastersmsl = new->neighbormtu_mastersmsl;
    info->vl_high_limit = new->vl_high_limit;
    info->vlstallcnt_hoqlife = new->vlstallcnt_hoqlife;
    info->operationalvl_pei_peo_fpi_fpo = new->operationalvl_pei_peo_fpi_fpo;
    info->clientrereg_resv_subnetto = new->clientrereg_resv_subnetto & 0x7f;
    info->localphyerrors_overrunerrors = new->localphyerrors_overrunerrors;

    if (info->gid_prefix != old.gid_prefix)
        dispatch_event(owner, IB_EVENT_GID_CHANGE);
    if (info->lid != old.lid || info->mkeyprot_resv_lmc != old.mkeyprot_resv_lmc)
        dispatch_event(owner, IB_EVENT_LID_CHANGE);
    if (info->sm_lid != old.sm_lid)
        dispatch_event(owner, IB_EVENT_SM_CHANGE);
    if (new->clientrereg_resv_subnetto & 0x80)
        dispatch_event(owner, IB_EVENT_CLIENT_REREGISTER);

    if (link && (physical == POLLING || physical == DISABLED || state == IB_PORT_DOWN)) {
        retrain(link, physical != DISABLED);
    } else if (state > IB_PORT_INIT && state == state_of(port) + 1) {
        set_states(port, state, LINK_UP);
        if (state == IB_PORT_ACTIVE)
            dispatch_event(owner, IB_EVENT_PORT_ACTIVE);
    }
}

/* Gets or sets one block of a table. */
static u16 block(struct ib_smp* smp, void* table, size_t size, size_t index)
{
    if (index >= size / IB_SMP_DATA_SIZE)
        return IB_MGMT_MAD_STATUS_INVALID_ATTRIB_VALUE;
    if (smp->method == IB_MGMT_METHOD_SET)
        memcpy(table + index * IB_SMP_DATA_SIZE, smp->data, IB_SMP_DATA_SIZE);
    memcpy(smp->data, table + index * IB_SMP_DATA_SIZE, IB_SMP_DATA_SIZE);
    return 0;
}

/* The agent of a host or, if that is null, of the switch. Returns the MAD's status. */
static u16 serve(struct host* host, u8 entry, struct ib_smp* smp)
{
    u32 modifier = be32_to_cpu(smp->attr_mod), number = modifier & 0xff;
    bool sets = smp->method == IB_MGMT_METHOD_SET;
    __be64 guid = host ? guid_of(host) : cpu_to_be64(0x0002c90200000000ULL);
    struct port* port = host ? &host->port : &sw.ports[0];

    if (!sets)
        memset(smp->data, 0, sizeof(smp->data));
    switch (smp->attr_id) {
    case IB_SMP_ATTR_NODE_DESC:
        strscpy(smp->data, host ? host->ib.node_desc : "switch", sizeof(smp->data));
        return 0;
    case IB_SMP_ATTR_NODE_INFO:
        *(struct ib_node_info*)smp->data = (struct ib_node_info){
            .base_version = 1,
            .class_version = 1,
            .node_type = host ? RDMA_NODE_IB_CA : RDMA_NODE_IB_SWITCH,
            .num_ports = host ? 1 : host_count,
            .sys_guid = guid,
            .node_guid = guid,
            .port_guid = guid,
            .partition_cap = cpu_to_be16(PKEYS),
            .local_port_num = entry,
        };
        return 0;
    case IB_SMP_ATTR_GUID_INFO:
        memset(smp->data, 0, sizeof(smp->data));
        *(__be64*)smp->data = guid;
        return 0;
    case IB_SMP_ATTR_PORT_INFO:
        if (number > (host ? 1 : host_count))
            return IB_MGMT_MAD_STATUS_INVALID_ATTRIB_VALUE;
        port = host ? port : &sw.ports[number];
        if (sets)
            set_port_info(port, (void*)smp->data, host, host ?: number ? hosts[number - 1] : NULL);
        port->info.local_port_num = entry;
        memcpy(smp->data, &port->info, sizeof(port->info));
        return 0;
    case IB_SMP_ATTR_PKEY_TABLE:
        if (sets && memcmp(port->pkeys, smp->data, sizeof(port->pkeys)) != 0)
            dispatch_event(host, IB_EVENT_PKEY_CHANGE);
        return block(smp, port->pkeys, sizeof(port->pkeys), modifier & 0xffff);
    case IB_SMP_ATTR_SL_TO_VL_TABLE:
    case IB_SMP_ATTR_VL_ARB_TABLE:
        return 0; /* echoed and forgotten */
    }
    switch (host ? 0 : smp->attr_id) {
    case IB_SMP_ATTR_SWITCH_INFO:
        if (sets) {
            memcpy(sw.info + 6, smp->data + 6, 5); /* the table's top and the default ports */
            sw.info[11] = (smp->data[11] & 0xf8) | (sw.info[11] & ~smp->data[11] & STATE_CHANGED);
        }
        memcpy(smp->data, sw.info, sizeof(sw.info));
        return 0;
    case IB_SMP_ATTR_LINEAR_FORWARD_TABLE:
        return block(smp, sw.unicast, sizeof(sw.unicast), modifier);
    case IB_SMP_ATTR_MCAST_FORWARD_TABLE:
        if (modifier >> 28 >= ARRAY_SIZE(sw.multicast))
            return IB_MGMT_MAD_STATUS_INVALID_ATTRIB_VALUE;
        return block(smp, sw.multicast[modifier >> 28], sizeof(sw.multicast[0]), modifier & 0x1ff);
    }
    return IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD_ATTRIB;
}

/* Turns a request into its response. False if the MAD is for the SM and not for a management agent. */
static bool answer(struct host* host, u8 entry, struct ib_smp* smp)
{
    if ((smp->method != IB_MGMT_METHOD_GET && smp->method != IB_MGMT_METHOD_SET) || smp->attr_id == IB_SMP_ATTR_SM_INFO)
        return false;
    smp->status = cpu_to_be16(serve(host, entry, smp));
    smp->method = IB_MGMT_METHOD_GET_RESP;
    if (smp->mgmt_class == IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE)
        smp->status |= IB_SMP_DIRECTION;
    return true;
}

/* Trap 128, so that the SM sweeps at once. */
static void send_pending_trap(void)
{
    static u64 tid;
    struct host* sm = forward(be16_to_cpu(sw.ports[0].info.sm_lid));

    if (sw.trap_pending && sm) {
        struct ib_smp smp = {.base_version = 1,
                             .mgmt_class = IB_MGMT_CLASS_SUBN_LID_ROUTED,
                             .class_version = 1,
                             .method = IB_MGMT_METHOD_TRAP,
                             .tid = cpu_to_be64(++tid),
                             .attr_id = IB_SMP_ATTR_NOTICE,
                             .data = {0x81, 0, 0, RDMA_NODE_IB_SWITCH, 0, 128}};

        ((__be16*)smp.data)[3] = ((__be16*)smp.data)[5] = sw.ports[0].info.lid;
        deliver_smp(sm, lid_of(&sw.ports[0]), &smp);
    }
    sw.trap_pending = false;
}

/* An SMP leaves a host, whose kernel has done its part of directed routing. The adapter at the far end answers without
   its kernel, as firmware does: a kernel cannot answer on a port that requires a GRH. */
void subnet_send_smp(struct host* from, u16 dlid, struct ib_smp* smp)
{
    u8 entry = from->index + 1;
    u16 slid = 0xffff;
    struct host* to = NULL;

    if (!linked(entry))
        return;
    if (smp->mgmt_class == IB_MGMT_CLASS_SUBN_LID_ROUTED) {
        bool for_switch = has_lid(&sw.ports[0], dlid), answered;

        to = for_switch ? NULL : forward(dlid);
        answered = (for_switch || to) && answer(to, to ? 1 : entry, smp);
        slid = answered ? dlid : lid_of(&from->port);
        to = answered ? from : to;
    } else if (ib_get_smp_direction(smp)) {
        smp->hop_ptr = 1;
        to = linked(smp->return_path[1]);
    } else if (smp->hop_cnt == 1) {
        smp->return_path[1] = entry;
        to = answer(NULL, entry, smp) ? from : NULL;
    } else if (smp->hop_cnt == 2) {
        smp->return_path[1] = entry;
        to = linked(smp->initial_path[2]);
        if (to && answer(to, 1, smp))
            to = from;
        else
            smp->hop_ptr = 2;
    }
    if (to)
        deliver_smp(to, slid, smp);
    send_pending_trap();
}

int subnet_process_mad(struct ib_device* device, int flags, u32 port, const struct ib_wc* wc, const struct ib_grh* grh,
                       const struct ib_mad* in, struct ib_mad* out, size_t* size, u16* pkey_index)
{
    u8 class = in->mad_hdr.mgmt_class;
    unsigned long irq;
    bool answered;

    if (class != IB_MGMT_CLASS_SUBN_LID_ROUTED && class != IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE)
        return IB_MAD_RESULT_SUCCESS;
    *out = *in;
    spin_lock_irqsave(&fabric_lock, irq);
    answered = answer(host_of(device), 1, (struct ib_smp*)out);
    send_pending_trap();
    spin_unlock_irqrestore(&fabric_lock, irq);
    return IB_MAD_RESULT_SUCCESS | (answered ? IB_MAD_RESULT_REPLY : 0);
}
