#include "agent/relay/datagram.hpp"
#include "integration/relay/network.hpp"
#include "support/ibsim/fabric_fixture.hpp"
#include "support/skip.hpp"

#include <nlohmann/json.hpp>
#include <sys/stat.h>

namespace sacache::test {
namespace {

constexpr int relay_udp_port = 7000;
const std::string shared_key(44, 'k');

// Host 0 is the relay, and the next few listen, each with a program. Four fill all of ibsim's ten slots.
struct Cluster {
    explicit Cluster(int listener_count) : listeners(listener_count)
    {
        write_file(key_file(), shared_key + "\n");
        chmod(key_file().c_str(), 0600);
    }

    std::string key_file() const { return fabric.directory() + "/relay.key"; }

    void configure(int index, const std::string& keys)
    {
        fabric.host(index).configure(no_background_queries + "[[relay]]\nrole = \"" +
                                     (index == 0 ? "relay" : "listener") + "\"\nkey_file = \"" + key_file() +
                                     "\"\nfallback_jitter = \"1s\"\n" + keys);
    }

    static std::string on_loopback(int udp_port = relay_udp_port)
    {
        return "interface = \"lo\"\nudp_port = " + std::to_string(udp_port) + "\n";
    }

    // Returns when every listener relies on the relay, and has the paths to the hosts from 5 up.
    void start(const std::function<std::string(int)>& keys_of = [](int) { return on_loopback(); })
    {
        for (int index = 0; index <= listeners; ++index) {
            configure(index, keys_of(index));
            fabric.host(index).start_agent();
        }
        REQUIRE(eventually([&] { return all([&](int index) { return relay_status(index)["live"] == true; }); }));
        for (int index = 1; index <= listeners; ++index) {
            clients.push_back(fabric.host(index).cached_client());
            for (int destination = 5; destination < fabric.size(); ++destination)
                REQUIRE(serves(index, destination));
        }
    }

    bool all(const std::function<bool(int)>& holds_for) const
    {
        for (int index = 1; index <= listeners; ++index)
            if (!holds_for(index))
                return false;
        return true;
    }

    nlohmann::json status(int index)
    {
        return nlohmann::json::parse(succeeds(fabric.host(index).sacache({"status", "--json"})))["ports"][0];
    }
    nlohmann::json relay_status(int index) { return status(index)["relay"]; }
    Response path(int index, int destination)
    {
        return clients[index - 1].ask(path_by_gid(Fabric::gid(index), Fabric::gid(destination)));
    }
    bool serves(int index, int destination) { return path(index, destination).has_record(); }
    bool none_serves(int destination)
    {
        return all([&](int index) { return !serves(index, destination); });
    }
    unsigned reports() { return fabric.traffic().count(UMAD_METHOD_REPORT_RESP, UMAD_ATTR_NOTICE); }

    bool all_hit(int destination)
    {
        const unsigned before = fabric.traffic().path_queries();
        return all([&](int index) { return serves(index, destination); }) && fabric.traffic().path_queries() == before;
    }

    int listeners;
    Fabric fabric;
    std::vector<Client> clients;
};

} // namespace

TEST_CASE(
    "with a relay and four listeners, an unlink is reported to the relay alone and none serves the path after 2 s")
{
    if (const auto obstacle = enter_private_network(); !obstacle.empty())
        return skip(obstacle);
    Cluster cluster(4);
    cluster.start();
    REQUIRE(cluster.all_hit(5));
    // The relay's four traps.
    CHECK(cluster.fabric.traffic().count(UMAD_METHOD_SET, UMAD_ATTR_INFORM_INFO) == 4);

    cluster.fabric.unlink(5);
    CHECK(eventually([&] { return cluster.none_serves(5); }, 2s));
    CHECK(cluster.all_hit(6));
    CHECK(cluster.reports() == 1);
    CHECK(cluster.status(0)["notices"] == 1);
    CHECK(cluster.all([&](int index) { return cluster.status(index)["notices"] == 0; }));

    check_mentions(succeeds(cluster.fabric.host(0).sacache({"status"})), "relay, publishing, sequence 1");
    check_mentions(succeeds(cluster.fabric.host(1).sacache({"status"})),
                   "listener, relays heard 1, sequence 1, gaps 0");
    const std::string metrics = succeeds(cluster.fabric.host(1).sacache({"metrics"}));
    for (const auto& [name, value] : {std::pair{"live", "1"}, {"sequence", "1"}, {"gaps_total", "0"}})
        check_mentions(metrics, std::string("sacache_relay_") + name + "{port=\"ibsim0/1\",guid=" +
                                    cluster.status(1)["guid"].dump() + ",role=\"listener\"} " + value + "\n");
}

TEST_CASE(
    "with 30% of datagrams dropped, duplicated and reordered, no listener is stale two heartbeats after the loss ends")
{
    if (const auto obstacle = enter_private_network(); !obstacle.empty())
        return skip(obstacle);
    BadNetwork network(relay_udp_port, 4);
    Cluster cluster(4);
    cluster.start([](int index) { return Cluster::on_loopback(relay_udp_port + index); });

    network.faults = 30;
    for (int gone = 5; gone < 15; ++gone) {
        cluster.fabric.unlink(gone);
        REQUIRE(eventually([&] { return static_cast<int>(cluster.reports()) >= gone - 4; }));
    }
    network.faults = 0;
    const auto none_is_stale = [&] {
        for (int gone = 5; gone < 15; ++gone)
            if (!cluster.none_serves(gone))
                return false;
        return true;
    };
    CHECK(eventually(none_is_stale, 2s));

    int recovered = 0, replayed = 0;
    for (int index = 1; index <= 4; ++index) {
        recovered += cluster.relay_status(index)["recovered"].get<int>();
        replayed += cluster.relay_status(index)["dropped"]["replayed"].get<int>();
    }
    CHECK(recovered > 0);
    CHECK(replayed > 0);
    CHECK(cluster.relay_status(0)["repeated"] > 0);
}

TEST_CASE("with the relay killed the listeners subscribe themselves, until it returns")
{
    if (const auto obstacle = enter_private_network(); !obstacle.empty())
        return skip(obstacle);
    Cluster cluster(4);
    cluster.start([](int) { return Cluster::on_loopback() + "heartbeat = \"500ms\"\n"; });
    const auto all_have = [&](const char* notices) {
        return cluster.all([&](int index) {
            return cluster.serves(index, 6) && cluster.status(index)["signals"]["notices"] == notices;
        });
    };

    cluster.fabric.host(0).kill_agent();
    // Nobody hears of this one.
    cluster.fabric.unlink(7);
    REQUIRE(eventually([&] { return all_have("live"); }));
    CHECK(eventually([&] { return cluster.none_serves(7); }, 2s));
    REQUIRE(eventually([&] { return cluster.all_hit(5); }));
    cluster.fabric.unlink(5);
    CHECK(eventually([&] { return cluster.none_serves(5); }, 2s));

    cluster.fabric.host(0).start_agent();
    REQUIRE(eventually([&] { return all_have("relayed"); }));
    CHECK(cluster.all_hit(6));
    cluster.fabric.unlink(6);
    CHECK(eventually([&] { return cluster.none_serves(6); }, 2s));
}

TEST_CASE("a relay on an idle host notices that the SM has restarted, and tells the listeners")
{
    if (const auto obstacle = enter_private_network(); !obstacle.empty())
        return skip(obstacle);
    Cluster cluster(1);
    cluster.start();
    cluster.fabric.restart_sm();
    REQUIRE(eventually([&] { return cluster.status(1)["resets"] > 0 && cluster.relay_status(1)["live"] == true; }));
    REQUIRE(eventually([&] { return cluster.all_hit(5); }));
    cluster.fabric.unlink(5);
    CHECK(eventually([&] { return cluster.none_serves(5); }, 2s));
    CHECK(cluster.status(1)["notices"] == 0);
}

TEST_CASE("a relay that has lost its subscription is not relied on")
{
    if (const auto obstacle = enter_private_network(); !obstacle.empty())
        return skip(obstacle);
    Cluster cluster(1);
    cluster.start([](int) { return Cluster::on_loopback() + "heartbeat = \"300ms\"\n"; });
    Host& relay = cluster.fabric.host(0);
    relay.configure("notices = false\n" + read_file(relay.config_file()));
    succeeds(relay.sacache({"reload"}));
    CHECK(eventually([&] { return cluster.serves(1, 5) && cluster.status(1)["signals"]["notices"] == "live"; }));
    check_mentions(succeeds(relay.sacache({"status"})), "a relay needs notices = true");
}

TEST_CASE("a listener counts bad datagrams by their fault, and drops nothing for them")
{
    if (const auto obstacle = enter_private_network(); !obstacle.empty())
        return skip(obstacle);
    Cluster cluster(1);
    cluster.start();
    const auto say = [&](const std::string& key, std::uint64_t subnet, std::chrono::seconds age) {
        const auto time = std::chrono::system_clock::now().time_since_epoch() - age;
        const auto bytes = relay::encode({.subnet = subnet,
                                          .sender = Guid{1},
                                          .stamp = static_cast<relay::Stamp>(time / 1us),
                                          .epoch = 1,
                                          .first = 1,
                                          .last = 1,
                                          .heartbeat = 1'000,
                                          .notices = {{65, Gid{Fabric::gid(5)}}}},
                                         {key.begin(), key.end()});
        send_to_group(relay_udp_port, {bytes.begin(), bytes.end()});
    };
    send_to_group(relay_udp_port, "");
    send_to_group(relay_udp_port, std::string(9'000, 'x'));
    say(std::string(44, 'x'), link_local_prefix, 0s);
    say(shared_key, link_local_prefix + 1, 0s);
    say(shared_key, link_local_prefix, 60s);
    const nlohmann::json expected = {
        {"malformed", 2}, {"unauthenticated", 1}, {"other_subnet", 1}, {"outdated", 1}, {"replayed", 0}};
    CHECK(eventually([&] { return cluster.relay_status(1)["dropped"] == expected; }));
    CHECK(cluster.all_hit(5));

    say(shared_key, link_local_prefix, 0s);
    CHECK(eventually([&] { return !cluster.all_hit(5); }));
}

TEST_CASE("relaying starts over IPv6 once the key and the interface exist, and until then status says what is missing")
{
    if (const auto obstacle = enter_private_network(); !obstacle.empty())
        return skip(obstacle);
    Cluster cluster(1);
    chmod(cluster.key_file().c_str(), 0644);
    for (const int index : {0, 1}) {
        cluster.configure(index, std::string("group = \"ff12::5341\"\ninterface = \"") + (index ? far_end : near_end) +
                                     "\"\n");
        cluster.fabric.host(index).start_agent();
    }
    const auto says = [&](const char* text) {
        return contains(succeeds(cluster.fabric.host(1).sacache({"status"})), text);
    };
    CHECK(says("other users can read"));
    cluster.clients.push_back(cluster.fabric.host(1).cached_client());
    CHECK(eventually([&] { return cluster.serves(1, 5) && cluster.status(1)["signals"]["notices"] == "live"; }));

    chmod(cluster.key_file().c_str(), 0600);
    CHECK(eventually([&] { return says("cannot use interface relay1: No such device"); }));
    if (!add_ipv6_link())
        return skip("this kernel has no veth or no IPv6");
    REQUIRE(eventually([&] { return cluster.relay_status(1)["live"] == true; }));
    REQUIRE(eventually([&] { return cluster.all_hit(5); }));
    cluster.fabric.unlink(5);
    CHECK(eventually([&] { return cluster.none_serves(5); }, 2s));
}

} // namespace sacache::test
