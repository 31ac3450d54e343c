/*
 * Asks twice for the path to its own port, and prints how many answers came. Built with BY_HANDLE it opens
 * libibumad.so itself, as MVAPICH2 does, and prints any of its arguments that dlsym cannot find there.
 */
#include <dlfcn.h>
#include <endian.h>
#include <infiniband/sa.h>
#include <infiniband/umad.h>
#include <infiniband/umad_sa.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef BY_HANDLE
static void* library;
#define UMAD(name) ((__typeof__(umad_##name)*)dlsym(library, "umad_" #name))
#else
#define UMAD(name) umad_##name
#endif

static int ask(int port, int agent, const umad_port_t* state, unsigned tid)
{
    const uint64_t dlid_and_slid = 0x30;
    int length = sizeof(struct umad_sa_packet);
    void* umad = calloc(1, UMAD(size)() + length);
    struct umad_sa_packet* packet = UMAD(get_mad)(umad);
    struct ibv_path_record* path = (struct ibv_path_record*)packet->data;
    packet->mad_hdr = (struct umad_hdr){.base_version = UMAD_BASE_VERSION,
                                        .mgmt_class = UMAD_CLASS_SUBN_ADM,
                                        .class_version = UMAD_SA_CLASS_VERSION,
                                        .method = UMAD_METHOD_GET,
                                        .tid = htobe64(tid),
                                        .attr_id = htobe16(UMAD_SA_ATTR_PATH_REC)};
    packet->comp_mask = htobe64(dlid_and_slid);
    path->dlid = path->slid = htobe16(state->base_lid);
    UMAD(set_addr)(umad, (int)state->sm_lid, 1, 0, UMAD_QKEY);
    const int answered = UMAD(send)(port, agent, umad, length, 30000, 0) == 0 &&
                         UMAD(recv)(port, umad, &length, -1) == agent && UMAD(status)(umad) == 0 &&
                         packet->mad_hdr.status == 0 && path->mtu != 0;
    free(umad);
    return answered;
}

int main(int count, char** names)
{
#ifdef BY_HANDLE
    library = dlopen("libibumad.so", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return puts(dlerror());
    for (int i = 1; i < count; ++i)
        if (!dlsym(library, names[i]))
            printf("no %s\n", names[i]);
#else
    (void)count;
    (void)names;
#endif
    umad_port_t state;
    const int port = UMAD(open_port)(NULL, 0);
    const int agent = UMAD(register)(port, UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, 1, NULL);
    if (agent < 0 || UMAD(get_port)(NULL, 0, &state) != 0)
        return 1;
    const int first = ask(port, agent, &state, 1);
    printf("%d answers\n", first + ask(port, agent, &state, 2));
    UMAD(release_port)(&state);
    return UMAD(close_port)(port);
}
