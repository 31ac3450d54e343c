// Times the end of a job: all its ranks leave all their groups at once, with sacache and on the wire.
#include "support/fake/opensm_fabric.hpp"

#include <fmt/core.h>

namespace sacache::test {
namespace {

constexpr unsigned group_count = 16;
constexpr int rounds = 5;

// The median, in milliseconds. On the wire only a group's first leave succeeds, so the responses are not checked.
double time_leaves(int rank_count, bool is_cached)
{
    OpenSmFabric rig({.hosts = 4});
    if (is_cached)
        rig.start_agent();
    std::vector<Request> joins, leaves;
    for (unsigned group = 1; group <= group_count; ++group) {
        joins.push_back(join_request(test_mgid(group), rig_host(0).gid()));
        leaves.push_back(leave_request(test_mgid(group), rig_host(0).gid()));
    }
    std::vector<Client> ranks;
    ranks.reserve(rank_count);
    for (int rank = 0; rank < rank_count; ++rank)
        ranks.emplace_back(is_cached ? rig.cached() : rig.plain());

    std::array<double, rounds> times{};
    for (double& time : times) {
        for (Client& rank : ranks)
            if (!std::ranges::all_of(rank.ask_all(joins), &Response::ok))
                throw std::runtime_error("a join failed");
        const auto begun = Clock::now();
        for (Client& rank : ranks)
            rank.begin_timing(leaves);
        for (Client& rank : ranks)
            rank.process().read_line();
        time = std::chrono::duration<double, std::milli>(Clock::now() - begun).count();
        for (unsigned group = 1; group <= group_count; ++group)
            if (!eventually([&] { return rig.join_state(test_mgid(group)) == 0; }))
                throw std::runtime_error("a group was not left");
    }
    std::ranges::sort(times);
    return times[rounds / 2];
}

} // namespace
} // namespace sacache::test

int main()
try {
    fmt::print("| Ranks that each leave {} groups | Wire | sacache | Ratio |\n|---|--:|--:|--:|\n",
               sacache::test::group_count);
    for (const int ranks : {32, 64, 128}) {
        const double wire = sacache::test::time_leaves(ranks, false);
        const double cached = sacache::test::time_leaves(ranks, true);
        fmt::print("| {} | {:.1f} ms | {:.1f} ms | {:.2f} |\n", ranks, wire, cached, cached / wire);
    }
} catch (const std::exception& error) {
    fmt::print(stderr, "leaves: {}\n", error.what());
    return 1;
}
