// What the tests of RDMA CM start from.
#pragma once

#include "support/qemu/guest_fabric.hpp"
#include "support/qemu/route_client.hpp"

#include <doctest/doctest.h>

namespace sacache::test {

// A way into sacache for rdma_resolve_route: the agent's setting, and how a program is run.
struct ByNetlink {
    static constexpr const char* config = "netlink = true\n";
    static constexpr const char* origin = "kernel";
    static Command command(const GuestFabric& fabric) { return fabric.plain(); }
};

struct ByPreload {
    static constexpr const char* config = "path_readers = \"rdma_cm\"\n";
    static constexpr const char* origin = "rdmacm";
    static Command command(const GuestFabric& fabric) { return fabric.cached(); }
};

// For TEST_CASE_TEMPLATE(name, Way, EACH_WAY).
#define EACH_WAY ByNetlink, ByPreload

inline constexpr int ephemeral_port = 40'000;
inline constexpr int nvme_port = 4420;

template <class Way>
struct RdmaCmFixture : GuestFabric {
    // Leaves no agent running, so that a case can first see what happens without sacache.
    explicit RdmaCmFixture(GuestOptions options = {}) : GuestFabric(std::move(options)) { find_peers(); }

    // IPoIB's own path queries, for ARP, are then out of the way.
    void find_peers()
    {
        for (const int host : {1, 2})
            REQUIRE(eventually([&] { return bare.resolve(ip(host), ephemeral_port).error == 0; }));
    }

    Process& start(const std::string& config = "")
    {
        configure(Way::config + config);
        Process& agent = start_agent();
        program.emplace(command());
        return agent;
    }

    void stop()
    {
        program.reset();
        REQUIRE(sacache({"stop"}).status == 0);
    }

    // An ordinary user's.
    Command command() const { return unprivileged(Way::command(*this)); }
    CmRoute route(int host = 1, int port = ephemeral_port) { return program->resolve(ip(host), port); }
    int count(const char* name) const { return port_status().at("origins").at(Way::origin).at(name); }

    // Resolves the routes to consecutive ports, one after the other. Insists on each, and returns the queries' number.
    static unsigned cost_of(RouteClient& client, int host, int first_port, int ports, const CmRoute& expected)
    {
        return path_queries_during([&] {
            for (int port = first_port; port < first_port + ports; ++port)
                REQUIRE(client.resolve(ip(host), port) == expected);
        });
    }

    // Returns once the route is a hit.
    void make_cached(int host = 1)
    {
        REQUIRE(eventually([&] { return route(host).error == 0 && path_queries_during([&] { route(host); }) == 0; }));
    }

    // Uses no preload, so it shows the SA's own answer while no agent listens to the kernel.
    RouteClient bare{plain()};
    std::optional<RouteClient> program;
};

} // namespace sacache::test

TYPE_TO_STRING_AS("by netlink", sacache::test::ByNetlink);
TYPE_TO_STRING_AS("by the preload", sacache::test::ByPreload);
