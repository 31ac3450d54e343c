// Stock programs that connect through RDMA CM. The suite "slow" runs only with `--no-skip --test-suite=slow`.
#include "integration/rdma_cm/rdma_cm_fixture.hpp"
#include "support/skip.hpp"

#include <filesystem>
#include <iostream>

namespace sacache::test {
namespace {

// A program that busy-polls shares the guest's one processor with its peer.
constexpr Duration program_limit = 2min;

// Runs the job without sacache, and then with it after an earlier job's routes. It is given the command to extend.
template <class Way, class Job>
void check_fewer_queries(RdmaCmFixture<Way>& rig, const Job& job)
{
    const auto cost_of = [&](const Command& command) {
        const unsigned before = rig.sent_by(0).path_queries + rig.sent_by(1).path_queries;
        job(command);
        return rig.sent_by(0).path_queries + rig.sent_by(1).path_queries - before;
    };
    RouteClient from_peer(rig.on(1, Way::command(rig)));
    const unsigned without = cost_of(rig.plain());
    rig.start();
    rig.make_cached();
    REQUIRE(from_peer.resolve(rig.ip(0), ephemeral_port).error == 0);
    const unsigned with = cost_of(Way::command(rig));
    std::cout << "# path queries: " << without << " without sacache, " << with << " with it\n";
    CHECK(with < without);
}

Command with_arguments(Command command, const Arguments& arguments)
{
    command.arguments.insert(command.arguments.end(), arguments.begin(), arguments.end());
    return command;
}

void check_ends_well(const Outcome& outcome, const std::string& closing_words)
{
    INFO(outcome.out, outcome.err);
    REQUIRE(outcome.status == 0);
    CHECK(contains(outcome.out, closing_words));
}

// The server runs on host 1, and never with sacache. The client starts when `probe` prints something there.
template <class Way>
void check_client(const Arguments& server, const Arguments& client, const std::string& closing_words,
                  const std::string& probe = "rdma resource show cm_id | grep LISTEN")
{
    skip_without({client[0]});
    RdmaCmFixture<Way> rig;
    check_fewer_queries(rig, [&](const Command& command) {
        Process peer(rig.on(1, rig.plain(server)));
        REQUIRE(eventually([&] { return !peer.running() || !run(rig.on(1, {{"sh", "-c", probe}})).out.empty(); }));
        INFO(peer.errors());
        check_ends_well(run(rig.unprivileged(with_arguments(command, client)), program_limit), closing_words);
    });
}

const std::string peer_ip = GuestFabric::ip(1);
const std::string peer_port = std::to_string(ephemeral_port + 1);

} // namespace

TEST_CASE_TEMPLATE("rping runs to its end with fewer queries", Way, EACH_WAY)
{
    check_client<Way>({"rping", "-s", "-a", peer_ip, "-p", peer_port},
                      {"rping", "-c", "-a", peer_ip, "-p", peer_port, "-C", "3", "-V", "-v"}, "rdma-ping-2:");
}

TEST_CASE_TEMPLATE("ucmatose runs to its end with fewer queries", Way, EACH_WAY)
{
    check_client<Way>({"ucmatose", "-b", peer_ip, "-p", peer_port, "-c", "8"},
                      {"ucmatose", "-s", peer_ip, "-p", peer_port, "-c", "8"}, "test complete");
}

TEST_SUITE("slow" * doctest::skip())
{
    TEST_CASE_TEMPLATE("fi_pingpong runs to its end with fewer queries", Way, EACH_WAY)
    {
        const Arguments common = {"-p", "verbs", "-e", "msg", "-I", "3", "-S", "64", "-c"};
        check_client<Way>(with_arguments({{"fi_pingpong", "-d", "vib1"}}, common).arguments,
                          with_arguments({{"fi_pingpong", "-d", "vib0", peer_ip}}, common).arguments, "usec/xfer",
                          "ss -Hlt");
    }

    TEST_CASE_TEMPLATE("UCX's io_demo runs to its end with fewer queries", Way, EACH_WAY)
    {
        setenv("UCX_SOCKADDR_TLS_PRIORITY", "rdmacm", 1);
        setenv("UCX_TLS", "rc_verbs", 1);
        check_client<Way>({"io_demo", "-p", peer_port}, {"io_demo", "-i", "3", "-c", "1", peer_ip + ":" + peer_port},
                          "Client exit with status 'OK'");
    }

    TEST_CASE_TEMPLATE("an Open MPI job that connects through RDMA CM runs to its end with fewer queries", Way,
                       EACH_WAY)
    {
        skip_without({"mpirun.openmpi", "NPopenmpi"});
        RdmaCmFixture<Way> rig;
        const std::string remote_shell = rig.directory() + "/on-host-1";
        write_file(remote_shell, "#!/bin/sh\nshift\nexec fabric on 1 unshare --uts sh -c \"hostname node1; $*\"\n");
        std::filesystem::permissions(remote_shell, std::filesystem::perms::owner_all);
        const std::string mpirun =
            "mpirun.openmpi --allow-run-as-root -n 2 --host node0," + peer_ip + " --bind-to none --mca plm_rsh_agent " +
            remote_shell +
            " --mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include verbs --mca btl self --mca osc ^ucx"
            " --mca mpi_yield_when_idle 1 -x FI_PROVIDER=verbs,ofi_rxm -x FI_OFI_RXM_BUFFER_SIZE=1024"
            " sh -c 'FI_VERBS_DEVICE_NAME=vib$OMPI_COMM_WORLD_RANK NPopenmpi -n 2 -l 1 -u 8 -p 0' 2>&1";
        check_fewer_queries(rig, [&](const Command& command) {
            check_ends_well(run(with_arguments(command, {"sh", "-c", mpirun}), program_limit), "8 bytes");
        });
    }
}

} // namespace sacache::test
