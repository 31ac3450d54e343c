// Files that name hosts, as sacache and the tool that owns each format read them.
#include "agent/warm/host_files.hpp"
#include "integration/launch/cluster.hpp"
#include "integration/warm/warm_fixture.hpp"
#include "support/ibsim/fabric.hpp"
#include "support/skip.hpp"

#include <set>

namespace sacache::test {
namespace {

// `launch` starts a task on each host of the file "hosts", which prints the host's name.
void check_same_hosts(const Cluster& cluster, const std::string& launch, const Arguments& files)
{
    for (const std::string& file : files) {
        write_file(cluster.home() + "/hosts", file);
        const Outcome outcome = cluster.shell(launch);
        INFO(file, outcome.err);
        const auto theirs = split(outcome.out, "\n");
        Hostlist list;
        for (const std::string& host : parse_hostfile(file, "hosts", [](auto& problem) { FAIL(problem); }))
            list.add(host);
        std::set<std::string> ours;
        for (std::size_t i = 0; i < list.size(); ++i)
            ours.insert(list[i]);
        CHECK(outcome.status == 0);
        CHECK((ours == std::set(theirs.begin(), theirs.end())));
    }
}

} // namespace

TEST_CASE("a hostfile names the hosts on which Open MPI starts ranks")
{
    skip_without({"mpirun.openmpi"});
    check_same_hosts(Cluster(), "mpirun.openmpi --hostfile hosts --map-by ppr:1:node hostname",
                     {"h1 slots=2 max_slots=4\n\n# h9\nh2\nh2\nh3 slots = 1 # h8\n",
                      "// h9\nh1 cpu=2\n/* h8\nh7 */\nme@h2 count=1\n\th3 max-slots=2 username=me\n",
                      "rank 0=h1 slot=0\nrank 1=h2 slot=0-1\n"});
}

TEST_CASE("a hostfile names the hosts on which Hydra starts ranks")
{
    skip_without({"mpiexec.hydra"});
    check_same_hosts(Cluster(), "mpiexec.hydra -f hosts hostname",
                     {"h1:2\nh2\n\n  h3:1 # h8\n#h9\nh1\n", "h1:2 binding=user:0,1\nh2:1 user=me\nh3"});
}

TEST_CASE("a hostfile names the hosts on which Slurm starts tasks, and a hostlist those that scontrol lists")
{
    Cluster cluster;
    cluster.start_slurm();
    check_same_hosts(cluster, "SLURM_HOSTFILE=$HOME/hosts srun -m arbitrary printenv SLURMD_NODENAME",
                     {"h1*2\nh2\n", "# h1\nh2*3\n", "h2,h1*2,h2\n\n"});
    check_same_hosts(cluster, "scontrol show hostnames \"$(cat hosts)\"",
                     {"n[08-11,007],login", "rack[0-1]_blade[9-10]", "a,b[1,3-4],c1"});
}

TEST_CASE("a node-name-map gives the names that ibnetdiscover shows")
{
    Fabric fabric;
    Host& host = fabric.host();
    const std::string nodes = run(host.plain({"ibnetdiscover", "--Hca_list"})).out;
    std::vector<Guid> guids;
    for (const std::string& line : split(nodes, "\n"))
        guids.push_back(Guid{parse_number(split(line, " \t").at(2)).value_or(0)});
    REQUIRE(guids.size() >= 10);

    const Arguments forms{"{0:#018x} \"plain HCA-1\"",
                          "{0:#x}\tunquoted name # comment",
                          "{0:#x} \"\"",
                          "{0:#x}  # spare",
                          "{0:#x} \"open quote",
                          "  {0} \"decimal\"\r",
                          "0{0:o} \"octal\" more",
                          "{0:#X} \"cut #1\"",
                          "{0:#x} first\n{0:#x} second"};
    std::string file = "# nodes\n\n";
    for (std::size_t i = 0; i < forms.size(); ++i) {
        const std::uint64_t guid = raw(guids[i]);
        file += fmt::vformat(forms[i], fmt::make_format_args(guid)) + "\n";
    }
    write_file(host.directory() + "/map", file);
    const NodeNameMap ours = parse_node_name_map(file, "map", [](auto&) {});
    CHECK(ours.size() == 8);

    const auto name_in = [](const std::string& line) { return std::string(trimmed(split(line, "\"").at(1))); };
    const auto own = split(nodes, "\n");
    const auto renamed = split(run(host.plain({"ibnetdiscover", "--Hca_list", "--node-name-map", "map"})).out, "\n");
    REQUIRE(renamed.size() == guids.size());
    for (std::size_t i = 0; i < guids.size(); ++i)
        CHECK(name_in(renamed[i]) == (ours.contains(guids[i]) ? ours.at(guids[i]) : name_in(own[i])));
}

TEST_CASE("warm uses the rest of a hostfile that has an odd line, names that line, and fails")
{
    WarmFixture rig({.hosts = 16});
    write_file(rig.directory() + "/hosts", "h2 16 h3 8\nslots=4\nh5\n");
    const std::string said = rig.ends_with(1, {"warm", "--json", "-f", rig.directory() + "/hosts"});
    CHECK(contains(said, "hosts:2: expected a host name"));
    CHECK(contains(said, "\"complete\": false"));
    CHECK((rig.is_hit(2) && rig.is_hit(3) && rig.is_hit(5)));
}

TEST_CASE("warm takes the names of IPoIB interfaces, and the addresses and aliases in /etc/hosts")
{
    const Cluster cluster;
    write_file("/etc/hosts", "127.0.0.1 localhost\n192.0.2.3 h3-ib0 # h4\nfd00::5 Fast5 h5\n192.0.2.6 six h6\n");
    WarmFixture rig({.hosts = 16});
    CHECK(contains(rig.ends_with(0, {"warm", "h[1-2]-ib0", "192.0.2.3", "fast5", "127.0.0.1"}), "Warmed 5 paths"));
    CHECK((rig.is_hit(1) && rig.is_hit(2) && rig.is_hit(3) && rig.is_hit(5) && !rig.is_hit(4)));
    CHECK(contains(rig.ends_with(0, {"flush", "h1-ib0", "fd00::5"}), "Dropped 2"));
    CHECK(contains(rig.ends_with(1, {"warm", "192.0.2.9"}), "no IPoIB neighbour"));

    CHECK(contains(rig.ends_with(1, {"warm", "h7_fast"}), "no node is named"));
    rig.set("name_suffixes = ['_fast']");
    rig.ends_with(0, {"reload"});
    rig.ends_with(0, {"warm", "h7_fast"});
    CHECK(rig.is_hit(7));
}

} // namespace sacache::test
