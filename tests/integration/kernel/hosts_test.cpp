// The hosts that clusters have, under the real kernel.
#include "support/fake/packet.hpp"
#include "support/fake/subnet.hpp"
#include "support/qemu/guest_fabric.hpp"

#include <doctest/doctest.h>

namespace sacache::test {
namespace {

// What the agent and the command send by themselves reaches the SA, and `request` is answered from that.
void check_is_served(GuestFabric& fabric, const Request& request)
{
    fabric.configure("capacity = 1024\n");
    fabric.start_agent();
    const Outcome warmed = fabric.sacache({"warm", "--port", "all", "node[0-2]"});
    REQUIRE_MESSAGE(warmed.status == 0, warmed.err);
    CHECK(eventually([&] { return fabric.port_status().at("signals").at("notices") == "live"; }));
    CHECK(fabric.sacache({"verify", "--port", GuestFabric::device(0)}).status == 0);

    const Response from_wire = Client(fabric.plain()).ask(request);
    REQUIRE(from_wire.has_record());
    Client client(fabric.cached());
    CHECK(GuestFabric::path_queries_during(
              [&] { CHECK(bytes_of(client.ask(request).path()) == bytes_of(from_wire.path())); }) == 0);
}

Request path_to_neighbour()
{
    return path_by_gid(GuestFabric::gid(0), GuestFabric::gid(1));
}

} // namespace

TEST_CASE("the kernel's port reaches the SA when a tenant's key has index 0")
{
    GuestFabric fabric({.partitions = "Default=0x7fff : ALL=limited, SELF=full;\nTenant=0x21, indx0 : ALL_CAS=full;\n",
                        .has_ipoib = false});
    REQUIRE(read_file("/sys/class/infiniband/vib0/ports/1/pkeys/0") == "0x8021\n");
    Request request = path_to_neighbour();
    request.pkey_index = 1;
    check_is_served(fabric, request);
}

TEST_CASE("the kernel's port is served when it requires a GRH")
{
    GuestFabric fabric({.requires_grh = true, .has_ipoib = false});
    Request request = path_to_neighbour();
    REQUIRE(Client(fabric.plain()).send(request) != 0);
    request.grh_destination = well_known_sa_gid();
    check_is_served(fabric, request);
}

TEST_CASE("all ports of a kernel with 40 devices are served")
{
    GuestFabric fabric({.hosts = 39, .has_ipoib = false});
    check_is_served(fabric, path_to_neighbour());
    const auto ports = nlohmann::json::parse(fabric.sacache({"status", "--json"}).out).at("ports");
    CHECK(std::ranges::count_if(ports, [](const auto& port) { return port.at("entries") > 0; }) == 40);
}

} // namespace sacache::test
