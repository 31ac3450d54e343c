// The first part of scripts/demo, which runs in the QEMU guest. It fails if sacache changes a route.
#include "integration/demo/screen.hpp"
#include "support/qemu/guest_fabric.hpp"
#include "support/qemu/route_client.hpp"

namespace sacache::demo {
namespace {

using namespace test;

struct Workload {
    const char* label;
    int host;
    int first_port;
    int port_step;
    int routes;
};

constexpr Workload workloads[] = {
    {"a job: 200 ports of a peer", 1, 40'000, 1, 200},
    {"the next job: 200 other ports", 1, 50'000, 1, 200},
    {"storage: 10 times port 4420", 2, 4420, 0, 10},
};

struct Run {
    Cost cost;
    std::vector<CmRoute> routes;
};

Run resolve(RouteClient& program, const Workload& workload)
{
    Run run;
    run.cost.queries = GuestFabric::path_queries_during([&] {
        for (int i = 0; i < workload.routes; ++i) {
            const int port = workload.first_port + i * workload.port_step;
            run.cost.time += run.routes.emplace_back(program.resolve(GuestFabric::ip(workload.host), port)).took;
        }
    });
    return run;
}

void show_rdma_cm()
{
    GuestFabric fabric;
    RouteClient program(GuestFabric::unprivileged(fabric.plain()));
    // IPoIB finds the peers first, with queries of its own.
    if (!eventually([&] { return !program.resolve(fabric.ip(1), 1).error && !program.resolve(fabric.ip(2), 1).error; }))
        throw std::runtime_error("the peers cannot be reached");
    std::vector<Run> without;
    for (const Workload& workload : workloads)
        without.push_back(resolve(program, workload));

    fabric.configure("netlink = true\n");
    fabric.start_agent();
    print_heading("RDMA CM", "An ordinary user's rdma_resolve_route, with no preload. The agent has netlink = true.");
    auto before = without.begin();
    for (const Workload& workload : workloads) {
        const Run with = resolve(program, workload);
        if (with.routes != before->routes)
            throw std::runtime_error(std::string("a route has changed in ") + workload.label);
        print_costs(workload.label, before++->cost, with.cost);
    }
    print_line({"Storage always gets the SA's own answer. Queries are counted on the emulated wire.", Tone::faint});
}

} // namespace
} // namespace sacache::demo

int main()
try {
    sacache::demo::show_rdma_cm();
} catch (const std::exception& error) {
    std::fprintf(stderr, "demo: %s\n", error.what());
    return 1;
}
