// The command where ibsim cannot go: tables of many segments, several ports, and other users.
#include "support/fake/fake_fabric.hpp"
#include "support/fake/job.hpp"
#include "support/fake/opensm_fabric.hpp"
#include "support/skip.hpp"

#include <doctest/doctest.h>
#include <sys/stat.h>

namespace sacache::test {
namespace {

void check_says(const Outcome& outcome, int status, const std::string& part)
{
    INFO(outcome.out.substr(0, 2000), outcome.err);
    CHECK(outcome.status == status);
    CHECK(contains(outcome.out + outcome.err, part));
}

} // namespace

TEST_CASE("verify finds the one changed path in a replica and in a table of many segments, on the right port")
{
    FakeFabric rig({.hosts = 60, .ports = 2});
    rig.configure("audit_interval = '1h'\nwarm_after = 5\n");
    rig.start_agent();
    // Which of the two libibumad takes by default depends on the order of a directory.
    const int usual = contains(rig.sacache({"explain", "9"}).out, "on fake1/1");
    const std::string table_port = "fake" + std::to_string(usual);
    const std::string replica_port = "fake" + std::to_string(1 - usual);
    Job(rig.cached(), {.peers = 20, .device = replica_port}).run();
    REQUIRE(eventually([&] {
        return contains(rig.sacache({"paths", "-n", "--port", replica_port}).out, "(replica)");
    }));
    auto to_all = sa_request(UMAD_SA_METHOD_GET_TABLE, UMAD_SA_ATTR_PATH_REC, path_mask::sgid);
    std::memcpy(&to_all.path().sgid, rig_host(usual).gid().data(), sizeof(RawGid));
    REQUIRE(Client(rig.cached()).ask(to_all).has_record());
    check_says(rig.sacache({"verify"}), 0, "no difference");

    rig.with_sa([](ModelSa& sa) { sa.set_sl(47, 9); });
    const auto replica = rig.sacache({"verify", "--port", replica_port});
    check_says(replica, 1, replica_port + "/1  " + gid_text(rig_host(47).gid()) + "  sl ");
    check_says(replica, 1, ": 1 differs");
    check_says(rig.sacache({"verify", "--port", table_port}), 1, "record 48: sl");
    check_says(rig.sacache({"flush", "--port", table_port}), 0, "Dropped 1 entry");
    check_says(rig.sacache({"verify"}), 1, ": 1 differs");
}

TEST_CASE("flush drops only the destinations that it is given, by name, GID or LID")
{
    OpenSmFabric rig;
    rig.configure("audit_interval = '1h'\nwarm_after = 'never'\n");
    rig.start_agent();
    Client client(rig.cached());
    const auto misses = [&] {
        std::vector<int> hosts;
        for (int host = 1; host <= 6; ++host) {
            rig.gate().take_traffic();
            REQUIRE(client.ask(path_by_gid(rig_host(0).gid(), rig_host(host).gid())).has_record());
            if (rig.gate().traffic().paths() > 0)
                hosts.push_back(host);
        }
        return hosts;
    };
    REQUIRE(eventually([&] { return misses().empty(); }));

    rig.gate().take_traffic();
    check_says(rig.sacache({"flush", gid_text(rig_host(1).gid()), std::to_string(rig.fabric().lid(4))}), 0,
               "Dropped 2 entries");
    CHECK(rig.gate().traffic().requests() == 0);
    CHECK(misses() == std::vector{1, 4});
    check_says(rig.sacache({"flush", "H[2-3]"}), 0, "Dropped 2 entries");
    CHECK(misses() == std::vector{2, 3});
    check_says(rig.sacache({"flush", "h5,nobody"}), 1, "no node is named \"nobody\"");
    CHECK(misses() == std::vector{5});
    check_says(rig.sacache({"flush", ""}), 2, "the destination is empty");
    check_says(rig.sacache({"flush", "h[1-"}), 2, "h[1-");
    CHECK(misses().empty());
}

TEST_CASE("a wrong port is answered with the real ones")
{
    FakeFabric rig({.hosts = 8, .ports = 2});
    rig.start_agent();
    for (const char* name : {"warm", "flush", "paths", "groups", "verify"})
        check_says(rig.sacache({name, "-P", "mlx5_0"}), 1, "fake0/1, fake1/1");
}

TEST_CASE("a rule for a group applies to its members, in the client and in the agent")
{
    FakeFabric rig({.hosts = 8});
    if (geteuid() != 0)
        return skip("only root can change its groups");
    rig.configure("audit_interval = '1h'\n[[rule]]\ngroup = 4321\nmode = 'refresh'\n");
    rig.start_agent();
    const auto queries_with = [&](const Arguments& groups) {
        Client client(rig.cached(groups));
        rig.gate().take_traffic();
        for (int round = 0; round < 3; ++round)
            REQUIRE(client.ask(path_by_gid(rig_host(0).gid(), rig_host(5).gid())).has_record());
        return rig.gate().traffic().paths();
    };
    CHECK(queries_with({"setpriv", "--groups=4322"}) == 1);
    CHECK(queries_with({"setpriv", "--groups=7,4321"}) == 3);
    CHECK(queries_with({"setpriv", "--clear-groups", "--regid=4321"}) == 3);
}

TEST_CASE("with the systemd service's one capability, the agent serves the umad device's group and nobody else")
{
    FakeFabric rig({.hosts = 16});
    const auto in_group = [&](const char* group, Arguments arguments) {
        arguments.insert(arguments.begin(), {"setpriv", "--reuid=65534", "--clear-groups", "--regid", group});
        return arguments;
    };
    const auto sacache_in = [&](const char* group, const char* name) {
        return run(rig.plain(in_group(group, {sacache_program(), name})));
    };
    chmod(rig.directory().c_str(), 0755);
    if (sacache_in("4321", "--version").status != 0)
        return skip("it needs root, and a build tree that other users can read");
    REQUIRE(chown(rig.device_path(0).c_str(), 0, 4321) == 0);
    chmod(rig.device_path(0).c_str(), 0660);
    Process agent(rig.plain({"setpriv", "--no-new-privs", "--bounding-set=-all,+chown", sacache_program(), "agent"}));
    REQUIRE(eventually([&] { return rig.sacache({"status"}).status == 0; }));

    Client member(rig.cached(in_group("4321", {})));
    for (int round = 0; round < 3; ++round)
        REQUIRE(member.ask(path_by_gid(rig_host(0).gid(), rig_host(5).gid())).has_record());
    CHECK(rig.gate().traffic().paths() == 1);
    check_says(sacache_in("4321", "paths"), 0, gid_text(rig_host(5).gid()));
    check_says(sacache_in("4321", "verify"), 0, "Compared 1 of 1");
    for (const char* name : {"flush", "reload", "stop"})
        check_says(sacache_in("4321", name), 1, "only root and the agent's owner");
    check_says(sacache_in("4322", "paths"), 1, "Permission denied");
    check_says(sacache_in("4322", "status"), 1, "umad device");
}

} // namespace sacache::test
