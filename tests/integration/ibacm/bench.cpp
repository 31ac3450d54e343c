// ibacm-bench [HOSTS]: times resolution through stock ibacm with its own provider and with ours, as a Markdown table.
// It exits with 77 if ibacm cannot be run here.
#include "integration/ibacm/callers.hpp"
#include "integration/ibacm/daemon.hpp"
#include "integration/ibacm/namespaces.hpp"

#include <numeric>
#include <random>
#include <sched.h>

namespace sacache::test {
namespace {

constexpr int rounds_of_hits = 40;
constexpr size_t batch_size = 50;

using Micros = std::chrono::duration<double, std::micro>;
using Asking = std::vector<std::pair<AcmRequest, uint16_t>>;

struct Contender {
    Contender(Fabric& fabric, const std::string& provider) : ibacm(fabric, {.provider = provider}) {}

    void time(std::span<const Asking::value_type> batch)
    {
        const auto begun = Clock::now();
        for (const auto& [request, dlid] : batch)
            if (const AcmReply reply = client.ask(request); be16toh(reply.path.dlid) != dlid)
                throw std::runtime_error("a wrong answer: " + reply.text());
        times.emplace_back((Clock::now() - begun) / double(batch.size()));
    }

    // Of the batches since the last call.
    double take_median()
    {
        std::ranges::sort(times);
        const double median = times.at(times.size() / 2).count();
        times.clear();
        return median;
    }

    Ibacm ibacm;
    AcmClient client;
    std::vector<Micros> times;
};

// Each batch goes to both, and they take turns at being first.
void compare(const char* label, Fabric& fabric, Contender& stock, Contender& ours, const Asking& asking, int rounds)
{
    std::array<unsigned, 2> queries{};
    const std::array contenders{&stock, &ours};
    size_t turn = 0;
    for (int round = 0; round < rounds; ++round)
        for (size_t at = 0; at < asking.size(); at += batch_size, ++turn)
            for (const size_t who : {turn % 2, 1 - turn % 2}) {
                const unsigned before = fabric.traffic().path_queries();
                contenders[who]->time(std::span(asking).subspan(at, std::min(batch_size, asking.size() - at)));
                queries[who] += fabric.traffic().path_queries() - before;
            }
    const double theirs = stock.take_median();
    const double own = ours.take_median();
    std::printf("| %s | %.1f µs | %.1f µs | %.2f | %u | %u |\n", label, theirs, own, own / theirs, queries[0],
                queries[1]);
}

// Otherwise the time depends most on where the scheduler happens to put each daemon.
void share_one_core(std::initializer_list<pid_t> threads)
{
    cpu_set_t core;
    CPU_ZERO(&core);
    CPU_SET(sched_getcpu(), &core);
    for (const pid_t thread : threads)
        if (sched_setaffinity(thread, sizeof core, &core) != 0)
            throw std::system_error(errno, std::generic_category(), "cannot pin a thread");
}

void measure(int hosts)
{
    Fabric fabric({.hosts = hosts});
    fabric.host().configure("warm_after = \"never\"\n");
    fabric.host().start_agent();
    Contender stock(fabric, "ibacmp");
    Contender ours(fabric, "sacache");

    std::vector<int> order(hosts - 1);
    std::iota(order.begin(), order.end(), 1);
    std::ranges::shuffle(order, std::mt19937(1));
    Asking gids;
    Asking addresses;
    for (const int host : order) {
        gids.emplace_back(by_gid(Fabric::gid(host)), fabric.lid(host));
        addresses.emplace_back(by_address(ip_of(0), ip_of(host)), fabric.lid(host));
    }

    std::printf(
        "| Resolution, %d hosts | Stock provider | sacache | Ratio | SA queries, stock | SA queries, sacache |\n"
        "|---|--:|--:|--:|--:|--:|\n",
        hosts);
    compare("First time, by GID", fabric, stock, ours, gids, 1);
    compare("First time by IP address, asked before by GID", fabric, stock, ours, addresses, 1);
    share_one_core({0, stock.ibacm.process().pid(), ours.ibacm.process().pid()});
    compare("Again, by GID", fabric, stock, ours, gids, rounds_of_hits);
    compare("Again, by IP address", fabric, stock, ours, addresses, rounds_of_hits);
}

} // namespace
} // namespace sacache::test

int main(int argc, char** argv)
try {
    const int hosts = argc > 1 ? std::atoi(argv[1]) : 2048;
    if (hosts < 8 || hosts > 4096)
        throw std::invalid_argument("usage: ibacm-bench [HOSTS], with 8 to 4096 hosts");
    if (const auto obstacle = sacache::test::enter_private_namespaces()) {
        std::printf("SKIPPED: %s\n", obstacle->c_str());
        return 77;
    }
    sacache::test::measure(hosts);
} catch (const std::exception& error) {
    std::fprintf(stderr, "ibacm-bench: %s\n", error.what());
    return 1;
}
