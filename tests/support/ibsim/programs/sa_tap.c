/* Preloaded into OpenSM: counts the SA-class MADs that reach it, and drops those that a test wants unanswered. */
#include "support/ibsim/sa_tap.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <infiniband/umad.h>
#include <infiniband/umad_types.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static struct sa_tap* tap;
static int (*real_recv)(int, void*, int*, int);

__attribute__((constructor)) static void attach(void)
{
    const char* path = getenv(SA_TAP_VARIABLE);
    const int fd = path ? open(path, O_RDWR) : -1;
    tap = mmap(NULL, sizeof *tap, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (tap == MAP_FAILED) {
        perror("cannot map $" SA_TAP_VARIABLE);
        _exit(1);
    }
    close(fd);
    real_recv = dlsym(RTLD_NEXT, "umad_recv");
}

static bool count_and_keep(void* umad)
{
    const struct umad_hdr* header = umad_get_mad(umad);
    if (header->mgmt_class != UMAD_CLASS_SUBN_ADM || umad_status(umad) != 0)
        return true;
    const unsigned attribute = be16toh(header->attr_id) > UINT8_MAX ? 0 : be16toh(header->attr_id);
    const bool keep = !__atomic_load_n(&tap->dropping[header->method][attribute], __ATOMIC_SEQ_CST);
    __atomic_fetch_add(&tap->received[header->method][attribute], 1, __ATOMIC_SEQ_CST);
    return keep;
}

int umad_recv(int portid, void* umad, int* length, int timeout_ms)
{
    for (const int capacity = *length;; *length = capacity) {
        const int agent = real_recv(portid, umad, length, timeout_ms);
        if (agent < 0 || count_and_keep(umad))
            return agent;
    }
}
