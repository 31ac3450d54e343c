// A request that succeeds on the wire succeeds through sacache. Each case runs both ways.
#include "support/fake/fake_fabric.hpp"

#include <doctest/doctest.h>

namespace sacache::test {
namespace {

Request timed_path_to(int host, int timeout_ms, int retries)
{
    Request request = path_by_gid(rig_host(0).gid(), rig_host(host).gid());
    request.timeout_ms = timeout_ms;
    request.retries = retries;
    return request;
}

// No replica is fetched, so each path is a miss.
template <class Scenario>
void on_wire_and_cached(Scenario scenario, const std::string& config = "")
{
    for (const bool is_cached : {false, true}) {
        CAPTURE(is_cached);
        FakeFabric rig({.hosts = 8'000});
        rig.limit_in_flight(FakeDriver::kernel_max_in_flight);
        rig.configure("warm_after = \"never\"\n" + config);
        if (is_cached)
            rig.start_agent();
        scenario(rig, is_cached ? rig.cached() : rig.plain());
    }
}

} // namespace

TEST_CASE("more misses than the agent's window can carry to a slow SA all succeed")
{
    on_wire_and_cached(
        [](FakeFabric& rig, const Command& command) {
            // A window of 4 would take 4 s over one request from each, and a request has 2 s.
            constexpr int processes = 40, each = 3;
            std::vector<Client> clients;
            clients.reserve(processes);
            for (int i = 0; i < processes; ++i)
                clients.emplace_back(command);
            rig.gate().set_fault({.delay = 400ms});
            for (int i = 0; i < processes; ++i) {
                std::vector<Request> requests;
                requests.reserve(each);
                for (int j = 0; j < each; ++j)
                    requests.push_back(timed_path_to(1 + i * each + j, 2'000, 0));
                clients[i].begin_asking(requests);
            }
            for (Client& client : clients)
                CHECK(std::ranges::count_if(client.responses(), &Response::ok) == each);
        },
        "max_outstanding = 4\n");
}

TEST_CASE("requests that an outage has swallowed hold up no later one, with the kernel's limit of 16 in flight")
{
    on_wire_and_cached([](FakeFabric& rig, const Command& command) {
        std::vector<Client> clients;
        clients.reserve(3);
        rig.gate().set_fault({.silent = true});
        for (int i = 0; i < 3; ++i) {
            clients.emplace_back(command);
            for (int j = 0; j < 16; ++j)
                REQUIRE(clients.back().send(timed_path_to(1 + i * 16 + j, 50'000, 0)) == 0);
        }
        REQUIRE(eventually([&] { return rig.gate().traffic().paths() == 48; }, 9s));
        rig.gate().set_fault({});
        CHECK(Client(command).ask(timed_path_to(100, 3'000, 0)).ok());
    });
}

TEST_CASE("a request is repeated as often as its sender asked, and no more")
{
    on_wire_and_cached([](FakeFabric& rig, const Command& command) {
        Client client(command);
        rig.gate().set_script([tries = 0](const umad_sa_packet& request) mutable {
            return Fault{.silent = be16toh(request.mad_hdr.attr_id) == UMAD_SA_ATTR_PATH_REC && ++tries < 6};
        });
        CHECK(client.ask(timed_path_to(9, 500, 6)).ok());

        rig.gate().set_fault({.silent = true});
        rig.gate().take_traffic();
        CHECK(client.ask(timed_path_to(10, 500, 1)).header().status == ETIMEDOUT);
        CHECK(rig.gate().traffic().paths() <= 2);
    });
}

TEST_CASE("a request does not share the fate of another's lost one, whose timeout is longer")
{
    on_wire_and_cached([](FakeFabric& rig, const Command& command) {
        Client first(command);
        rig.gate().set_fault({.silent = true});
        REQUIRE(first.send(timed_path_to(9, 50'000, 0)) == 0);
        REQUIRE(eventually([&] { return rig.gate().traffic().paths() == 1; }));
        rig.gate().set_fault({});
        CHECK(Client(command).ask(timed_path_to(9, 3'000, 0)).ok());
    });
}

TEST_CASE("a subreaper that makes a lookup gets no agent for a child")
{
    FakeFabric rig({.hosts = 64});
    for (const Command& command : {rig.plain(), rig.cached()}) {
        Client client(command);
        REQUIRE(client.tell("become-subreaper") == "0");
        CHECK(client.ask(timed_path_to(9, 30'000, 0)).ok());
        CHECK(client.tell("has-children") == "0");
    }
}

} // namespace sacache::test
