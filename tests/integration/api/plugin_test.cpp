// Plug-ins that are loaded into the switch.
#include "support/fake/opensm_fabric.hpp"
#include "support/ibsim/fabric.hpp"
#include "support/skip.hpp"

#include <doctest/doctest.h>
#include <filesystem>
#include <sys/stat.h>

namespace sacache::test {
namespace {

// In the rig's directory, where we decide who may write to it.
std::string copy_plugin(const std::string& directory, const std::string& built)
{
    const auto copy = directory / std::filesystem::path(built).filename();
    std::filesystem::copy_file(build_path(built), copy);
    chmod(copy.c_str(), 0755);
    return copy;
}

Outcome run_echo_user(const Command& host, const std::string& plugins, const Arguments& arguments)
{
    Command command = host.with("SACACHE_PLUGINS", plugins).with("SACACHE_LOG", "1");
    command.arguments = arguments;
    command.arguments.insert(command.arguments.begin(), build_path("tests/integration/api/echo-user"));
    return run(command);
}

bool refuses_all_pairs(const Command& command)
{
    Client client(command);
    const Response response = client.ask(sa_request(UMAD_SA_METHOD_GET_TABLE, UMAD_SA_ATTR_PATH_REC));
    return response.status() == UMAD_SA_STATUS_INSUF_COMPS << 8;
}

} // namespace

TEST_CASE("the example plug-in keeps saquery's query for all pairs from the SA, and passes the rest to the cache")
{
    Fabric fabric;
    Host& host = fabric.host();
    const std::string guard = copy_plugin(host.directory(), "examples/table_guard.so");
    const auto saquery = [&](const Arguments& arguments) {
        return run(host.cached(arguments).with("SACACHE_PLUGINS", guard));
    };

    fabric.traffic().reset();
    const Outcome refused = saquery({"saquery", "-p"});
    CHECK(contains(refused.err, "0x0600"));
    CHECK(fabric.traffic().path_queries() == 0);

    const std::string ends = std::to_string(host.lid()) + ":" + std::to_string(fabric.lid(3));
    for (int i = 0; i < 2; ++i)
        CHECK(contains(saquery({"saquery", "--src-to-dst", ends}).out, gid_text(Fabric::gid(3))));
    CHECK(fabric.traffic().path_queries() == 1);
}

TEST_CASE("a plug-in stands in for a registration, and answers, times out and injects from a thread")
{
    OpenSmFabric rig;
    const Command host = rig.cached();
    const std::string echo = copy_plugin(host.directory, "tests/integration/api/echo.so");
    const Outcome answered = run_echo_user(host, echo + ":" + echo, {"1"});
    CHECK(answered.out == "agent ours, status 0, lid 9, method 129, tid 77\nunregister 0\n");
    CHECK(contains(answered.err, "echo: unregistered"));
    // It is named twice, and attached once.
    CHECK(answered.err.find("echo: detached") == answered.err.rfind("echo: detached"));
    CHECK(contains(answered.err, "echo: detached"));

    CHECK(contains(run_echo_user(host, echo, {"2"}).out, "agent ours, status 110, lid 9, method 2, tid 77"));
    CHECK(contains(run_echo_user(host, echo, {"3"}).out, "agent ours, status 0, lid 9, method 3, tid 77"));
    CHECK(run_echo_user(host, echo, {"5"}).out == "refused " + std::to_string(EADDRINUSE) + "\n");
    // Its thread injects while the port closes and waits for it.
    CHECK(run_echo_user(host, echo, {"3", "leave"}).status == 0);
}

TEST_CASE("a plug-in transmits past the cache, and hears of responses, timeouts and forks")
{
    OpenSmFabric rig;
    const std::string detour = copy_plugin(rig.directory(), "tests/integration/api/detour.so");
    Client client(rig.cached().with("SACACHE_PLUGINS", detour).with("SACACHE_LOG", "1"));
    const auto has_logged = [&](const std::string& event) {
        return contains(client.process().errors(), "detour: " + event);
    };
    Request request = path_by_gid(rig_host(0).gid(), rig_host(1).gid());
    for (int i = 0; i < 2; ++i)
        CHECK(client.ask(request.again()).has_record());
    CHECK(rig.gate().traffic().paths() == 2);
    CHECK(has_logged("answered"));
    CHECK(!has_logged("forked"));
    CHECK(!has_logged("timed out"));

    CHECK(client.ask_in_child(request.again()).has_record());
    CHECK(has_logged("forked"));

    rig.gate().set_fault({.silent = true});
    request.timeout_ms = 50;
    CHECK(client.ask(request.again()).header().status == ETIMEDOUT);
    CHECK(has_logged("timed out"));
}

TEST_CASE("a plug-in is offered a query even if it repeats a hit")
{
    OpenSmFabric rig;
    rig.start_agent();
    Client client(
        rig.cached().with("SACACHE_PLUGINS", copy_plugin(rig.directory(), "tests/integration/api/detour.so")));
    Request request = path_by_gid(rig_host(0).gid(), rig_host(1).gid());
    for (const int retries : {7, 7, 7, 0}) {
        request.retries = retries;
        CHECK(client.ask(request.again()).has_record());
    }
    CHECK(rig.gate().traffic().paths() == 2);
}

TEST_CASE("a plug-in that cannot be used is skipped and logged, and the next one works")
{
    OpenSmFabric rig;
    const std::string echo = copy_plugin(rig.directory(), "tests/integration/api/echo.so");
    const auto check_skipped = [&](const std::string& name, const std::string& reason) {
        const Outcome outcome = run_echo_user(rig.cached(), name + "::" + echo, {"1"});
        CAPTURE(outcome.err);
        CHECK(contains(outcome.err, "skipping plug-in " + name + ": "));
        CHECK(contains(outcome.err, reason));
        CHECK(contains(outcome.out, "method 129"));
    };
    check_skipped(rig.directory() + "/absent.so", "No such file");
    check_skipped("absent", "No such file");
    check_skipped("./echo.so", "neither a name nor an absolute path");
    check_skipped(copy_plugin(rig.directory(), "tests/integration/api/echo-next.so"), "it is of version 2, not 1");
    check_skipped(copy_plugin(rig.directory(), "tests/integration/api/no-plugin.so"), "undefined symbol");
    check_skipped(rig.directory() + "/sacache.toml", "file too short");
    check_skipped(rig.directory(), "must be a file");

    const std::string open = rig.directory() + "/open";
    std::filesystem::create_directory(open);
    const std::string exposed = copy_plugin(open, "tests/integration/api/echo.so");
    chmod(open.c_str(), 0777);
    check_skipped(exposed, "only root or this user can change");
    chmod(open.c_str(), 0755);
    chmod(exposed.c_str(), 0775);
    check_skipped(exposed, "only root or this user can change");

    Client silent(rig.cached().with("SACACHE_PLUGINS", "absent"));
    CHECK(silent.ask(path_by_gid(rig_host(0).gid(), rig_host(1).gid())).has_record());
    CHECK(silent.exit().err.empty());
}

TEST_CASE("another user's plug-in is skipped")
{
    if (geteuid() != 0)
        return skip("only root can give a file away");
    OpenSmFabric rig;
    const std::string echo = copy_plugin(rig.directory(), "tests/integration/api/echo.so");
    REQUIRE(chown(echo.c_str(), 12345, 12345) == 0);
    CHECK(contains(run_echo_user(rig.cached(), echo, {"3", "leave"}).err, "only root or this user can change"));
}

TEST_CASE("the config's plug-ins reach programs through the agent, outlast it, and follow a reload")
{
    OpenSmFabric rig;
    const std::string guard = copy_plugin(rig.directory(), "examples/table_guard.so");
    rig.configure("plugins = ['/absent.so', '" + guard + "']\n");
    CHECK(contains(rig.start_agent().errors(), "plug-in /absent.so: No such file"));
    CHECK(refuses_all_pairs(rig.cached()));
    CHECK(!refuses_all_pairs(rig.cached().with("SACACHE_MODE", "off")));

    REQUIRE(rig.sacache({"stop"}).status == 0);
    CHECK(refuses_all_pairs(rig.cached()));

    rig.start_agent();
    rig.configure("plugins = 'lib/guard.so'\n");
    CHECK(contains(rig.sacache({"reload"}).err, "is not a name or an absolute path"));
    rig.configure("");
    REQUIRE(rig.sacache({"reload"}).status == 0);
    CHECK(!refuses_all_pairs(rig.cached()));
}

} // namespace sacache::test
