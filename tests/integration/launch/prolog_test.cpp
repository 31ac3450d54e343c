// The prolog under a real slurmd.
#include "integration/launch/cluster.hpp"
#include "integration/warm/warm_fixture.hpp"

#include <filesystem>

namespace sacache::test {

TEST_CASE("under slurmd the prolog finds sacache under any prefix, and a silent SA drains no node")
{
    namespace fs = std::filesystem;
    Cluster cluster;
    WarmFixture rig({.hosts = 16});
    rig.start_agent();

    const std::string prefix = cluster.home() + "/my tools";
    fs::create_directories(prefix + "/share/doc/sacache/examples");
    fs::create_directory_symlink(staged_bindir(), prefix + "/bin");
    fs::copy(build_path("packaging/slurm-prolog"), prefix + "/share/doc/sacache/examples");
    fs::create_symlink(prefix + "/share/doc/sacache/examples/slurm-prolog", "/run/sacache-prolog");
    // Only the rig's run directory is added to what slurmd gives a prolog.
    fs::create_directory("/run/prolog.d");
    write_script("/run/prolog.d/sacache",
                 "SACACHE_DIR='" + rig.script({}).environment.at("SACACHE_DIR") + "' exec /run/sacache-prolog");
    cluster.start_slurm("Prolog=/run/prolog.d/*\nPrologFlags=Alloc");

    CHECK(cluster.shell("srun -N 2 true").status == 0);
    CHECK(rig.is_hit(1));
    CHECK(rig.is_hit(2));
    CHECK(!rig.is_hit(3));

    rig.ends_with(0, {"flush"});
    rig.gate().set_fault({.silent = true});
    CHECK(cluster.shell("srun -N 2 true").status == 0);
    CHECK(cluster.shell("sinfo -h -R").out == "");
}

TEST_CASE("a copy of the installed prolog knows the directory of sacache")
{
    const std::string prolog = read_file(build_path("packaging/slurm-prolog"));
    CHECK(contains(prolog, "\nbindir='" INSTALLED_BINDIR "'\n"));
}

} // namespace sacache::test
