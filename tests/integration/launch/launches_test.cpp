// Launches as people write them, each with and without `sacache run`, on the real launchers.
#include "integration/launch/cluster.hpp"
#include "support/skip.hpp"

#include <doctest/doctest.h>
#include <filesystem>
#include <set>

namespace sacache::test {
namespace {

namespace fs = std::filesystem;

struct Launch {
    // RUN stands for `sacache run --`, or for nothing. The line starts in an empty home directory.
    std::string line;
    std::size_t ranks = 2;
    // A line that each rank must have without sacache, which shows that the launch does what it seems to.
    std::string has = "";
    // Part of the notice, if there must be one. Otherwise each rank must have the cache.
    std::string notice = "";
    bool fails = false;
};

void replace_all(std::string& text, const std::string& part, const std::string& by)
{
    for (std::size_t at = 0; (at = text.find(part, at)) != std::string::npos; at += by.size())
        text.replace(at, part.size(), by);
}

// Without our variables, our entries in the loader's lists, and the values that differ between any two launches.
std::string comparable(const std::string& record)
{
    static const Arguments changing{
        "HYDI_", "OMPI_FILE_LOCATION", "OMPI_MCA_ess_", "OMPI_MCA_orte_", "OMPI_MCA_prte", "PMIX_", "PMI_FD",
        "PRTE_", "SLURM_JOB",          "SLURM_SRUN_",   "SLURM_STEP",     "SLURM_TASK_PID"};
    const std::string libdir = fs::canonical(staged_libdir());
    std::set<std::string> lines;
    std::istringstream stream(record);
    for (std::string line; std::getline(stream, line);) {
        const std::string name = line.substr(0, line.find('='));
        if (name == "cached" || name.starts_with("SACACHE_") || line.starts_with("LD_AUDIT=" + libdir))
            continue;
        if (std::ranges::any_of(changing, [&](const std::string& start) { return name.starts_with(start); }))
            line = name;
        const std::string ours = "=" + libdir + (name == "LD_PRELOAD" ? "/libsacache-preload.so" : "/sacache/stand-in");
        replace_all(line, ours + ":", "=");
        if (line != name + ours)
            lines.insert(line);
    }
    std::string text = "\n";
    for (const std::string& line : lines)
        text += line + "\n";
    return text;
}

struct Result {
    Outcome outcome;
    std::multiset<std::string> ranks;
    std::size_t cached = 0;
};

Result launch(const Cluster& cluster, std::string line, const std::string& run)
{
    for (const std::string& directory : {cluster.home(), std::string("/run/ranks")}) {
        fs::remove_all(directory);
        fs::create_directory(directory);
    }
    replace_all(line, "RUN ", run);
    Result result{cluster.shell(line)};
    for (const auto& file : fs::directory_iterator("/run/ranks")) {
        const std::string record = read_file(file.path());
        result.ranks.insert(comparable(record));
        CHECK(!(record.starts_with("cached=1") && contains(record, "rank-setup")));
        const bool has_mode = !contains(run, "--mode") || contains(record, "\nSACACHE_MODE=observe\n");
        result.cached += record.starts_with("cached=1") && has_mode;
    }
    return result;
}

void check_launches(const Cluster& cluster, const std::vector<Launch>& launches,
                    const std::string& run = "sacache run --mode observe -- ")
{
    for (const Launch& each : launches) {
        const Result without = launch(cluster, each.line, "");
        const Result with = launch(cluster, each.line, run);
        INFO(each.line, "\nwithout: ", without.outcome.out, without.outcome.err, "\nwith: ", with.outcome.err);
        CHECK((without.outcome.status != 0) == each.fails);
        CHECK(without.ranks.size() == each.ranks);
        for (const std::string& rank : without.ranks)
            CHECK(contains(rank, each.has + "\n"));

        CHECK(with.outcome.status == without.outcome.status);
        CHECK(with.ranks.size() == without.ranks.size());
        for (auto a = with.ranks.begin(), b = without.ranks.begin(); a != with.ranks.end() && b != without.ranks.end();)
            CHECK(*a++ == *b++);
        if (each.notice.empty())
            CHECK(with.cached == each.ranks);
        else
            CHECK(contains(with.outcome.err, each.notice));
        if (each.notice.empty() && !each.fails) {
            CHECK(with.outcome.out == without.outcome.out);
            CHECK(!contains(with.outcome.err, "sacache"));
        }
    }
}

const std::string login = "echo 'export LD_LIBRARY_PATH=/from/login LD_PRELOAD=libm.so.6' >login; ";
const std::string node_on_path = "ln -s /bin/false node; PATH=$HOME:$PATH; ";
const std::string params = "mkdir .openmpi; echo 'mca_base_env_list = THREADS=4' >.openmpi/mca-params.conf; ";

// What every version of Open MPI takes.
std::vector<Launch> openmpi_launches(const std::string& mpirun)
{
    const std::string on_two = "RUN " + mpirun + " -H h1,h2 ";
    return {
        {"RUN " + mpirun + " -n 2 --host localhost,h1 rank"},
        {node_on_path + on_two + "--map-by node -x LD_PRELOAD=libm.so.6 rank", 2, "LD_PRELOAD=libm.so.6"},
        {"LD_LIBRARY_PATH=/mine " + on_two + "-x LD_LIBRARY_PATH rank", 2, "LD_LIBRARY_PATH=/mine"},
        {login + "LD_LIBRARY_PATH=/mine " + on_two + "rank", 2, "LD_PRELOAD=libm.so.6"},
        {on_two + "-n 1 -x A=1 rank -x LD_PRELOAD=its : -n 1 rank 'a b' ''"},
        {"printf -- '-n 1 -H h1 rank a\\n-n 1 -H h2 -x LD_PRELOAD=libm.so.6 rank b\\n' >app; RUN " + mpirun +
         " --app app"},
        {"printf 'h1 slots=2\\nh2 slots=1\\n' >hosts; RUN " + mpirun + " -n 3 --hostfile hosts rank", 3},
        {"OMPI_MCA_mca_base_env_list='A=1;LD_PRELOAD=libm.so.6' " + on_two + "rank", 2, "A=1"},
        {"printf '#!/bin/sh -e\\nexec rank \"$0\" \"$@\"' >job; chmod +x job; " + on_two + "./job ./job", 2,
         "argument 2=./job"},
        {"RUN " + mpirun + " -H h1 rank exit=7", 1, "", "", true},
        {on_two + "no-such-program", 0, "", "", true},
        {"RUN " + mpirun + " --version", 0},
    };
}

} // namespace

TEST_CASE("Open MPI's jobs run as they do without sacache, and their ranks get the cache")
{
    skip_without({"mpirun.openmpi"});
    const Cluster cluster;
    check_launches(cluster, openmpi_launches("mpirun.openmpi"));
}

TEST_CASE("Open MPI 4's jobs run as they do without sacache, wherever they have their settings")
{
    skip_without({"orterun"});
    const Cluster cluster;
    const std::string on_two = "RUN orterun -H h1,h2 ";
    check_launches(
        cluster, {{params + on_two + "rank", 2, "THREADS=4"},
                  {params + on_two + "-x A=1 rank", 0, "", "", true},
                  {params + "echo 'mca_base_env_list_delimiter = +' >>.openmpi/mca-params.conf; " + on_two + "rank", 2,
                   "THREADS=4"},
                  {"echo 'mca_base_env_list = LD_LIBRARY_PATH=/a:/b' >p; OMPI_MCA_mca_base_param_files=$HOME/p " +
                       on_two + "rank",
                   2, "LD_LIBRARY_PATH=/a:/b"},
                  {on_two + "--mca btl self --mca mca_base_env_list 'A=1;B=2' rank", 2, "B=2"},
                  {"echo '-x A=1 -x LD_PRELOAD=libm.so.6' >t; " + on_two + "--tune t -x B=2 rank", 2, "A=1"},
                  {"echo '-mca mca_base_env_list A=1' >t; " + on_two + "-tune t rank"},
                  {"ln -s \"$(command -v rank)\" a.out; " + on_two + "a.out", 2, "name=a.out"},
                  {on_two + "--mca orte_fork_agent 'env A=1' rank", 2, "A=1"},
                  {on_two + "--timeout 50 --mca mca_base_env_list A=1 rank", 2, "A=1", "may change which variables"},
                  {"echo 'mca_base_env_list = A=1' >p; " + on_two + "-am p rank", 2, "", "may change which variables"},
                  {on_two + "-x LD_AUDIT= rank", 2, "", "an LD_AUDIT of its own"},
                  {"RUN env A=1 orterun -H h1,h2 -x A rank", 2, "A=1", "orterun may not pass"}});
    check_launches(cluster, {{params + "echo 'exec orterun \"$@\"' >w; chmod +x w; RUN ./w -H h1,h2 rank"}},
                   "sacache run --launcher openmpi -- ");
}

// OPENMPI_5 names the bin directory of one.
TEST_CASE("Open MPI 5's jobs run as they do without sacache" * doctest::test_suite("slow") * doctest::skip())
{
    const char* bin = std::getenv("OPENMPI_5");
    if (!bin)
        return skip("OPENMPI_5 is not set");
    const Cluster cluster;
    // Its daemons use no loopback interface.
    REQUIRE(cluster.shell("ip link add v0 up type veth && ip address add 192.0.2.1/24 dev v0").status == 0);
    for (const char* name : {"mpirun", "prterun"}) {
        auto launches = openmpi_launches(name);
        if (name == std::string("prterun"))
            std::erase_if(launches, [](const Launch& each) { return contains(each.line, "OMPI_MCA"); });
        else
            launches.push_back({params + "RUN mpirun -H h1,h2 -x A=1 rank", 2, "A=1"});
        for (Launch& each : launches)
            each.line = "export PRTE_ALLOW_RUN_AS_ROOT=1 PRTE_ALLOW_RUN_AS_ROOT_CONFIRM=1 "
                        "OMPI_MCA_oob_tcp_if_include=v0 "
                        "PRTE_MCA_plm_ssh_agent=remote-shell PATH=" +
                        (bin + (":$PATH; " + each.line));
        check_launches(cluster, launches);
    }
}

TEST_CASE("Hydra's jobs run as they do without sacache, and their ranks get the cache")
{
    skip_without({"mpiexec.hydra"});
    const Cluster cluster;
    const std::string on_two = "RUN mpiexec.hydra -hosts h1,h2 -n 2 ";
    check_launches(
        cluster,
        {{"RUN mpirun.mpich -n 2 rank"},
         {"printf 'h1:2\\nh2\\n' >hosts; RUN mpiexec.mpich -f hosts -n 3 rank", 3},
         {login + on_two + "rank", 2, "LD_LIBRARY_PATH=/from/login"},
         {login + "LD_LIBRARY_PATH=/mine " + on_two + "-genvnone rank", 2, "LD_PRELOAD=libm.so.6"},
         {"A=1 " + on_two + "-genvlist A rank", 2, "A=1"},
         {"A=1 " + on_two + "-envnone rank"},
         {"HYDRA_ENV=none " + on_two + "rank"},
         {"ln -s /bin/false core; PATH=$HOME:$PATH; " + on_two + "-map-by core -genv LD_PRELOAD libm.so.6 rank", 2,
          "LD_PRELOAD=libm.so.6"},
         {on_two + "-env LD_LIBRARY_PATH=/a rank -genv LD_PRELOAD its : -n 1 -env LD_PRELOAD libm.so.6 rank", 3},
         {"printf -- '-n 1 -env LD_PRELOAD libm.so.6 rank\\n-n 1 rank\\n' >c; RUN mpiexec.hydra -configfile c"},
         {"echo '-genv LD_PRELOAD libm.so.6' >.mpiexec.hydra.conf; " + on_two + "rank", 2, "LD_PRELOAD=libm.so.6"},
         {"RUN mpiexec.hydra -hosts h1 rank exit=7", 1, "", "", true},
         {"RUN mpiexec.hydra --version", 0},
         {"RUN mpiexec.hydra", 0, "", "", true},
         {login + "RUN sh -c 'mpiexec.hydra -hosts h1,h2 rank'", 2, "LD_LIBRARY_PATH=/from/login", "may not pass"}});
}

TEST_CASE("Slurm's jobs run as they do without sacache, and their tasks get the cache")
{
    Cluster cluster;
    cluster.start_slurm("CliFilterPlugins=cli_filter/user_defaults");
    const std::string rank = " \"$(command -v rank)\"";
    const std::string on_two = "RUN srun -Q -N 2 ";
    const auto batch = [](const std::string& lines) {
        return "printf '#!/bin/sh\\n" + lines + "\\n' \"$(command -v rank)\" >job; ";
    };
    check_launches(
        cluster,
        {{on_two + "rank"},
         {on_two + "--export=ALL,LD_LIBRARY_PATH=/opt/app/lib rank", 2, "LD_LIBRARY_PATH=/opt/app/lib"},
         {on_two + "--export ALL,LD_PRELOAD=libm.so.6 rank", 2, "LD_PRELOAD=libm.so.6"},
         {on_two + "-J test --export=NONE" + rank},
         {"A=1 " + on_two + "--ntasks 2 --export=A,B=2" + rank, 2, "A=1"},
         {"SLURM_EXPORT_ENV=NONE " + on_two + rank},
         {"A=1 SLURM_EXPORT_ENV=NONE SRUN_EXPORT_ENV=A " + on_two + rank, 2, "A=1"},
         {"printf '#!/bin/sh\\necho export LD_PRELOAD=libm.so.6' >p; chmod +x p; " + on_two +
              "--task-prolog=$HOME/p rank",
          2, "LD_PRELOAD=libm.so.6"},
         {"printf '0 rank a\\n1 rank b\\n' >m; " + on_two + "--multi-prog m"},
         {on_two + "rank --export=csv", 2, "argument 1=--export=csv", "an --export that"},
         {on_two + "--comment a --export=NONE" + rank, 2, "", "an --export that"},
         {"mkdir .slurm; echo export=NONE >.slurm/defaults; echo \"root:x:0:0::$HOME:/bin/sh\" >users; "
          "unshare -m sh -c 'mount --bind users /etc/passwd; " +
              on_two + rank + "'",
          2, "", ".slurm/defaults may say"},
         {"RUN srun -Q rank exit=7", 1, "", "", true},
         {"RUN srun -Q -w h1 rank a : -w h2 rank b"},
         {"salloc -Q -N 2 RUN srun rank"},
         {"srun -Q -N 2 RUN" + rank},
         {"RUN salloc -Q -N 2 srun --export=ALL,LD_LIBRARY_PATH=/a rank", 2, "LD_LIBRARY_PATH=/a", "salloc may not"},
         {batch("exec %s") + "RUN sbatch -Q -W --export=NONE job", 1, "", "sbatch may not"},
         {batch("srun --export=ALL,LD_PRELOAD=libm.so.6 %s") + "RUN sbatch -Q -W -N 2 job", 2, "LD_PRELOAD=libm.so.6",
          "sbatch may not"},
         {batch("srun -Q --export=ALL,LD_LIBRARY_PATH=/a %s") + "chmod +x job; RUN ./job", 1, "LD_LIBRARY_PATH=/a",
          "srun may not"}});
}

TEST_CASE("a rank on a host that lacks sacache runs, and the loader says what is missing")
{
    skip_without({"mpiexec.hydra"});
    const Cluster cluster;
    const std::string without_sacache = "exec unshare -m sh -c \"mount -t tmpfs none '" + staged_libdir() + "'; $*\"";
    write_script("/run/bare-shell", "shift\n" + without_sacache);
    check_launches(cluster, {{"RUN mpiexec.hydra -launcher-exec /run/bare-shell -hosts h1,h2 rank", 2, "",
                              "rank-setup.so' cannot be loaded"}});
}

} // namespace sacache::test
