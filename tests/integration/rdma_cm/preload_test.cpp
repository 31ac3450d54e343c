// rdma_resolve_route in the preload. Most cases make the same calls without and with it, and compare all that they
// give.
#include "integration/rdma_cm/rdma_cm_fixture.hpp"

#include <filesystem>
#include <functional>
#include <sstream>
#include <unistd.h>

namespace sacache::test {
namespace {

// The remote control of programs/rdma_calls.c, which keeps a transcript.
class Calls {
public:
    explicit Calls(Command command, const Arguments& program = {built("rdma-calls")})
        : process_((command.arguments.insert(command.arguments.end(), program.begin(), program.end()), command))
    {
    }

    static std::string built(const std::string& name) { return build_path("tests/integration/rdma_cm/" + name); }

    // Commands are separated by semicolons. Returns the last one's answer.
    std::string operator()(const std::string& commands)
    {
        std::istringstream list(commands);
        std::string answer;
        for (std::string command; std::getline(list >> std::ws, command, ';');) {
            process_.write_line(command);
            answer = process_.read_line(30s);
            transcript.append(command).append(" -> ").append(answer).append("\n");
        }
        return answer;
    }

    // Makes id N on channel 0, and resolves its address.
    void prepare(int id, const std::string& address, int port = ephemeral_port)
    {
        const std::string n = std::to_string(id);
        REQUIRE(contains(
            (*this)("create " + n + " 0; address " + n + " " + address + " " + std::to_string(port) + "; event 0"),
            "ADDR_RESOLVED 0"));
    }

    Process& process() { return process_; }

    std::string transcript;

private:
    Process process_;
};

const std::string first_peer = "10.1.0.2";
const std::string second_peer = "10.1.0.3";
// No port has this GID. An AF_IB address resolves without asking anybody.
const std::string nobody = "ffff/fe80::2:c903:0:f01";

struct PreloadFixture : RdmaCmFixture<ByPreload> {
    using RdmaCmFixture::RdmaCmFixture;

    struct Costs {
        unsigned without = 0;
        unsigned with = 0;
        std::string transcript;
    };

    // Runs the calls with no sacache, and then as an ordinary user with the preload and a new agent.
    Costs compare(const std::function<void(Calls&)>& make_calls, const std::string& config = "")
    {
        Costs costs;
        Calls direct(unprivileged(plain()));
        costs.without = path_queries_during([&] { make_calls(direct); });
        start(config);
        Calls preloaded(command());
        costs.with = path_queries_during([&] { make_calls(preloaded); });
        CHECK(preloaded.transcript == direct.transcript);
        CHECK(preloaded.process().errors() == "");
        costs.transcript = preloaded.transcript;
        return costs;
    }

    // Nothing that is asked meanwhile can be answered.
    void while_sa_is_stopped(const std::function<void()>& action)
    {
        signal_sm(SIGSTOP);
        action();
        signal_sm(SIGCONT);
    }
};

size_t count_of(const std::string& text, const std::string& word)
{
    size_t count = 0;
    for (size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1))
        ++count;
    return count;
}

} // namespace

TEST_CASE("every kind of id and address gets the kernel's route, under QoS and in a partition")
{
    PreloadFixture rig(
        {.partitions = "Default=0x7fff, ipoib : ALL=full;\nTenant=0x0012, ipoib : ALL=full;\n", .qos_policy = R"(
qos-levels
    qos-level
        name: DEFAULT
        sl: 0
    end-qos-level
    qos-level
        name: class
        sl: 2
    end-qos-level
end-qos-levels
qos-match-rules
    qos-match-rule
        qos-class: 32
        qos-level-name: class
    end-qos-match-rule
end-qos-match-rules
qos-ulps
    any, service-id 0x1119c40 : 3
    any, service-id 0x1069c41 : 4
    any, pkey 0x12 : 5
end-qos-ulps
)"});
    rig.add_ipoib_partition(0x12, 2);
    REQUIRE(eventually([&] { return rig.bare.resolve(rig.ip(1, 2), ephemeral_port).error == 0; }));
    const std::string peer_gid = "fe80::2:c903:0:3";
    const Arguments kinds = {
        "; address 0 10.1.0.2 40000",
        "; tos 0 32; address 0 10.1.0.2 40000",
        " 0x111; address 0 10.1.0.2 40000",
        "; address 0 10.1.0.2 40001 10.1.0.1",
        "; address 0 10.2.0.2 40000",
        "; address 0 10.1.0.1 40000",
        "; tos 0 32; address 0 fd00:1::2 40000",
        "; address 0 fd00:1::2 40001 fd00:1::1 40",
        "; address 0 ffff/" + peer_gid + " 40001",
        "; address 0 8012/" + peer_gid + " 40000 8012/fe80::2:c903:0:1 24",
    };
    // So that IPoIB has its own paths.
    rig.bare.resolve(rig.ipv6(1), ephemeral_port);

    const auto costs = rig.compare([&](Calls& calls) {
        // Each kind misses once and then hits, and ids with and without a channel take turns at the miss.
        for (size_t i = 0; i < 2 * kinds.size(); ++i)
            calls((i + i / 2) % 2 ? "create 0 -1" + kinds[i / 2] + "; route 0; destroy 0"
                                  : "create 0 0" + kinds[i / 2] + "; event 0; route 0; event 0; destroy 0");
    });
    INFO(costs.transcript);
    CHECK(count_of(costs.transcript, "ROUTE_RESOLVED 0") == 2 * kinds.size());
    for (const char* level : {"sl=0", "sl=2", "sl=3", "sl=4", "sl=5"})
        CHECK(contains(costs.transcript, level));
    CHECK(costs.without == 2 * kinds.size());
    CHECK(costs.with <= kinds.size());
    CHECK(rig.count("hits") >= kinds.size());
}

TEST_CASE_FIXTURE(PreloadFixture, "the preload's question is the kernel's own, so netlink hits what it has cached")
{
    // With QoS and no policy to read, every field is part of the key.
    restart_sm("qos-ulps\ndefault : 0\nend-qos-ulps\n");
    find_peers();
    bare.resolve(ipv6(1), ephemeral_port);
    start("netlink = true\n");
    const auto cost_of_routes = [&](const Command& command) {
        Calls calls(command);
        return path_queries_during([&] {
            for (const char* kind : {"tos 0 8; address 0 10.1.0.2 40001", "address 0 fd00:1::2 40001 fd00:1::1 40",
                                     "address 0 ffff/fe80::2:c903:0:3 40002 ffff/fe80::2:c903:0:1 24"})
                REQUIRE(contains(calls(std::string("create 0 -1; ") + kind + "; route 0"), "ROUTE_RESOLVED"));
        });
    };
    CHECK(cost_of_routes(command()) == 3);
    CHECK(count("misses") == 3);
    CHECK(cost_of_routes(plain()) == 0);

    // With netlink too, a failure is asked once, and `refresh` is not answered from the cache.
    Calls calls(command());
    calls.prepare(0, nobody);
    CHECK(path_queries_during([&] { CHECK(calls("route 0; event 0") == "[0 ROUTE_ERROR -22] 0"); }) == 1);
    CHECK(cost_of_routes(command().with("SACACHE_MODE", "refresh")) == 3);
}

TEST_CASE_FIXTURE(PreloadFixture, "rdma_create_ep, rsockets and a module that is loaded locally are served")
{
    const auto costs = compare([&](Calls& calls) {
        for (int i = 0; i < 3; ++i)
            REQUIRE(contains(calls("endpoint 0 10.1.0.2 40000"), "ROUTE_RESOLVED"));
        CHECK(calls("rsocket 10.1.0.2 40000") == "ECONNREFUSED");
    });
    CHECK(costs.without == 4);
    CHECK(costs.with == 1);

    Calls module(command(), {build_path("tests/integration/api/load-local"), Calls::built("librdma-calls.so")});
    module.prepare(0, first_peer);
    CHECK(path_queries_during([&] {
              CHECK(contains(module("route 0; event 0"), "ROUTE_RESOLVED"));
              CHECK(contains(module("endpoint 1 10.1.0.2 40000"), "ROUTE_RESOLVED"));
          }) == 0);
    CHECK(!contains(run(cached({"cat", "/proc/self/maps"})).out, "librdmacm"));
}

TEST_CASE_FIXTURE(PreloadFixture, "an unreachable peer gives the kernel's event and errno, for no more queries")
{
    const auto costs = compare([&](Calls& calls) {
        CHECK(calls("create 0 -1; address 0 " + nobody + " 40000; route 0; route 0") == "[0 ROUTE_ERROR -22] EINVAL");
        calls.prepare(1, nobody);
        CHECK(calls("route 1; event 0") == "[1 ROUTE_ERROR -22] 0");
        // Asked again before the error is acknowledged.
        calls("route 1; keep-event 0; route 1; poll 0; acknowledge; event 0; event 0 50");
        // An error that has not been taken moves with its id, and goes with it.
        CHECK(calls("route 1; poll 0; migrate 1 1; event 0 50; event 1") == "[1 ROUTE_ERROR -22] 0");
        CHECK(calls("route 1; poll 1; destroy 1; event 1 50") == "EAGAIN");
        calls("destroy 0");
    });
    CHECK(costs.without == 7);
    CHECK(costs.with == 7);
    CHECK(count("misses") == 7);
    CHECK(!contains(shell("rdma resource show cm_id"), "rdma-calls"));
}

TEST_CASE_FIXTURE(PreloadFixture, "a silent SA blocks no asynchronous id, and gives the kernel's timeout")
{
    const auto costs = compare([&](Calls& calls) {
        calls.prepare(0, first_peer);
        calls("create 1 -1; address 1 10.1.0.3 40000");
        while_sa_is_stopped([&] {
            CHECK(calls("route 0 800; event 0 100") == "EAGAIN");
            CHECK(calls("event 0") == "[0 ROUTE_ERROR -110] 0");
            CHECK(calls("route 1 800") == "[1 ROUTE_ERROR -110] ETIMEDOUT");
        });
        CHECK(contains(calls("route 0; event 0"), "ROUTE_RESOLVED"));
    });
    CHECK(costs.with <= costs.without);
    CHECK(count("passed") == 0);
}

TEST_CASE_FIXTURE(PreloadFixture, "a call that the kernel would refuse is refused, for a hit and for a miss")
{
    compare([&](Calls& calls) {
        calls.prepare(0, first_peer);
        calls("route 0; event 0");
        CHECK(calls("route 0") == "EINVAL");
        for (const std::string& peer : {first_peer, second_peer}) {
            calls.prepare(1, peer);
            CHECK(calls("copy-path 1 0; route 1") == "EINVAL");
            calls("event 0; route 1; event 0 50; destroy 1");
            calls("create 1 -1; address 1 " + peer + " 40000; copy-path 1 0; route 1; destroy 1");
        }
        calls.prepare(1, second_peer);
        while_sa_is_stopped([&] {
            CHECK(calls("route 1; route 1") == "EINVAL");
            CHECK(calls("copy-path 1 0") == "EINVAL");
        });
        calls("event 0; event 0 50");
        // The type of service of a destroyed id is not its successor's.
        calls("create 2 0; tos 2 32; destroy 2");
        calls.prepare(2, first_peer);
        CHECK(calls("route 2; route 2") == "EINVAL");
        calls("event 0; event 0 50");
    });
    CHECK(count("misses") == 2);
    CHECK(count("hits") == 1);
}

TEST_CASE_FIXTURE(PreloadFixture,
                  "an id may be destroyed or migrated, and the program may fork, while a miss is pending")
{
    compare([&](Calls& calls) {
        for (int id = 0; id < 4; ++id)
            calls.prepare(id, first_peer);
        calls.prepare(4, nobody);
        calls("create 5 1; address 5 10.1.0.2 40000; event 1");
        while_sa_is_stopped([&] {
            calls("route 5; destroy-channel 1; route 0; route 1; route 2; route 3; route 4");
            calls("destroy 0; migrate 1 1; migrate 2 -1; fork");
        });
        CHECK(contains(calls("create 9 0; address 9 10.1.0.3 40000; event 0; route 9; event 0"), "ROUTE_RESOLVED"));
        CHECK(calls("exit") == "0");
        CHECK(contains(calls("event 1"), "[1 ROUTE_RESOLVED 0"));
        CHECK(contains(calls("own-event 2"), "[2 ROUTE_RESOLVED 0"));
        CHECK(calls("migrate 4 1; event 1") == "[4 ROUTE_ERROR -22] 0");
        CHECK(contains(calls("event 0"), "[3 ROUTE_RESOLVED 0"));
        CHECK(calls("event 0 100; event 1 0") == "EAGAIN");
    });
    CHECK(count("misses") >= 3);
}

TEST_CASE_FIXTURE(PreloadFixture, "many threads resolve at once, with hits, misses and errors")
{
    const std::string each_asks = "[[rule]]\nservice_id = 0x1069c41\nmode = \"refresh\"\n";
    const auto costs = compare(
        [&](Calls& calls) {
            CHECK(calls("threads 6 10.1.0.2 40000") == "120");
            CHECK(calls("threads 4 10.1.0.2 40001") == "80");
            CHECK(calls("threads 1 " + nobody + " 40000") == "0");
        },
        each_asks);
    CHECK(costs.with <= 3 + 80 + 20);
}

TEST_CASE_FIXTURE(PreloadFixture, "a stopped or killed agent loses no route")
{
    Process& first_agent = start();
    Calls calls(command());
    calls.prepare(0, first_peer);
    calls.prepare(1, second_peer);
    calls("create 2 -1; address 2 10.1.0.3 40000");
    first_agent.signal(SIGSTOP);
    CHECK(contains(calls("route 0; event 0"), "ROUTE_RESOLVED"));
    CHECK(contains(calls("route 2"), "ROUTE_RESOLVED"));
    first_agent.kill();

    Process& second_agent = start();
    Calls other(command());
    other.prepare(0, first_peer);
    while_sa_is_stopped([&] {
        other("route 0");
        REQUIRE(eventually([&] { return count("misses") == 1; }));
        second_agent.kill();
    });
    CHECK(contains(other("event 0"), "ROUTE_RESOLVED"));
    CHECK(contains(calls("route 1; event 0"), "ROUTE_RESOLVED"));
}

TEST_CASE_FIXTURE(PreloadFixture, "a program that drops its privileges between two misses gets both events")
{
    start();
    Calls calls(cached());
    calls.prepare(0, first_peer);
    REQUIRE(contains(calls("route 0; event 0"), "ROUTE_RESOLVED"));
    calls("destroy 0; destroy-channel 0; setuid 65534");
    calls.prepare(0, second_peer);
    CHECK(contains(calls("route 0; event 0"), "ROUTE_RESOLVED"));
    CHECK(count("misses") == 2);
}

TEST_CASE_FIXTURE(PreloadFixture, "a synchronous id that must not block gets hits, and leaves misses to the kernel")
{
    start();
    make_cached(1);
    Calls calls(command());
    CHECK(contains(calls("create 0 -1; address 0 10.1.0.2 40000; nonblocking 0; route 0"), "ROUTE_RESOLVED"));
    calls("create 1 -1; address 1 10.1.0.3 40000; nonblocking 1");
    while_sa_is_stopped([&] { CHECK(calls("route 1") == "EAGAIN"); });
    CHECK(eventually([&] { return contains(calls("own-event 1"), "ROUTE_RESOLVED"); }));
}

TEST_CASE_FIXTURE(PreloadFixture, "a route that hits makes no allocation, and no system call but librdmacm's write")
{
    start();
    make_cached();
    Calls calls(command());
    calls.prepare(0, first_peer);
    calls.prepare(1, first_peer);
    calls("route 0");
    CHECK(calls("confine; count-allocations-of-route 1") == "0");
}

TEST_CASE_FIXTURE(PreloadFixture, "SACACHE_MODE, rules and counters apply by program, under the origin rdmacm")
{
    start("[[rule]]\norigin = \"rdmacm\"\nprogram = \"rdma-calls\"\nmode = \"off\"\n");
    const CmRoute expected = bare.resolve(ip(1), ephemeral_port);
    CHECK(cost_of(*program, 1, ephemeral_port, 1, expected) == 1);
    CHECK(cost_of(*program, 1, ephemeral_port, 1, expected) == 0);
    for (const char* mode : {"refresh", "off"}) {
        RouteClient other(command().with("SACACHE_MODE", mode));
        CHECK(cost_of(other, 1, ephemeral_port, 1, expected) == 1);
    }
    Calls calls(command());
    CHECK(path_queries_during([&] { calls("endpoint 0 10.1.0.2 40000"); }) == 1);

    const auto status = port_status();
    CHECK(status["origins"]["rdmacm"] == nlohmann::json{{"hits", 1}, {"misses", 2}, {"merged", 0}, {"passed", 1}});
    CHECK(std::ranges::count(status["clients"], "rdma-routes", [](const auto& each) { return each["program"]; }) == 1);
    CHECK(contains(sacache({"metrics"}).out, "origin=\"rdmacm\""));
}

TEST_CASE_FIXTURE(PreloadFixture, "root's first route starts an agent, and a user with no rights is left to the kernel")
{
    const CmRoute expected = bare.resolve(ip(1), ephemeral_port);
    const TempDir own;
    REQUIRE(chown(own.path().c_str(), 65534, 65534) == 0);
    RouteClient alone(command().with("SACACHE_DIR", own / "run"));
    CHECK(cost_of(alone, 1, ephemeral_port, 2, expected) == 2);
    CHECK(!std::filesystem::exists(own / "run"));

    configure("");
    RouteClient root(cached());
    CHECK(eventually([&] { return cost_of(root, 1, ephemeral_port, 1, expected) == 0; }));
    RouteClient user(command());
    CHECK(cost_of(user, 1, ephemeral_port, 2, expected) == 2);
}

TEST_CASE_FIXTURE(PreloadFixture, "RoCE is passed through")
{
    mark_changed();
    shell("modprobe -a veth crc32_generic rdma_rxe; ip link add soft type veth peer other; ip link set other up;"
          "ip address add 10.7.0.1/24 dev soft; ip link set soft up; rdma link add soft0 type rxe netdev soft;"
          "chmod 666 /dev/infiniband/uverbs*");
    const auto resolves = [&](const Command& command) {
        return contains(Calls(command)("endpoint 0 10.7.0.1 40000"), "ROUTE_RESOLVED");
    };
    CHECK(eventually([&] { return resolves(plain()); }));
    start();
    Calls calls(command());
    calls.prepare(0, "10.7.0.1");
    CHECK(contains(calls("route 0; event 0"), "ROUTE_RESOLVED 0 sl=0 dgid=0:ffff0a070001"));
    // The device cannot be deleted while a program has it open.
    CHECK(calls.process().finish().status == 0);
    CHECK(resolves(cached()));
    CHECK(count("hits") + count("misses") == 0);
    shell("rdma link delete soft0; ip link delete soft");
}

} // namespace sacache::test
