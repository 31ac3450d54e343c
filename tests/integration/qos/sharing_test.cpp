// Queries that differ only in ServiceID, QoS class or traffic class, against stock OpenSM.
#include "integration/api/remote.hpp"
#include "integration/qos/policies.hpp"
#include "support/fake/opensm_fabric.hpp"
#include "support/ibsim/fabric_fixture.hpp"

#include <csignal>
#include <nlohmann/json.hpp>
#include <random>

namespace sacache::test {
namespace {

constexpr uint64_t tcp_port = 0x106'0000;
constexpr uint64_t ephemeral_port = tcp_port + 40'000;
constexpr int hosts = 8;

const std::string short_audits = "audit_interval = \"500ms\"\nwarm_after = \"never\"\n";

// What the kernel asks for an RDMA CM connection over IPv4.
Request route_to(int host, uint64_t service_id, uint16_t qos_class = 0)
{
    Request request = for_service(path_by_gid(Fabric::gid(0), Fabric::gid(host)), service_id);
    request.path().pkey = htobe16(0xffff);
    request.path().reversible_numpath = 0x81;
    request.path().qosclass_sl = htobe16(qos_class << 4);
    return request.add_components(path_mask::pkey | path_mask::reversible | path_mask::path_count |
                                  path_mask::qos_class);
}

std::vector<Request> routes_to(int host, unsigned count)
{
    std::vector<Request> requests;
    requests.reserve(count);
    for (unsigned i = 0; i < count; ++i)
        requests.push_back(route_to(host, ephemeral_port + i));
    return requests;
}

std::string sl_for_port(unsigned port, int sl)
{
    return ulps("any, service-id " + std::to_string(tcp_port + port) + " : " + std::to_string(sl) + "\n");
}

// A host with an agent, a program that uses it, and a witness that does not.
struct SharingFixture {
    // `our_policy` is the agent's copy of OpenSM's.
    SharingFixture(FabricOptions options, std::optional<std::string> our_policy,
                   std::string config = no_background_queries)
        : rig((options.hosts = hosts, options))
    {
        if (our_policy) {
            write_file(policy_file(), *our_policy);
            config += "qos_policy = \"" + policy_file() + "\"\n";
        }
        rig.configure(config);
        agent = &rig.start_agent();
        client.emplace(rig.cached());
        witness.emplace(rig.plain());
    }

    std::string policy_file() const { return rig.directory() + "/policy"; }

    nlohmann::json status() const
    {
        return nlohmann::json::parse(succeeds(rig.sacache({"status", "--json"})))["ports"][0]["sharing"];
    }
    bool comes_to(const std::string& state) const
    {
        return eventually([&] { return status()["state"] == state; });
    }

    // Returns what the program's requests cost the SA, ClassPortInfo included.
    size_t check_answers(const std::vector<Request>& requests, int threads = 1)
    {
        std::map<uint32_t, std::string> expected;
        for (const Response& response : witness->ask_all(requests))
            expected[response.tid()] = response.content();
        const unsigned before = queries();
        for (const Response& response : client->ask_all(requests, threads))
            REQUIRE(response.content() == expected.at(response.tid()));
        return queries() - before;
    }

    unsigned class_port_info_queries()
    {
        return rig.fabric().traffic().count(UMAD_METHOD_GET, UMAD_ATTR_CLASS_PORT_INFO);
    }
    unsigned queries() { return rig.gate().traffic().paths() + class_port_info_queries(); }

    int sl_at_sa(const Request& request) { return be16toh(rig.path(request).qosclass_sl) & 0xf; }

    // With no restart and no trap.
    void put_in_force(const std::string& policy, const Request& request, int sl)
    {
        const std::string options = rig.fabric().directory() + "/opensm.conf";
        write_file(options, read_file(options) + "qos TRUE\n");
        rig.fabric().change_qos_policy(policy);
        REQUIRE(eventually([&] { return sl_at_sa(request) == sl; }));
    }

    OpenSmFabric rig;
    Process* agent = nullptr;
    std::optional<Client> client;
    std::optional<Client> witness;
};

// Overlapping rules on ServiceIDs, QoS classes, partitions and port groups, with levels that differ in all they can.
class RandomPolicy {
public:
    explicit RandomPolicy(unsigned seed) : random_(seed) {}

    static std::string partitions()
    {
        std::string text = "Default=0x7fff, ipoib : ALL=full;\nblue=0x21, sl=2 : ";
        for (int host = 0; host < hosts / 2; ++host)
            text += (host ? ", " : "") + FatTree::port_guid_text(host) + "=full";
        return text + ";\n";
    }

    // Under each of them, marker() has SL 7.
    static Request marker() { return route_to(1, 1); }

    std::string text()
    {
        std::string text = "port-groups\nport-group\nname: blue\npartition: blue\nend-port-group\n"
                           "port-group\nname: one\nport-guid: " +
                           FatTree::port_guid_text(2) + "\nend-port-group\nend-port-groups\nqos-levels\n";
        const char* limits[] = {"", "mtu-limit: 2\n", "rate-limit: 2\n", "packet-life: 9\n", "pkey: 0x21\n", "", "",
                                ""};
        for (int sl = 0; sl < 8; ++sl)
            text += "qos-level\nname: l" + std::to_string(sl) + "\nsl: " + std::to_string(sl) + "\n" + limits[sl] +
                    "end-qos-level\n";
        text += "end-qos-levels\nqos-match-rules\nqos-match-rule\nservice-id: 1\nqos-level-name: l7\n"
                "end-qos-match-rule\n";
        for (int rule = 0; rule < 5; ++rule) {
            const unsigned kind = pick(4);
            text += "qos-match-rule\n";
            text +=
                kind != 0 ? "service-id: " + range(ephemeral_port, 40) + ", " + range(ephemeral_port, 40) + "\n" : "";
            text += kind <= 1 ? "qos-class: " + range(0, 8) + "\n" : "";
            text += std::array{"", "", "pkey: 0x21\n", "destination: one\n", "source: blue\n"}[pick(5)];
            text += "qos-level-name: l" + std::to_string(1 + pick(6)) + "\nend-qos-match-rule\n";
        }
        return text + "end-qos-match-rules\n" + ulps("iser, port-num " + range(40'000, 40) + " : 6\n");
    }

    // Some have no answer, and some are malformed.
    std::vector<Request> queries(unsigned count)
    {
        std::vector<Request> requests;
        while (requests.size() < count) {
            const int host = std::array{1, 2, 6, 1, 2, 6, 1, 2, 6, 99}[pick(10)];
            Request request = path_by_gid(Fabric::gid(0), Fabric::gid(host),
                                          pick(8) ? uint8_t{UMAD_METHOD_GET} : uint8_t{UMAD_SA_METHOD_GET_TABLE});
            request.path().service_id = htobe64(pick(20) ? ephemeral_port + pick(60) : tcp_port + 4420);
            request.path().qosclass_sl = htobe16(pick(12) << 4);
            request.path().tclass = pick(256);
            request.path().pkey = htobe16(pick(2) ? 0xffff : 0x8021);
            request.add_components(pick(6) ? path_mask::service_id : pick(8) == 0);
            request.add_components(std::array<uint64_t, 3>{0, path_mask::qos_class, path_mask::traffic_class}[pick(3)]);
            requests.push_back(request.add_components(pick(3) ? path_mask::pkey : 0));
        }
        return requests;
    }

private:
    unsigned pick(unsigned count) { return random_() % count; }
    std::string range(uint64_t base, unsigned width)
    {
        const uint64_t first = base + pick(width);
        return std::to_string(first) + "-" + std::to_string(first + pick(width / 3));
    }

    std::mt19937 random_;
};

} // namespace

TEST_CASE("300 ServiceIDs to one peer cost one path query and one ClassPortInfo where the SA has no QoS")
{
    SharingFixture scene({}, std::nullopt);
    CHECK(scene.check_answers(routes_to(1, 300)) == 2);
    CHECK(scene.status()["state"] == "no_qos");
    CHECK(scene.check_answers(routes_to(2, 300), 8) == 1);
}

TEST_CASE("300 ServiceIDs to one peer cost one query for each range that the policy tells apart")
{
    const std::string policy = ulps("iser, port-num 40100-40199 : 3\n");
    SharingFixture scene({.qos_policy = policy}, policy);
    REQUIRE(scene.sl_at_sa(route_to(1, ephemeral_port + 100)) == 3);
    CHECK(scene.check_answers(routes_to(1, 300)) == 2);
    CHECK(scene.status()["state"] == "policy");
}

TEST_CASE("keys stay exact where the SA has QoS and the policy is not given, missing or not understood")
{
    const std::string policy = sl_for_port(40'005, 3);
    SUBCASE("not given")
    {
        SharingFixture scene({.qos_policy = policy}, std::nullopt);
        CHECK(scene.check_answers(routes_to(1, 20)) == 21);
        CHECK(scene.check_answers(routes_to(1, 20)) == 0);
        CHECK(scene.status()["state"] == "qos_without_policy");
    }
    SUBCASE("not understood, then missing, then mended")
    {
        SharingFixture scene({.qos_policy = policy}, ulps("sdp : 16\n"));
        CHECK(scene.check_answers(routes_to(1, 20)) == 20);
        check_mentions(succeeds(scene.rig.sacache({"status"})), "/policy, line 3: 16 is not from 0 to 15");
        check_mentions(scene.agent->errors(), "/policy, line 3");
        check_mentions(scene.rig.sacache({"agent", "--check"}).err, "/policy, line 3");

        std::remove(scene.policy_file().c_str());
        REQUIRE(eventually([&] { return contains(scene.status()["warning"].dump(), "No such file"); }));
        CHECK(scene.check_answers(routes_to(2, 20)) == 20);

        write_file(scene.policy_file(), policy);
        REQUIRE(scene.comes_to("policy"));
        CHECK(scene.check_answers(routes_to(3, 20)) == 2);
    }
}

TEST_CASE("a rule sees the ServiceID as it was asked, so a storage port is never served another port's answer")
{
    SharingFixture scene({}, std::nullopt);
    scene.check_answers(routes_to(1, 3));
    std::vector<Request> requests;
    for (int i = 0; i < 10; ++i)
        for (const unsigned port : {4419, 4420, 4421, 4420})
            requests.push_back(route_to(1, tcp_port + port));
    CHECK(scene.check_answers(requests) == 20);
}

TEST_CASE("under random QoS policies every answer is OpenSM's own")
{
    for (const unsigned seed : {1, 2, 3, 4}) {
        CAPTURE(seed);
        RandomPolicy random(seed);
        const std::string policy = random.text();
        CAPTURE(policy);
        SharingFixture scene({.partitions = RandomPolicy::partitions(), .qos_policy = policy}, policy);
        REQUIRE(scene.sl_at_sa(RandomPolicy::marker()) == 7);
        scene.check_answers(random.queries(400), 4);
        scene.check_answers(random.queries(400));
        CHECK(scene.status()["state"] == "policy");
    }
}

TEST_CASE("when QoS is turned on under a running agent, every answer is OpenSM's own after an audit interval")
{
    for (const bool has_policy : {false, true}) {
        CAPTURE(has_policy);
        RandomPolicy random(5);
        const std::string policy = random.text();
        SharingFixture scene({.partitions = RandomPolicy::partitions()},
                             has_policy ? std::optional(policy) : std::nullopt, short_audits);
        scene.check_answers(random.queries(300), 4);
        scene.check_answers(routes_to(3, 3));

        scene.put_in_force(policy, RandomPolicy::marker(), 7);
        // These may be stored under keys that are too wide.
        scene.client->ask_all({route_to(4, 1), route_to(5, 1)});
        // Nothing may be asked meanwhile, so there is no condition to wait for.
        std::this_thread::sleep_for(600ms);
        scene.check_answers({route_to(3, 2), route_to(4, 2), route_to(5, 2), route_to(3, 1)});
        scene.check_answers(random.queries(300));
        CHECK(scene.status()["shared"] == has_policy);
    }
}

TEST_CASE("after an edit of the policy file, answers are right under both the old policy and the new")
{
    const std::string old_policy = sl_for_port(40'003, 3);
    const std::string new_policy = sl_for_port(40'006, 6);
    SharingFixture scene({.qos_policy = old_policy}, old_policy);
    scene.check_answers(routes_to(1, 10));

    write_file(scene.policy_file(), new_policy);
    REQUIRE(eventually([&] { return scene.status()["service_id_ranges"] == 5; }));
    CHECK(scene.check_answers(routes_to(2, 10)) == 3);
    scene.put_in_force(new_policy, route_to(1, tcp_port + 40'006), 6);
    CHECK(scene.check_answers(routes_to(3, 10)) == 3);
}

TEST_CASE("an SM that restarts with QoS ends the sharing")
{
    SharingFixture scene({}, std::nullopt, short_audits);
    scene.check_answers(routes_to(1, 10));
    scene.rig.fabric().change_qos_policy(sl_for_port(40'003, 3));
    scene.rig.restart_sa();
    REQUIRE(scene.sl_at_sa(route_to(1, tcp_port + 40'003)) == 3);
    std::this_thread::sleep_for(600ms);
    scene.check_answers(routes_to(1, 10));
    CHECK(scene.status()["state"] == "qos_without_policy");
}

TEST_CASE("a policy file that is not OpenSM's is found out by an audit, which ends the sharing and says so")
{
    SharingFixture scene({.qos_policy = sl_for_port(40'003, 3)}, ulps(""), short_audits);
    scene.check_answers(routes_to(1, 2));
    REQUIRE(eventually([&] { return sl_of(scene.client->ask(route_to(1, tcp_port + 40'003))) == 3; }));
    REQUIRE(scene.comes_to("mismatch"));
    check_mentions(scene.agent->errors(), "0x1069c43");
    scene.check_answers(routes_to(1, 10));
    scene.check_answers(routes_to(2, 10));
}

TEST_CASE("an audit that finds all ServiceIDs changed alike does not end the sharing")
{
    SharingFixture scene({.qos_policy = qos_policy_with_default_sl(1)}, ulps(""), short_audits);
    scene.check_answers(routes_to(1, 2));
    scene.put_in_force(qos_policy_with_default_sl(2), route_to(1, 0), 2);
    REQUIRE(eventually([&] { return sl_of(scene.client->ask(route_to(1, ephemeral_port + 1))) == 2; }));
    CHECK(scene.comes_to("policy"));
    scene.check_answers(routes_to(1, 10));
}

TEST_CASE("ClassPortInfo is asked neither by an idle host nor for ServiceIDs that share nothing")
{
    SharingFixture scene({}, std::nullopt, short_audits);
    for (int host = 1; host < hosts; ++host)
        scene.check_answers({route_to(host, ephemeral_port + host)});
    CHECK(scene.class_port_info_queries() == 0);

    scene.check_answers(routes_to(1, 10));
    REQUIRE(scene.comes_to("unconfirmed"));
    const unsigned asked = scene.class_port_info_queries();
    CHECK(asked > 0);
    CHECK(throughout(1500ms, [&] { return scene.class_port_info_queries() == asked; }));
}

TEST_CASE("an SA that never gives its ClassPortInfo fails no lookup, and keys stay exact")
{
    SharingFixture scene({}, std::nullopt);
    scene.rig.fabric().traffic().drop(UMAD_METHOD_GET, UMAD_ATTR_CLASS_PORT_INFO);
    scene.check_answers(routes_to(1, 50));
    CHECK(scene.rig.gate().traffic().paths() == 2 * 50);
    CHECK(scene.class_port_info_queries() <= 2);
}

TEST_CASE("an SA that echoes the ServiceID keeps keys exact")
{
    FakeFabric rig;
    rig.with_sa([](ModelSa& sa) { sa.echo_service_ids(); });
    write_file(rig.directory() + "/policy", ulps(""));
    rig.configure("qos_policy = \"" + rig.directory() + "/policy\"\n");
    succeeds(rig.sacache({"warm"}));
    Client client(rig.cached());
    for (uint64_t id = ephemeral_port; id < ephemeral_port + 5; ++id) {
        const Request request = for_service(path_by_gid(Fabric::gid(0), Fabric::gid(1)), id);
        CHECK(be64toh(client.ask(request).path().service_id) == id);
    }
    check_mentions(succeeds(rig.sacache({"status"})), "keys are exact, since the SA puts a ServiceID");
}

TEST_CASE("the C API shares answers with libibumad programs, within the policy's ranges")
{
    const std::string policy = sl_for_port(40'003, 3);
    SharingFixture scene({.qos_policy = policy}, policy);
    for (uint64_t id : {ephemeral_port, ephemeral_port + 3})
        scene.check_answers({for_service(path_by_gid(Fabric::gid(0), Fabric::gid(1)), id)});

    Remote remote(scene.rig.plain());
    sacache_query query = query_to(1, SACACHE_CACHE_ONLY);
    query.mask |= SACACHE_PATH_SERVICE_ID;
    for (unsigned port = 40'000; port < 40'010; ++port) {
        query.path.service_id = htobe64(tcp_port + port);
        const Returned path = remote.call("resolve", query);
        REQUIRE(path.result == SACACHE_HIT);
        CHECK(be16toh(path.as<ibv_path_record>().qosclass_sl) == (port == 40'003 ? 3 : 0));
    }
}

TEST_CASE("one warm serves every ServiceID, QoS class and traffic class")
{
    SharingFixture scene({}, std::nullopt);
    succeeds(scene.rig.sacache({"warm", "--pkey", "0xffff", "--service-id", "0x1068000"}));
    std::vector<Request> requests;
    for (int i = 0; i < 300; ++i) {
        requests.push_back(route_to(i % hosts, ephemeral_port + i, i % 3));
        requests.back().path().tclass = i;
        requests.back().add_components(i % 2 ? path_mask::traffic_class : 0);
    }
    CHECK(scene.check_answers(requests) == 0);
}

TEST_CASE("a saved answer comes back only for the ServiceIDs that share it now")
{
    const std::string policy = sl_for_port(40'000, 3);
    const TempDir state;
    SharingFixture scene({.qos_policy = policy}, ulps(""),
                         no_background_queries + "snapshot = \"" + (state / "snapshot") + "\"\n");
    // The wrong policy file has these stored as the answers for all ServiceIDs. The largest class is fetched anew.
    succeeds(scene.rig.sacache({"warm"}));
    scene.check_answers({route_to(1, ephemeral_port), route_to(2, ephemeral_port)});
    succeeds(scene.rig.sacache({"stop"}));
    scene.agent->wait();

    write_file(scene.policy_file(), policy);
    const Process& agent = scene.rig.start_agent();
    REQUIRE(eventually([&] { return contains(agent.errors(), "the SA has confirmed the snapshot"); }));
    scene.client.emplace(scene.rig.cached());
    CHECK(scene.check_answers({route_to(1, ephemeral_port), route_to(2, ephemeral_port)}) == 0);
    scene.check_answers({route_to(1, ephemeral_port + 1), route_to(2, ephemeral_port + 1)});
}

TEST_CASE("explain says why two queries share an answer, or do not")
{
    const auto explain = [](const SharingFixture& scene, const Arguments& other) {
        Arguments arguments{
            "explain", gid_text(Fabric::gid(1)), "--service-id", "0x1069c41", "--qos-class", "0", "--pkey",
            "0xffff",  "--reversible",           "--paths",      "1"};
        arguments.insert(arguments.end(), other.begin(), other.end());
        return succeeds(scene.rig.sacache(arguments));
    };
    const std::string policy = sl_for_port(40'003, 3);
    SUBCASE("with a policy")
    {
        SharingFixture scene({.qos_policy = policy}, policy);
        scene.check_answers(routes_to(1, 1));
        CHECK(explain(scene, {}).starts_with("hit"));
        check_mentions(explain(scene, {"--versus-service-id", "0x1069c44"}), "shared: the same rules");
        check_mentions(explain(scene, {"--versus-service-id", "0x1069c43"}),
                       "not shared: a rule of the QoS policy tells their ServiceIDs apart");
        check_mentions(explain(scene, {"--versus-service-id", "0x1061144"}),
                       "not shared: the rule \"built-in: NVMe over Fabrics\"");
        CHECK(nlohmann::json::parse(explain(scene, {"--versus-qos-class", "8", "--json"}))["versus"]["shared"] == true);
    }
    SUBCASE("without one")
    {
        SharingFixture scene({.qos_policy = policy}, std::nullopt);
        scene.check_answers(routes_to(1, 2));
        check_mentions(explain(scene, {"--versus-service-id", "0x1069c44"}), "not shared: the SA has QoS");
    }
}

} // namespace sacache::test
