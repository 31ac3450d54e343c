// Ranks of real launchers get their paths from the cache, on ibsim.
#include "support/ibsim/fabric.hpp"
#include "support/skip.hpp"

#include <doctest/doctest.h>
#include <filesystem>

namespace sacache::test {
namespace {

constexpr int ranks = 4;

int count_in(const std::string& text, const std::string& part)
{
    int count = 0;
    for (size_t at = 0; (at = text.find(part, at)) != std::string::npos; ++at)
        ++count;
    return count;
}

Arguments operator+(Arguments first, const Arguments& second)
{
    first.insert(first.end(), second.begin(), second.end());
    return first;
}

std::string succeed(const Command& command, Duration limit = wait_limit)
{
    const Outcome outcome = run(command, limit);
    REQUIRE_MESSAGE(outcome.status == 0, (command.arguments[0] + ": " + outcome.out + outcome.err));
    return outcome.out;
}

Arguments saquery_to(Fabric& fabric, int host)
{
    return {"saquery", "-t", "30000", "--src-to-dst",
            std::to_string(fabric.lid(0)) + ":" + std::to_string(fabric.lid(host))};
}

// `launcher` must start its ranks with none of our variables, unless it is told to pass them on.
void check_job(Fabric& fabric, const Arguments& launcher)
{
    Host& host = fabric.host();
    const auto path_queries_of = [&](const Arguments& before, int peer) {
        fabric.traffic().reset();
        const std::string printed = succeed(host.plain(before + launcher + saquery_to(fabric, peer)));
        CHECK(count_in(printed, gid_text(Fabric::gid(peer)) + "\n") == ranks);
        return fabric.traffic().path_queries();
    };
    // mpirun closes every descriptor up to the limit, and ibsim takes those from 1024 up for its own.
    const Arguments under_run{"prlimit", "--nofile=1024", sacache_program(), "run", "--"};

    // A rank starts the agent, and the launcher does not wait for it.
    CHECK(path_queries_of(under_run, 3) >= 1);
    const pid_t agent = host.agent_pid();
    CHECK(agent != 0);

    succeed(host.plain({build_path("examples/launcher"), "h[4-9]", "1", "true"}));
    CHECK(path_queries_of(under_run, 7) == 0);
    CHECK(host.agent_pid() == agent);
}

} // namespace

TEST_CASE("the ranks of the example launcher send no path query")
{
    Fabric fabric;
    Host& host = fabric.host();
    const Arguments launcher{build_path("examples/launcher"), "h[1-8]", std::to_string(ranks)};
    fabric.traffic().reset();
    succeed(host.plain(launcher + Arguments{"true"}));
    const unsigned for_warming = fabric.traffic().path_queries();
    fabric.traffic().reset();
    CHECK(count_in(succeed(host.plain(launcher + saquery_to(fabric, 8))), gid_text(Fabric::gid(8)) + "\n") == ranks);
    CHECK(fabric.traffic().path_queries() <= for_warming);
    CHECK(contains(host.sacache({"status", "--json"}).out, R"("hits": 4)"));
    CHECK(run(host.plain(launcher + Arguments{"false"})).status == 1);
}

TEST_CASE("Open MPI's ranks on another host get the cache")
{
    skip_without({"mpirun.openmpi"});
    Fabric fabric;
    // Replaces ssh, which passes no variable on. The other host is this one, by another loopback address.
    const std::string ssh = fabric.host().directory() + "/remote-shell";
    write_file(ssh, "#!/bin/sh\nshift\nexec env -i PATH=\"$PATH\" HOME=\"$PWD\" TMPDIR=\"$PWD\" sh -c \"$*\"\n");
    std::filesystem::permissions(ssh, std::filesystem::perms::owner_all);
    check_job(fabric, {"mpirun.openmpi",
                       "--allow-run-as-root",
                       "--mca",
                       "plm",
                       "rsh",
                       "--mca",
                       "plm_rsh_agent",
                       ssh,
                       "--mca",
                       "oob_tcp_if_include",
                       "lo",
                       "--mca",
                       "orte_tmpdir_base",
                       fabric.host().directory(),
                       "--bind-to",
                       "none",
                       "--host",
                       "127.0.0.2:" + std::to_string(ranks),
                       "-n",
                       std::to_string(ranks),
                       "-x",
                       "SIM_HOST",
                       "-x",
                       "IBSIM_SOCKNAME",
                       "-x",
                       "LD_PRELOAD",
                       "-x",
                       "PATH"});
}

TEST_CASE("Hydra's ranks get the cache, though it is told to pass nothing on")
{
    skip_without({"mpiexec.hydra"});
    Fabric fabric;
    check_job(fabric, {"mpiexec.hydra", "-launcher", "fork", "-localhost", "127.0.0.1", "-hosts", "127.0.0.1",
                       "-genvlist", "SIM_HOST,IBSIM_SOCKNAME,LD_PRELOAD,PATH", "-n", std::to_string(ranks)});
}

} // namespace sacache::test
