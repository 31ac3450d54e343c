// Under QoS policies, every route must equal the one that the kernel gets with no cache.
#include "integration/rdma_cm/rdma_cm_fixture.hpp"

#include <random>
#include <set>

namespace sacache::test {
namespace {

const std::string two_partitions = "Default=0x7fff, ipoib : ALL=full;\nTenant=0x0012, ipoib : ALL=full;\n";

// Its rules are by ServiceID range, QoS class, port group and partition. Port 40,000 is 0x9c40.
const std::string full_policy = R"(
port-groups
    port-group
        name: far
        port-guid: 0x0002c90300000005
    end-port-group
end-port-groups
qos-levels
    qos-level
        name: DEFAULT
        sl: 0
    end-qos-level
    qos-level
        name: range
        sl: 1
    end-qos-level
    qos-level
        name: class
        sl: 2
        mtu-limit: 3
    end-qos-level
    qos-level
        name: far
        sl: 3
    end-qos-level
    qos-level
        name: tenant
        sl: 4
    end-qos-level
end-qos-levels
qos-match-rules
    qos-match-rule
        service-id: 0x1069c44-0x1069c47
        qos-level-name: range
    end-qos-match-rule
    qos-match-rule
        qos-class: 8-32
        qos-level-name: class
    end-qos-match-rule
    qos-match-rule
        destination: far
        service-id: 0x1069c4a-0x1069c4f
        qos-level-name: far
    end-qos-match-rule
    qos-match-rule
        pkey: 0x12
        qos-level-name: tenant
    end-qos-match-rule
end-qos-match-rules
)";

const std::string simple_policy = "qos-ulps\ndefault : 1\nany, service-id 0x1069c42-0x1069c45 : 5\n"
                                  "any, service-id 0x1061144 : 6\nany, pkey 0x12 : 7\nend-qos-ulps\n";

struct Question {
    std::string address;
    int port;
    int type_of_service;
};

std::vector<Question> seeded_questions(unsigned seed, int count, int networks)
{
    std::mt19937 random(seed);
    const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
    std::vector<Question> questions;
    while (std::ssize(questions) < count) {
        const int host = 1 + below(2);
        const int network = 1 + below(networks);
        questions.push_back({below(4) ? GuestFabric::ip(host, network) : GuestFabric::ipv6(host, network),
                             below(10) ? ephemeral_port + below(20) : nvme_port,
                             std::array{0, 0, 0, 8, 32, 40}[below(6)]});
    }
    return questions;
}

std::vector<CmRoute> ask(RouteClient& client, const std::vector<Question>& questions)
{
    std::vector<CmRoute> routes;
    routes.reserve(questions.size());
    for (const auto& [address, port, type_of_service] : questions)
        routes.push_back(client.resolve(address, port, type_of_service));
    return routes;
}

// Neighbour discovery can fail while IPoIB is still joining its groups.
std::vector<CmRoute> ask_until_reached(RouteClient& client, const std::vector<Question>& questions)
{
    std::vector<CmRoute> routes(questions.size());
    for (size_t i = 0; i < questions.size(); ++i)
        REQUIRE(eventually([&] { return (routes[i] = ask(client, {questions[i]})[0]).error == 0; }));
    return routes;
}

void check_same(const std::vector<Question>& questions, const std::vector<CmRoute>& got,
                const std::vector<CmRoute>& expected)
{
    for (size_t i = 0; i < questions.size(); ++i) {
        INFO(questions[i].address, " port ", questions[i].port, " ToS ", questions[i].type_of_service);
        REQUIRE(got[i] == expected[i]);
    }
}

size_t count_levels(const std::vector<CmRoute>& routes)
{
    std::set<int> levels;
    for (const CmRoute& route : routes)
        levels.insert(route.sl);
    return levels.size();
}

} // namespace

TEST_CASE_TEMPLATE("under QoS policies, seeded routes equal those got with no cache", Way, EACH_WAY)
{
    RdmaCmFixture<Way> rig({.partitions = two_partitions});
    rig.add_ipoib_partition(0x12, 2);
    const auto questions = seeded_questions(12, 150, 2);
    const std::string with_policy = "qos_policy = \"" + rig.qos_policy_file() + "\"\n";

    for (const auto& [policy, levels] : {std::pair{full_policy, 5U}, {simple_policy, 4U}}) {
        CAPTURE(levels);
        rig.restart_sm(policy);
        const auto expected = ask_until_reached(rig.bare, questions);
        REQUIRE(count_levels(expected) == levels);

        std::vector<unsigned> costs;
        for (const std::string& config : {std::string(), with_policy}) {
            INFO(config);
            rig.start(config);
            costs.push_back(
                rig.path_queries_during([&] { check_same(questions, ask(*rig.program, questions), expected); }));
            rig.stop();
        }
        CHECK(costs[0] <= questions.size());
        CHECK(costs[1] < costs[0]);
    }
}

TEST_CASE_TEMPLATE("when QoS is turned on under a running agent, routes follow within the audit interval", Way,
                   EACH_WAY)
{
    RdmaCmFixture<Way> rig;
    const auto questions = seeded_questions(13, 60, 1);
    const auto before = ask_until_reached(rig.bare, questions);
    rig.start("audit_interval = \"2s\"\n");
    check_same(questions, ask(*rig.program, questions), before);

    // It raises no trap and no port event. A route to a storage port is always the SA's own.
    rig.change_qos_policy(simple_policy);
    REQUIRE(eventually([&] { return rig.route(1, nvme_port).sl == 6; }));
    for (const auto deadline = Clock::now() + 2s; Clock::now() < deadline; std::this_thread::sleep_for(100ms))
        rig.route();
    const auto got = ask(*rig.program, questions);

    rig.stop();
    const auto expected = ask_until_reached(rig.bare, questions);
    REQUIRE(count_levels(expected) == 3);
    check_same(questions, got, expected);
}

} // namespace sacache::test
