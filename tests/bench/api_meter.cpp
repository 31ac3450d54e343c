// api-meter: answers each line "hits PEERS 1" with the CPU nanoseconds for one sacache_resolve by GID.
#include "bench/timing.hpp"

#include <iostream>
#include <sacache/sacache.h>

int main()
try {
    using namespace sacache::test;
    sacache_port* port = nullptr;
    if (sacache_open(nullptr, &port) != 0)
        throw std::runtime_error("sacache_open failed");
    sacache_query query{sizeof query, SACACHE_PATH_SGID | SACACHE_PATH_DGID};
    query.path.sgid = query.path.dgid = path_between(rig_host(0), rig_host(0)).sgid;
    const auto resolve = [&](Peer peer) -> __be16 {
        ibv_path_record path;
        query.path.dgid.global.interface_id = peer.guid();
        return sacache_resolve(port, &query, &path) >= 0 ? path.dlid : 0;
    };

    std::string command;
    for (int peers = 0, threads = 0; std::cin >> command >> peers >> threads;)
        std::cout << time_lookups(shuffled_peers(peers), resolve) << std::endl;
    sacache_close(port);
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
