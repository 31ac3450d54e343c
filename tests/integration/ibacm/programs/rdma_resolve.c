// rdma-resolve SOURCE DESTINATION...: a plain librdmacm program. For each IPv4 destination it prints the route that
// rdma_getaddrinfo returns, in hex, or "no route".
#include <arpa/inet.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>

int main(int argc, char** argv)
{
    struct sockaddr_in source = {.sin_family = AF_INET};
    if (argc < 3 || inet_pton(AF_INET, argv[1], &source.sin_addr) != 1) {
        fputs("usage: rdma-resolve SOURCE DESTINATION...\n", stderr);
        return 2;
    }
    const struct rdma_addrinfo hints = {
        .ai_port_space = RDMA_PS_TCP, .ai_src_len = sizeof source, .ai_src_addr = (struct sockaddr*)&source};

    for (int i = 2; i < argc; ++i) {
        struct rdma_addrinfo* found = NULL;
        if (rdma_getaddrinfo(argv[i], "7471", &hints, &found) != 0) {
            perror("rdma_getaddrinfo");
            return 1;
        }
        const struct ibv_path_data* route = found->ai_route_len ? found->ai_route : NULL;
        for (size_t at = 0; route && at < sizeof route->path; ++at)
            printf("%02x", ((const unsigned char*)&route->path)[at]);
        puts(route ? "" : "no route");
        rdma_freeaddrinfo(found);
    }
    return 0;
}
