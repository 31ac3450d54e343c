#include "support/ibsim/fabric_fixture.hpp"

#include <unistd.h>

namespace sacache::test {
namespace {

std::string config_with_rule(const std::string& rule)
{
    return no_background_queries + "[[rule]]\n" + rule + "\n";
}

bool gets_cached(FabricFixture& scene, Client& client, const Request& request)
{
    REQUIRE(client.ask(request.again()).has_record());
    return scene.is_hit(client, request);
}

} // namespace

TEST_CASE("a rule applies to the queries that it matches, and to no others")
{
    FabricFixture scene({.partitions = "Default=0x7fff : ALL=full;\nOther=0x12 : ALL=full;\n"});
    scene.host.start_agent();
    auto client = scene.host.cached_client();
    auto special = for_service(scene.path_to(1), 0x1005).add_components(path_mask::pkey | path_mask::qos_class);
    special.path().pkey = htobe16(0x8012);
    special.path().qosclass_sl = htobe16(7 << 4);

    const std::vector<std::pair<std::string, std::string>> matching_and_not = {
        {"program = \"umad-client\"", "program = \"mpirun\""},
        {"user = " + std::to_string(getuid()), "user = " + std::to_string(getuid() + 1)},
        {"port = \"ibsim0/1\"", "port = \"mlx5_0/1\""},
        {"pkey = 0x8012", "pkey = 0x8013"},
        {"service_id = \"0x1000-0x1005\"", "service_id = \"0x1006-0x1fff\""},
        {"qos_class = 7", "qos_class = 8"},
    };
    const auto is_cached_under = [&](const std::string& rule) {
        scene.host.configure(config_with_rule(rule));
        succeeds(scene.host.sacache({"reload"}));
        return gets_cached(scene, client, special);
    };
    for (const auto& conditions : matching_and_not) {
        INFO(conditions.first);
        CHECK(is_cached_under(conditions.second + "\nmode = \"off\""));
        CHECK_FALSE(is_cached_under(conditions.first + "\nmode = \"off\""));
        CHECK_FALSE(is_cached_under(conditions.first + "\nmode = \"refresh\""));
    }
}

TEST_CASE("the first rule that matches decides, and can shorten the age")
{
    FabricFixture scene(
        {}, config_with_rule("service_id = 1\nmax_age = \"3s\"\n[[rule]]\nservice_id = \"1-2\"\nmode = \"off\""));
    auto client = scene.host.cached_client();
    scene.make_cached(client, scene.path_to(1));
    scene.make_cached(client, for_service(scene.path_to(1), 1));
    CHECK_FALSE(gets_cached(scene, client, for_service(scene.path_to(1), 2)));

    std::this_thread::sleep_for(3100ms);
    CHECK_FALSE(scene.is_hit(client, for_service(scene.path_to(1), 1)));
    CHECK(scene.is_hit(client, scene.path_to(1)));
}

TEST_CASE("answers that a rule says are not to be shared are neither stored nor merged")
{
    FabricFixture scene({}, config_with_rule("service_id = 9\nshared = false"));
    scene.host.start_agent();
    std::array clients{scene.host.cached_client(), scene.host.cached_client()};
    CHECK_FALSE(gets_cached(scene, clients[0], for_service(scene.path_to(1), 9)));

    scene.traffic.reset();
    scene.traffic.drop(UMAD_METHOD_GET, UMAD_SA_ATTR_PATH_REC);
    for (auto& client : clients)
        client.send(for_service(scene.path_to(2), 9));
    CHECK(eventually([&] { return scene.traffic.path_queries() >= 2; }, 900ms));
}

TEST_CASE("storage asks the SA every time by default, whatever its environment says")
{
    FabricFixture scene;
    Client client(scene.host.cached().with("SACACHE_MODE", "cached"));
    const auto tcp_port = [&](uint16_t port) { return for_service(scene.path_to(1), 0x0106'0000 | port); };
    CHECK(gets_cached(scene, client, tcp_port(5000)));
    for (const uint16_t port : {3260, 4420, 20049, 987})
        CHECK_FALSE(gets_cached(scene, client, tcp_port(port)));

    const auto srp_daemon = scene.host.directory() + "/srp_daemon";
    succeeds(run({{"cp", Client::program(), srp_daemon}}));
    Client daemon(scene.host.cached({srp_daemon}));
    CHECK_FALSE(gets_cached(scene, daemon, scene.path_to(1)));
}

TEST_CASE("SIGHUP applies a new file, and a bad one leaves the old policy in force")
{
    FabricFixture scene;
    auto& agent = scene.host.start_agent();
    auto client = scene.host.cached_client();
    const auto request = for_service(scene.path_to(1), 9);
    scene.make_cached(client, request);

    scene.host.configure(config_with_rule("service_id = 9\nmode = \"off\""));
    agent.signal(SIGHUP);
    CHECK(eventually([&] { return !gets_cached(scene, client, request); }));

    scene.host.configure("\nmax_aeg = \"1m\"\n");
    const auto reload = scene.host.sacache({"reload"});
    CHECK(reload.status != 0);
    for (const char* part : {"sacache.toml:2", "max_aeg", "max_age"})
        check_mentions(reload.err, part);
    CHECK_FALSE(gets_cached(scene, client, request));
    CHECK(gets_cached(scene, client, scene.path_to(1)));
}

} // namespace sacache::test
