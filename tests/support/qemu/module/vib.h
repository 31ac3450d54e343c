/* Virtual InfiniBand: adapters on one switch, for a throwaway guest. It checks no access to memory. */
#pragma once

#include <rdma/ib_smi.h>
#include <rdma/ib_verbs.h>

enum { MAX_HOSTS = 63, PKEYS = 32 };

struct port {
    struct ib_port_info info;
    __be16 pkeys[PKEYS];
};

/* An adapter with one port. It is cabled to port `index + 1` of the switch. */
struct host {
    struct ib_device ib;
    int index;
    bool registered;
    struct port port;
    struct list_head qps;
};

/* One lock for everything: a packet is delivered within the call that posts it. */
extern spinlock_t fabric_lock;
extern struct host* hosts[MAX_HOSTS];
extern int host_count;

static inline struct host* host_of(struct ib_device* device)
{
    return container_of(device, struct host, ib);
}
static inline u16 lid_of(const struct port* port)
{
    return be16_to_cpu(port->info.lid);
}
static inline u8 lmc_of(const struct port* port)
{
    return port->info.mkeyprot_resv_lmc & 7;
}
static inline u8 state_of(const struct port* port)
{
    return port->info.linkspeed_portstate & 15;
}
static inline bool has_lid(const struct port* port, u16 lid)
{
    return lid >> lmc_of(port) == lid_of(port) >> lmc_of(port);
}
static inline __be64 guid_of(const struct host* host)
{
    return cpu_to_be64(0x0002c90300000001ULL + 2 * host->index);
}

/* subnet.c: the switch, and the management agents. */
void subnet_init(void);
unsigned long subnet_route(struct host* from, u16 dlid); /* a bit for each host that gets the packet */
void subnet_send_smp(struct host* from, u16 dlid, struct ib_smp* smp);
int subnet_process_mad(struct ib_device* device, int flags, u32 port, const struct ib_wc* wc, const struct ib_grh* grh,
                       const struct ib_mad* in, struct ib_mad* out, size_t* size, u16* pkey_index);

/* verbs.c: the adapters. */
void deliver_smp(struct host* to, u16 slid, struct ib_smp* smp);
