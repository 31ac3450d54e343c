// Each failure is made on a running host. `sacache health` must name it, and the metrics of that moment must fire its
// alert and no other.
#include "integration/monitoring/prometheus.hpp"
#include "support/client.hpp"
#include "support/fake/fake_fabric.hpp"
#include "support/fake/opensm_fabric.hpp"
#include "support/skip.hpp"

#include <doctest/doctest.h>
#include <filesystem>
#include <sys/socket.h>
#include <sys/un.h>

namespace sacache::test {
namespace {

constexpr int ok = 0, warning = 1, critical = 2, unknown = 3;

// Waits for the agent to notice. The long timeout is for a busy machine.
void check_health(const Rig& rig, int status, const std::string& cause, Arguments options = {})
{
    options.insert(options.begin(), {"health", "--timeout", "30s"});
    Outcome health;
    const bool is_said = eventually([&] {
        health = rig.sacache(options);
        return health.status == status && contains(health.out, cause);
    });
    REQUIRE_MESSAGE(is_said, health.out, health.err);
    constexpr std::array starts{"SACACHE OK: ", "SACACHE WARNING: ", "SACACHE CRITICAL: ", "SACACHE UNKNOWN: "};
    CHECK(health.out.starts_with(starts.at(status)));
    CHECK(health.out.find('\n') == health.out.size() - 1);
    CHECK(health.err == "");
}

void check_host(const Rig& rig, int status, const std::string& cause, const std::vector<std::string>& alerts)
{
    check_health(rig, status, cause);
    const Outcome metrics = rig.sacache({"metrics"});
    REQUIRE_MESSAGE(metrics.status == 0, metrics.err);
    check_alerts_on(held_steady(metrics.out), alerts);
}

Request path_to_host(int host, int timeout_ms = 30'000)
{
    Request request = path_by_gid(rig_host(0).gid(), rig_host(host).gid());
    request.timeout_ms = timeout_ms;
    return request;
}

struct NeedsPromtool {
    NeedsPromtool() { skip_without({"promtool"}); }
};

// The socket on which systemd hears from a service.
class NotifySocket {
public:
    explicit NotifySocket(std::string path) : path_(std::move(path))
    {
        sockaddr_un address{.sun_family = AF_UNIX};
        path_.copy(address.sun_path, sizeof address.sun_path - 1);
        REQUIRE(bind(fd_, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
    }
    NotifySocket(const NotifySocket&) = delete;
    NotifySocket& operator=(const NotifySocket&) = delete;
    ~NotifySocket() { close(fd_); }

    Command agent_of(const Rig& rig) const
    {
        return rig.plain({sacache_program(), "agent"}).with("NOTIFY_SOCKET", path_);
    }

    bool hears(const std::string& part)
    {
        return eventually([&] {
            std::array<char, 1024> text{};
            while (recv(fd_, text.data(), text.size() - 1, MSG_DONTWAIT) > 0)
                heard_.append(std::exchange(text, {}).data()).push_back('\n');
            return contains(heard_, part);
        });
    }

private:
    std::string path_;
    int fd_ = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    std::string heard_;
};

} // namespace

TEST_CASE_FIXTURE(NeedsPromtool, "a sound host is healthy and fires no alert, and the SA is asked only on request")
{
    OpenSmFabric rig({}, 2);
    rig.change_port(1, [](PortDescription& uncabled) { uncabled.active = false; });
    rig.start_agent();
    Client client(rig.cached());
    REQUIRE(client.ask(path_to_host(3)).has_record());
    REQUIRE(eventually([&] { return contains(rig.sacache({"status", "--json"}).out, R"("notices": "live")"); }));
    rig.gate().take_traffic();

    check_host(rig, ok, "serving fake0/1\n", {});
    CHECK(rig.gate().traffic().requests() == 0);
    check_health(rig, ok, "the SA answers", {"--ask-sa"});
    CHECK(rig.gate().traffic().requests() == 1);

    check_health(rig, critical, "fake1/1: the port is down", {"-P", "fake*"});
    check_health(rig, critical, "(it has fake0/1, fake1/1)", {"-P", "mlx5_0"});
}

TEST_CASE_FIXTURE(NeedsPromtool, "health and an alert report an agent that is absent, and health one that hangs")
{
    FakeFabric rig({.hosts = 8});
    check_host(rig, critical, "no agent is running", {"SacacheAgentDown"});
    CHECK(rig.agent_pid() == 0);

    rig.start_agent().signal(SIGSTOP);
    const Outcome hung = rig.sacache({"health", "--json", "--timeout", "50ms"});
    CHECK(hung.status == critical);
    CHECK(nlohmann::json::parse(hung.out)["problems"][0]["check"] == "agent");
    CHECK(contains(hung.out, "does not answer"));
}

TEST_CASE_FIXTURE(NeedsPromtool, "under systemd the agent waits for an adapter, while health and an alert report none")
{
    FakeFabric rig({.hosts = 8});
    const std::string device = rig.directory() + "/sys/class/infiniband/fake0";
    std::filesystem::rename(device, rig.directory() + "/unplugged");
    NotifySocket systemd(rig.directory() + "/notify");
    Process agent(systemd.agent_of(rig).with("WATCHDOG_USEC", "3000000"));
    REQUIRE(systemd.hears("STATUS=Waiting for a port: this host has no InfiniBand port"));
    REQUIRE(systemd.hears("READY=1"));
    check_host(rig, critical, "this host has no InfiniBand port", {"SacacheNoPort"});

    std::filesystem::rename(rig.directory() + "/unplugged", device);
    CHECK(systemd.hears("STATUS=Serving fake0/1"));
    check_health(rig, ok, "serving fake0/1");
    CHECK(systemd.hears("WATCHDOG=1"));
    CHECK(agent.kill(SIGTERM) == 0);
    CHECK(systemd.hears("STOPPING=1"));
}

TEST_CASE("with no adapter, a command that starts the agent says so each time")
{
    FakeFabric rig({.hosts = 8});
    rig.remove_device();
    for (const char* name : {"warm", "warm", "agent"}) {
        const Outcome outcome = rig.sacache({name});
        CHECK(outcome.status == 1);
        CHECK_MESSAGE(contains(outcome.err, "this host has no InfiniBand port"), outcome.err);
    }
}

TEST_CASE_FIXTURE(NeedsPromtool, "health and an alert report a port that has gone down")
{
    FakeFabric rig({.hosts = 8, .ports = 2});
    rig.start_agent();
    rig.change_port(1, [](PortDescription& port) { port.active = false; });
    check_host(rig, critical, ": fake1/1: the port is down\n", {"SacachePortDown"});
    check_health(rig, ok, "serving fake0/1", {"-P", "fake0"});
    rig.change_port(1, [](PortDescription& port) { port.active = true; });
    check_health(rig, ok, "serving fake0/1, fake1/1");
}

TEST_CASE_FIXTURE(NeedsPromtool, "health and an alert report a removed device, which no longer shows as active")
{
    FakeFabric rig({.hosts = 8, .ports = 2});
    Process& agent = rig.start_agent();
    rig.remove_device();
    check_host(rig, critical, "fake0/1: the device was removed", {"SacachePortRemoved"});
    CHECK(contains(rig.sacache({"status"}).out, "fake0/1 is not served"));
    REQUIRE(rig.sacache({"reload"}).status == 0);
    check_health(rig, ok, "serving fake1/1");

    agent.kill(SIGTERM);
    std::string activity;
    for (const auto& [series, value] : samples_in(rig.sacache({"metrics"}).out))
        activity += series.starts_with("sacache_port_active{") ? value : "";
    CHECK(activity == "01");
    const Outcome verify = rig.sacache({"verify"});
    CHECK(verify.status == 1);
    CHECK_MESSAGE(contains(verify.err, "nothing to verify"), verify.out, verify.err);
}

TEST_CASE_FIXTURE(NeedsPromtool, "health and an alert report a port that cannot be opened")
{
    FakeFabric rig({.hosts = 8, .ports = 2});
    std::filesystem::remove(rig.device_path(1));
    rig.start_agent();
    check_host(rig, warning, "fake1/1 is not served: cannot open", {"SacachePortUnserved"});
}

TEST_CASE_FIXTURE(NeedsPromtool, "health and an alert report a silent SA, until it answers again")
{
    OpenSmFabric rig;
    rig.start_agent();
    Client client(rig.cached());
    REQUIRE(client.ask(path_to_host(1)).has_record());
    REQUIRE(eventually([&] { return contains(rig.sacache({"status", "--json"}).out, R"("notices": "live")"); }));

    rig.gate().set_fault({.silent = true});
    const Outcome asked = rig.sacache({"health", "--ask-sa", "--timeout", "2s"});
    CHECK(asked.status == critical);
    CHECK_MESSAGE(contains(asked.out, "fake0/1: the SA did not answer"), asked.out);
    check_health(rig, warning, "the SA is silent (1 request timed out");
    REQUIRE(eventually([&] {
        CHECK_FALSE(client.ask(path_to_host(2, 300)).ok());
        return rig.sacache({"health"}).status == critical;
    }));
    check_host(rig, critical, "fake0/1: the SA is silent", {"SacacheSaSilent"});
    const std::string metrics = rig.sacache({"metrics"}).out;
    CHECK(std::stoi(metrics.substr(metrics.find("} ", metrics.find("\nsacache_sa_timeouts_total{")) + 2)) >= 3);

    rig.gate().set_fault({});
    REQUIRE(client.ask(path_to_host(2)).has_record());
    check_health(rig, ok, "serving");
}

TEST_CASE_FIXTURE(NeedsPromtool, "health and an alert report lost notices, unless the config turns them off")
{
    FakeFabric rig({.hosts = 8});
    rig.gate().set_script([](const umad_sa_packet& request) {
        return Fault{.silent = be16toh(request.mad_hdr.attr_id) == UMAD_ATTR_INFORM_INFO};
    });
    rig.start_agent();
    Client client(rig.cached());
    REQUIRE(client.ask(path_to_host(1)).has_record());
    REQUIRE(eventually([&] { return contains(rig.sacache({"health"}).out, "no notices"); }));
    REQUIRE(client.ask(path_to_host(2)).has_record());
    check_host(rig, warning, ": fake0/1: no notices, since the SA did not accept", {"SacacheNoticesLost"});

    rig.gate().set_fault({});
    rig.configure("notices = false\n");
    REQUIRE(rig.sacache({"reload"}).status == 0);
    check_health(rig, ok, "serving");
}

TEST_CASE_FIXTURE(NeedsPromtool, "health and an alert report a broken hold, until its process ends")
{
    OpenSmFabric rig;
    rig.start_agent();
    // A group whose MGID the SA has chosen cannot be made again.
    Client holder(rig.cached());
    REQUIRE(holder.ask(join_request({}, rig_host(0).gid())).ok());
    rig.restart_sa();
    rig.change_port(0, [](PortDescription& port) { port.pkeys.push_back(0x8001); });
    check_host(rig, critical, "fake0/1: 1 multicast hold is broken", {"SacacheHoldsBroken"});
    holder.kill();
    check_health(rig, ok, "serving");
}

TEST_CASE_FIXTURE(NeedsPromtool, "health and an alert report a rejected config, at a reload and at a start")
{
    FakeFabric rig({.hosts = 8});
    Process& agent = rig.start_agent();
    rig.configure("\n'max|age\\n' = 1\n");
    agent.signal(SIGHUP);
    check_host(rig, warning, "sacache.toml:2: max/age", {"SacacheConfigRejected"});
    rig.configure("");
    REQUIRE(rig.sacache({"reload"}).status == 0);
    check_health(rig, ok, "serving");

    agent.kill(SIGTERM);
    rig.configure("capacty = 1\n");
    NotifySocket systemd(rig.directory() + "/notify");
    CHECK(run(systemd.agent_of(rig)).status == 78);
    CHECK(systemd.hears("sacache.toml:1: capacty"));
    CHECK(rig.sacache({"agent"}).status == 1);
    check_host(rig, critical, "sacache.toml:1: capacty", {"SacacheAgentDown", "SacacheConfigRejected"});
}

TEST_CASE_FIXTURE(NeedsPromtool, "health and an alert report a stale publisher, until it publishes")
{
    OpenSmFabric rig;
    const std::string here = rig.directory();
    write_file(here + "/sa.key", "1\n");
    std::filesystem::permissions(here + "/sa.key", std::filesystem::perms::owner_read);
    REQUIRE(rig.sacache({"publish", "--new-key", "key"}).status == 0);
    rig.configure("sa_key_file = '" + here + "/sa.key'\n[published]\nurls = 'file://" + here +
                  "/tables'\npublic_key_file = '" + here + "/key.pub'\npoll_interval = '200ms'\n");
    rig.start_agent();
    check_host(rig, warning, "fake0/1: the publisher is stale: ", {"SacachePublisherStale"});

    const Outcome published = rig.sacache({"publish", "--key", "key", "--output", "tables", "--once"});
    REQUIRE_MESSAGE(published.status == 0, published.err);
    check_host(rig, ok, "serving", {});
    CHECK(contains(rig.sacache({"metrics"}).out, "\nsacache_published_age_seconds{"));
}

TEST_CASE_FIXTURE(NeedsPromtool, "health and an alert report that the kernel's queries cannot be answered")
{
    FakeFabric rig({.hosts = 8});
    // An agent that a program has started never listens to the kernel.
    rig.configure("netlink = true\n");
    REQUIRE(Client(rig.cached()).ask(path_to_host(1)).has_record());
    check_host(rig, warning, "the kernel's queries are not answered", {"SacacheNetlinkFailed"});
}

TEST_CASE("health is unknown for a user whom the agent does not serve")
{
    FakeFabric rig({.hosts = 8});
    const auto as_nobody = [&](const char* argument) {
        return run(
            rig.plain({"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", sacache_program(), argument}));
    };
    std::filesystem::permissions(rig.directory(), std::filesystem::perms(0755));
    if (as_nobody("--version").status != 0)
        return skip("it needs root, and a build tree that other users can read");
    std::filesystem::permissions(rig.device_path(0), std::filesystem::perms(0600));
    rig.start_agent();
    const Outcome health = as_nobody("health");
    CHECK(health.status == unknown);
    CHECK_MESSAGE(health.out.starts_with("SACACHE UNKNOWN: you may open the umad device of none"), health.out);
}

TEST_CASE_FIXTURE(NeedsPromtool, "alerts fire for frozen metrics and repeated restarts, but not for one restart")
{
    FakeFabric rig({.hosts = 8});
    rig.start_agent();
    const Samples sound = held_steady(rig.sacache({"metrics"}).out);
    const auto with = [&](const std::string& name, const std::string& values) {
        Samples series = sound;
        series.at(name) = values;
        return series;
    };
    const std::string uptime = R"(sacache_agent_uptime_seconds{instance="node1"})";
    check_alerts_on(with(timestamp_series, "1000+0x20"), {"SacacheMetricsStale"});
    check_alerts_on(with(uptime, "0+60x4 0+60x4 0+60x4 0+60x5"), {"SacacheAgentRestarting"});
    check_alerts_on(with(uptime, "0+60x9 0+60x10"), {});
    check_alerts_on(with(R"(sacache_health{check="agent",instance="node1"})", "0+0x18 2 2"), {});
}

} // namespace sacache::test
