#include "integration/warm/warm_fixture.hpp"

#include <filesystem>

namespace sacache::test {
namespace {

// Runs the prolog as slurmd does, insists that it succeeds, and returns what it logged. Its timeout is longer than the
// test's, so it must not wait for an SA that is not there.
std::string run_prolog(const Rig& rig, const std::string& nodes, bool is_installed = true)
{
    const TempDir bin;
    write_file(bin / "logger", "#!/bin/sh\ncat >'" + bin / "log" + "'\n");
    std::filesystem::permissions(bin / "logger", std::filesystem::perms::owner_all);
    std::filesystem::create_symlink(is_installed ? sacache_program() : "/bin/false", bin / "sacache");
    const Outcome outcome = run(rig.script({source_path("docs/examples/slurm-prolog")})
                                    .with("PATH", bin.path())
                                    .with("SACACHE_PROLOG_TIMEOUT", "3000")
                                    .with("SLURM_JOB_ID", "77")
                                    .with("SLURM_JOB_NUM_NODES", "4")
                                    .with("SLURM_JOB_NODELIST", nodes));
    CHECK(outcome.status == 0);
    CHECK(outcome.out + outcome.err == "");
    return read_file(bin / "log");
}

} // namespace

TEST_CASE("the Slurm prolog warms the job's nodes, and nothing for a job on one node")
{
    WarmFixture rig({.hosts = 16});
    CHECK(run_prolog(rig, "h0") == "");
    CHECK(rig.agent_pid() == 0);
    CHECK(run_prolog(rig, "h[0,3-4],h9") == "");
    CHECK(rig.is_hit(4));
    CHECK(rig.is_hit(9));
    CHECK(!rig.is_hit(5));
}

TEST_CASE("the Slurm prolog warms every port")
{
    WarmFixture rig({.hosts = 16, .ports = 2});
    CHECK(run_prolog(rig, "h[3-5]") == "");
    // The fourth is the port's own, by which the prolog sees that the SA answers.
    for (const char* port : {"fake0", "fake1"})
        CHECK(contains(rig.ends_with(0, {"flush", "--port", port}), "Dropped 4"));
}

TEST_CASE("the Slurm prolog succeeds, and logs why the cache is cold, whatever fails")
{
    WarmFixture rig({.hosts = 16});
    Process& agent = rig.start_agent();
    CHECK(contains(run_prolog(rig, "h1,$(exit 1)"), "no node is named \"$(exit 1)\""));
    CHECK(contains(run_prolog(rig, "h[1-"), "is no hostlist"));
    CHECK(contains(run_prolog(rig, "h[1-2]", false), "job 77 starts with a cold cache (status 1"));
    rig.gate().set_fault({.silent = true});
    CHECK(contains(run_prolog(rig, "[4-5]"), "no answer from the SA"));
    agent.signal(SIGSTOP);
    CHECK(contains(run_prolog(rig, "[4-5]"), "no answer from the SA"));
}

} // namespace sacache::test
