/*
 * A plug-in that refuses to ask the SA for the paths between all pairs of ports, as a bare `saquery -p` does.
 * That table grows with the square of the fabric, and the SA serves nobody else while it builds it.
 *
 *   cc -shared -fPIC table_guard.c -o table_guard.so $(pkg-config --cflags sacache)
 *   SACACHE_PLUGINS=$PWD/table_guard.so sacache run -- saquery -p
 */
#include <endian.h>
#include <infiniband/umad_sa.h>
#include <sacache/plugin.h>
#include <sacache/sacache.h>
#include <string.h>

static int refuse_all_pairs(void* state, const struct sacache_mad* mad)
{
    const uint64_t ends = SACACHE_PATH_SGID | SACACHE_PATH_SLID | SACACHE_PATH_DGID | SACACHE_PATH_DLID;
    struct sacache_switch* port = state;
    struct umad_sa_packet packet;

    if (mad->length != sizeof packet)
        return SACACHE_PASS;
    memcpy(&packet, mad->data, sizeof packet);
    if (packet.mad_hdr.method != UMAD_SA_METHOD_GET_TABLE || (be64toh(packet.comp_mask) & ends))
        return SACACHE_PASS;

    port->log(port, "refused a query for all paths");
    packet.mad_hdr.method = UMAD_SA_METHOD_GET_TABLE_RESP;
    packet.mad_hdr.status = htobe16(UMAD_SA_STATUS_INSUF_COMPS << 8);
    return port->respond(port, mad, &packet, sizeof packet) == 0 ? SACACHE_TAKEN : SACACHE_PASS;
}

const struct sacache_plugin sacache_plugin = {
    .version = SACACHE_PLUGIN_VERSION,
    .size = sizeof(struct sacache_plugin),
    .name = "table_guard",
    .mgmt_class = UMAD_CLASS_SUBN_ADM,
    .attribute = UMAD_SA_ATTR_PATH_REC,
    .send = refuse_all_pairs,
};
