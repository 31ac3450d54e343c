/* Preloaded into the agent. It stops the process as that writes its first leave to the umad device. */
#include <dlfcn.h>
#include <infiniband/umad.h>
#include <infiniband/umad_sa.h>
#include <signal.h>
#include <unistd.h>

__attribute__((visibility("default"))) ssize_t write(int fd, const void* data, size_t size)
{
    static int has_stopped;
    if (size == sizeof(ib_user_mad_t) + sizeof(struct umad_sa_packet)) {
        const struct umad_hdr* mad = (const struct umad_hdr*)((const ib_user_mad_t*)data)->data;
        if (mad->mgmt_class == UMAD_CLASS_SUBN_ADM && mad->method == UMAD_SA_METHOD_DELETE && !has_stopped++)
            raise(SIGSTOP);
    }
    ssize_t (*next)(int, const void*, size_t);
    *(void**)&next = dlsym(RTLD_NEXT, "write");
    return next(fd, data, size);
}
