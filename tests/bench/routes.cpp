// The time of rdma_resolve_route and its event, by each way in, on the emulated kernel. It prints a Markdown table as
// TAP comments. The guest's clock counts instructions, so only the ratios mean anything.
#include "integration/ibacm/daemon.hpp"
#include "integration/rdma_cm/rdma_cm_fixture.hpp"

#include <fmt/core.h>

namespace sacache::test {
namespace {

constexpr unsigned routes = 101;

struct RouteBench : RdmaCmFixture<ByPreload> {
    // In microseconds. The first routes fill the caches, and the rest must cost the SA `queries`.
    double median_of(const Command& command, unsigned queries) const
    {
        RouteClient client(command);
        for (int i = 0; i < 5; ++i)
            client.resolve(ip(1), ephemeral_port);
        std::vector<double> times;
        REQUIRE(path_queries_during([&] {
                    while (times.size() < routes) {
                        const CmRoute route = client.resolve(ip(1), ephemeral_port);
                        REQUIRE(route.dlid == lid(1));
                        times.push_back(static_cast<double>(route.took.count()));
                    }
                }) == queries);
        std::ranges::nth_element(times, times.begin() + routes / 2);
        return times[routes / 2];
    }

    double median_through_ibacm(const std::string& provider) const
    {
        const Ibacm ibacm(plain(), device(0), 3, {.provider = provider});
        return median_of(plain(), 0);
    }
};

} // namespace

TEST_CASE_FIXTURE(RouteBench, "routes")
{
    const std::string no_audit = "audit_interval = \"1h\"\n";
    const double wire = median_of(plain(), routes);
    const double stock_provider = median_through_ibacm("ibacmp");
    start(no_audit);
    const double own_provider = median_through_ibacm("sacache");
    const double preload = median_of(command(), 0);
    start(no_audit + ByNetlink::config);
    const double netlink = median_of(plain(), 0);

    const double ibacm = std::min(stock_provider, own_provider);
    const auto row = [&](const char* way, double time) {
        fmt::print("# | {} | {:.0f} | {:.1f} |\n", way, time, ibacm / time);
    };
    fmt::print("# | A route | Median, emulated µs | Times as fast as the faster ibacm |\n# |---|--:|--:|\n");
    row("From the SA", wire);
    row("Through ibacm, with its own provider", stock_provider);
    row("Through ibacm, with sacache's provider", own_provider);
    row("By netlink", netlink);
    row("Through the preload", preload);
}

} // namespace sacache::test
