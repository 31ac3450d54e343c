// The shipped units, with the host's systemd as pid 1 of the guest. The cases share one boot.
#include "support/client.hpp"
#include "support/qemu/guest_fabric.hpp"
#include "support/skip.hpp"

#include <doctest/doctest.h>
#include <filesystem>

namespace sacache::test {
namespace {

// For the boot, which main() starts before any case.
[[maybe_unused]] const int rig_options = setenv("QEMU_RIG_INIT", "systemd", 1) | setenv("QEMU_RIG_START", "down", 1);

const std::string installed_program = "/usr/local/bin/sacache";
const std::string installed_config = "/etc/sacache/sacache.toml";

Outcome try_shell(const std::string& command)
{
    return run({{"sh", "-c", "exec 2>&1; " + command}}, 2 * wait_limit);
}

std::string shell(const std::string& command)
{
    const Outcome outcome = try_shell(command);
    REQUIRE_MESSAGE(outcome.status == 0, command, ": ", outcome.out, try_shell("journalctl -n 30").out);
    return outcome.out;
}

std::string property(const std::string& name, const std::string& unit = "sacache.service")
{
    const std::string value = shell("systemctl show --value -p " + name + ' ' + unit);
    return value.substr(0, value.find('\n'));
}

Outcome health()
{
    return run({{installed_program, "health"}});
}

// Each try costs the emulator a good deal, and its sleep nothing.
template <typename Condition>
bool within_a_minute(Condition condition)
{
    return eventually([&] { return condition() || (std::this_thread::sleep_for(1s), false); });
}

// As a package does: each file is a new one, so running programs keep the old.
void install(const std::string& bindir, const std::string& libdir, const std::string& source)
{
    shell("set -e; mkdir -p /usr/local/lib/systemd/system /etc/sacache; install " + bindir +
          "/sacache /usr/local/bin; "
          "install " +
          libdir + "/libsacache.so.0 /usr/local/lib; cd " + source +
          "/packaging/systemd; "
          "for file in sacache.* sacache-metrics.*; do [ ! -e $file ] || "
          "sed s,@bindir@,/usr/local/bin, $file >/usr/local/lib/systemd/system/${file%.in}; done; "
          "systemctl daemon-reload");
}

void install_todays()
{
    install(staged_bindir(), staged_libdir(), source_path(""));
}

void add_adapter()
{
    shell("fabric devices 2 && fabric sm");
}

// With the default config, whatever the cases before have done or left undone.
void ensure_running()
{
    if (!std::filesystem::exists(installed_program))
        install_todays();
    if (!std::filesystem::exists("/sys/module/vib"))
        add_adapter();
    const bool had_config = std::filesystem::remove(installed_config);
    shell(had_config ? "systemctl reload-or-restart sacache" : "systemctl start sacache");
}

struct Job : Client {
    Job() : Client(Command{}.with("LD_PRELOAD", "/usr/local/lib/libsacache.so.0")) {}

    bool gets_path() { return ask(path_by_gid(GuestFabric::gid(0), GuestFabric::gid(1))).has_record(); }
    bool hits()
    {
        return GuestFabric::path_queries_during([&] { CHECK(gets_path()); }) == 0;
    }
    bool joins() { return ask(join_request(test_mgid(1), GuestFabric::gid(0))).ok(); }
};

bool is_member()
{
    return Client(Command{}).join_state(test_mgid(1), GuestFabric::gid(0)) == 1;
}

bool is_listed_as_holder(const Job& job)
{
    return contains(run({{installed_program, "groups", "--json"}}).out, "\"pid\": " + std::to_string(job.pid()));
}

} // namespace

TEST_SUITE_BEGIN("slow" * doctest::skip());

TEST_CASE("the units wait for an adapter that comes 30 s late, and the timer writes the metrics")
{
    REQUIRE(read_file("/proc/1/comm") == "systemd\n");
    install_todays();
    const std::string collector = "/var/lib/prometheus/node-exporter";
    shell("install -d -o 65534 " + collector +
          " && systemctl enable sacache sacache-metrics.timer && "
          "systemctl start multi-user.target timers.target");
    const std::string pid = property("MainPID");
    CHECK(contains(property("StatusText"), "Waiting for a port"));
    CHECK(health().out.starts_with("SACACHE CRITICAL: this host has no InfiniBand port"));
    std::this_thread::sleep_for(30s);
    CHECK(contains(read_file(collector + "/sacache.prom"), "sacache_health{check=\"no_port\"} 2\n"));

    add_adapter();
    REQUIRE_MESSAGE(within_a_minute([] { return health().status == 0; }), health().out, shell("journalctl -n 30"));
    Job job;
    CHECK(within_a_minute([&] { return job.hits(); }));
    // That was longer than the watchdog's time too.
    CHECK(property("MainPID") == pid);
    CHECK(contains(property("StatusText"), "Serving vib0/1"));
    CHECK(within_a_minute(
        [&] { return contains(read_file(collector + "/sacache.prom"), "sacache_health{check=\"no_port\"} 0\n"); }));
    shell("systemctl stop sacache-metrics.timer && mkdir /etc/systemd/system/sacache-metrics.service.d");
    write_file("/etc/systemd/system/sacache-metrics.service.d/override.conf",
               "[Service]\nEnvironment=METRICS_FILE=/var/lib/elsewhere.prom\n");
    shell("systemctl daemon-reload && systemctl start sacache-metrics");
    CHECK(contains(read_file("/var/lib/elsewhere.prom"), "\nsacache_up 1\n"));

    CHECK(contains(shell("journalctl -u sacache -p warning"), "waiting for a port"));
    CHECK_FALSE(contains(shell("journalctl -u sacache -p warning"), "serving vib0/1"));
}

TEST_CASE("a bad config fails a reload and a restart with its cause, and the next start after the fix works")
{
    ensure_running();
    write_file(installed_config, "\ncapacty = 1\n");
    const std::string cause = installed_config + ":2: capacty: unknown key";
    CHECK(try_shell("systemctl reload sacache").status != 0);
    CHECK(health().status == 1);

    CHECK(try_shell("systemctl restart sacache").status != 0);
    CHECK(property("ActiveState") == "failed");
    CHECK(contains(property("StatusText"), cause));
    CHECK(contains(shell("journalctl -u sacache -p err -n 5"), cause));
    // Each starts the service again, more often than systemd's default limit allows.
    for (int time = 0; time < 6; ++time)
        CHECK(contains(run({{installed_program, "health", "--timeout", "30s"}}).out, "cannot start: " + cause));
    CHECK(Job().gets_path());
    CHECK(within_a_minute([] { return property("ActiveState") == "failed"; }));
    const std::string last_start = property("InvocationID");
    std::this_thread::sleep_for(3s);
    CHECK(property("InvocationID") == last_start);
    CHECK(property("ActiveState", "sacache.socket") == "active");

    write_file(installed_config, "capacity = 1000\n");
    shell("systemctl start sacache");
    CHECK(health().status == 0);
}

TEST_CASE("health says that netlink lacks its capability, until the shipped drop-in gives it")
{
    ensure_running();
    write_file(installed_config, "netlink = true\n");
    shell("systemctl reload sacache");
    CHECK(contains(health().out, "WARNING: the kernel's queries are not answered"));
    shell("install -D -m 644 -t /etc/systemd/system/sacache.service.d " +
          source_path("packaging/systemd/netlink.conf") + " && systemctl daemon-reload && systemctl restart sacache");
    CHECK_MESSAGE(health().status == 0, health().out);
}

TEST_CASE("the service's sandbox lets the agent load published tables")
{
    ensure_running();
    write_file(installed_config, "sa_key_file = '/etc/sacache/sa.key'\n[published]\nurls = 'file:///var/lib/tables'\n"
                                 "public_key_file = '/etc/sacache/key.pub'\n");
    const std::string publish = installed_program + " publish ";
    shell("cd /etc/sacache && (umask 077 && echo 1 >sa.key) && " + publish + "--new-key key && " + publish +
          "--key key --output /var/lib/tables --once -P vib0 && systemctl reload sacache");
    const auto status = [] { return shell(installed_program + " status"); };
    CHECK_MESSAGE(within_a_minute([&] { return contains(status(), "paths from file:///var/lib/tables"); }), status());
}

TEST_CASE("the watchdog replaces a hung agent, and a job keeps its answers and its group")
{
    ensure_running();
    Job job;
    REQUIRE(job.joins());
    const std::string hung = property("MainPID");
    REQUIRE(std::stoi(hung) > 1);
    REQUIRE(kill(std::stoi(hung), SIGSTOP) == 0);
    CHECK(contains(health().out, "does not answer"));
    CHECK(job.gets_path());

    REQUIRE(within_a_minute([&] { return !alive(std::stoi(hung)); }));
    CHECK(within_a_minute([] { return health().status == 0; }));
    CHECK(contains(shell("journalctl -u sacache"), "Watchdog timeout"));
    CHECK(within_a_minute([&] { return job.hits(); }));
    CHECK(is_listed_as_holder(job));
    CHECK(is_member());
    job.kill();
    CHECK(within_a_minute([] { return !is_member(); }));
}

TEST_CASE("an upgrade from release 0.1.0 restarts the agent under a running job, which keeps its answers and its group")
{
    const std::string release = source_path("build-0.1.0");
    if (!std::filesystem::exists(release + "/complete"))
        return skip("release 0.1.0 is not built; scripts/test builds it from git's history");
    ensure_running();
    shell("systemctl stop sacache sacache.socket && rm -r /run/sacache");
    install(release + "/usr/bin", release + "/usr/lib", release + "/source");
    shell("systemctl start sacache");
    REQUIRE(contains(shell(installed_program + " status"), "agent 0.1.0"));
    Job job;
    REQUIRE(job.joins());
    REQUIRE(within_a_minute([&] { return job.hits(); }));
    const unsigned leaves = GuestFabric::sent_by().leaves;

    install_todays();
    Process restart({{"systemctl", "try-restart", "sacache"}});
    for (; restart.running(); std::this_thread::sleep_for(100ms))
        CHECK(job.gets_path());
    CHECK(restart.wait() == 0);
    CHECK_FALSE(contains(shell(installed_program + " status"), "agent 0.1.0"));
    CHECK(health().status == 0);

    CHECK(within_a_minute([&] { return job.hits(); }));
    CHECK(is_listed_as_holder(job));
    CHECK(is_member());
    CHECK(GuestFabric::sent_by().leaves == leaves);
    job.kill();
    CHECK(within_a_minute([] { return !is_member(); }));
}

TEST_CASE("the agent outlives the removal of its adapter, and serves it again when it is back")
{
    ensure_running();
    const std::string pid = property("MainPID");
    shell("fabric down");
    CHECK(within_a_minute([] { return contains(health().out, "vib0/1: the device was removed"); }));
    add_adapter();
    CHECK_MESSAGE(within_a_minute([] { return health().status == 0; }), health().out);
    CHECK(property("MainPID") == pid);
}

TEST_SUITE_END();

} // namespace sacache::test
