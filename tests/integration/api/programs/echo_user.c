/* Usage: echo-user METHOD [leave]. Registers for the CM class, sends one MAD, and prints what comes back. */
#include <endian.h>
#include <errno.h>
#include <infiniband/umad.h>
#include <infiniband/umad_types.h>
#include <stdio.h>
#include <stdlib.h>

int main(int count, char** arguments)
{
    const int method = count > 1 ? atoi(arguments[1]) : UMAD_METHOD_GET;
    const int port = umad_open_port(NULL, 0);
    struct umad_reg_attr wanted = {.mgmt_class = UMAD_CLASS_CM, .mgmt_class_version = 2, .method_mask = {1U << method}};
    uint32_t agent = 0;
    const int error = umad_register2(port, &wanted, &agent);
    if (error) {
        printf("refused %d\n", error);
        return umad_close_port(port);
    }

    int length = sizeof(struct umad_packet);
    void* umad = calloc(1, umad_size() + length);
    struct umad_hdr* header = umad_get_mad(umad);
    *header = (struct umad_hdr){.base_version = 1, .mgmt_class = UMAD_CLASS_CM, .method = method, .tid = htobe64(77)};
    umad_set_addr(umad, 9, 1, 0, UMAD_QKEY);
    if (umad_send(port, (int)agent, umad, length, 1000, 0) == 0 && count < 3) {
        *header = (struct umad_hdr){0};
        const int receiver = umad_recv(port, umad, &length, -1);
        printf("agent %s, status %d, lid %d, method %d, tid %u\n", receiver == (int)agent ? "ours" : "wrong",
               umad_status(umad), be16toh(umad_get_mad_addr(umad)->lid), header->method,
               (unsigned)be64toh(header->tid));
        printf("unregister %d\n", umad_unregister(port, (int)agent));
    }
    free(umad);
    return umad_close_port(port);
}
