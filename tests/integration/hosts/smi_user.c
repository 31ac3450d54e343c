/* Opens a port as umad_open_smi_port does, past the exported umad_open_port, and asks the SA for a path twice on it.
 * An ordinary port is opened and closed first, so the descriptor has a number that sacache has seen. */
#include <dlfcn.h>
#include <infiniband/sa.h>
#include <infiniband/umad.h>
#include <infiniband/umad_sa.h>
#include <stdio.h>

int main(void)
{
    int (*open_smi_port)(const char*, int) = dlsym(RTLD_DEFAULT, "umad_open_smi_port");
    if (!open_smi_port)
        open_smi_port = dlsym(dlopen("libibumad.so.3", RTLD_NOW), "umad_open_port");
    umad_close_port(umad_open_port(NULL, 0));
    const int port = open_smi_port(NULL, 0);
    const int mad_agent = umad_register(port, UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, 1, NULL);
    umad_port_t state;
    if (mad_agent < 0 || umad_get_port(NULL, 0, &state) != 0)
        return 1;

    int answers = 0;
    for (int tid = 1; tid <= 2; ++tid) {
        uint64_t umad[(sizeof(struct ib_user_mad) + sizeof(struct umad_sa_packet)) / sizeof(uint64_t)] = {0};
        struct umad_sa_packet* mad = umad_get_mad(umad);
        mad->mad_hdr = (struct umad_hdr){.base_version = UMAD_BASE_VERSION,
                                         .mgmt_class = UMAD_CLASS_SUBN_ADM,
                                         .class_version = UMAD_SA_CLASS_VERSION,
                                         .method = UMAD_METHOD_GET,
                                         .tid = htobe64(tid),
                                         .attr_id = htobe16(UMAD_SA_ATTR_PATH_REC)};
        mad->comp_mask = htobe64(0x30); /* The two LIDs. */
        struct ibv_path_record* path = (struct ibv_path_record*)mad->data;
        path->slid = path->dlid = htobe16(state.base_lid);
        int length = sizeof *mad;
        umad_set_addr(umad, (int)state.sm_lid, 1, 0, (int)UMAD_QKEY);
        answers += umad_send(port, mad_agent, umad, length, 30000, 0) == 0 &&
                   umad_recv(port, umad, &length, 30000) == mad_agent && mad->mad_hdr.status == 0;
    }
    umad_release_port(&state);
    printf("%d answers, own descriptor: %d\n", answers, umad_get_fd(port) == port);
    return umad_close_port(port);
}
