// api-meter: a program of the C API that times itself. It answers each line with one number.
//
//   hits PEERS WIDTH      CPU nanoseconds for a path by GID: from sacache_resolve, or in batches if WIDTH is above 1
//   counted PEERS WIDTH   a pass of the same for callgrind to count; how many paths they were
#include "bench/timing.hpp"

#include <iostream>
#include <sacache/sacache.h>
#include <span>

namespace sacache::test {
namespace {

sacache_query query_by_gid()
{
    sacache_query query{sizeof query, SACACHE_PATH_SGID | SACACHE_PATH_DGID};
    query.path.sgid = query.path.dgid = path_between(rig_host(0), rig_host(0)).sgid;
    return query;
}

void resolve_each(sacache_port* port, const std::vector<Peer>& peers)
{
    sacache_query query = query_by_gid();
    const auto resolve = [&](Peer peer) -> __be16 {
        ibv_path_record path;
        query.path.dgid.global.interface_id = peer.guid();
        return sacache_resolve(port, &query, &path) >= 0 ? path.dlid : 0;
    };
    look_up_all(peers, resolve);
}

void resolve_batches(sacache_port* port, std::span<const Peer> peers, size_t width)
{
    std::vector<sacache_query> queries(width, query_by_gid());
    std::vector<ibv_path_record> paths(width);
    std::vector<int> results(width);
    for (size_t count = 0; !peers.empty(); peers = peers.subspan(count)) {
        count = std::min(width, peers.size());
        for (size_t i = 0; i < count; ++i)
            queries[i].path.dgid.global.interface_id = peers[i].guid();
        bool is_right =
            sacache_resolve_batch(port, queries.data(), count, paths.data(), results.data()) == static_cast<int>(count);
        for (size_t i = 0; i < count; ++i)
            is_right &= paths[i].dlid == peers[i].lid();
        if (!is_right)
            throw std::runtime_error("a lookup failed or gave another peer's path");
    }
}

} // namespace
} // namespace sacache::test

int main()
try {
    using namespace sacache::test;
    sacache_port* port = nullptr;
    if (sacache_open(nullptr, &port) != 0)
        throw std::runtime_error("sacache_open failed");
    std::string command;
    for (int count = 0, width = 0; std::cin >> command >> count >> width;) {
        const auto peers = shuffled_peers(count);
        const auto pass = [&] { width > 1 ? resolve_batches(port, peers, width) : resolve_each(port, peers); };
        std::cout << (command == "counted" ? count_pass(count, pass) : time_passes(count, pass)) << std::endl;
    }
    sacache_close(port);
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
