#include "integration/cm/rank.hpp"
#include "support/ibsim/fabric_fixture.hpp"

#include <filesystem>
#include <nlohmann/json.hpp>
#include <sys/syscall.h>

namespace sacache::test {
namespace {

// Ranks on host 0, and on host 1 a peer without sacache. ibsim gives requests only to a process that poses as an SM.
struct Job {
    explicit Job(unsigned count, const std::string& config = "")
        : host(fabric.host(0)), peer(fabric.host(1).plain().with("SACACHE_MODE", "off").with("SIM_SET_ISSM", "1"))
    {
        host.configure(config);
        host.start_agent();
        for (unsigned rank = 0; rank < count; ++rank)
            REQUIRE(ranks.emplace_back(host.cached()).listen(rank) > 0);
    }

    nlohmann::json listeners() const
    {
        return nlohmann::json::parse(succeeds(host.sacache({"listeners", "--json"})))["listeners"];
    }

    void check_rejected(unsigned rank)
    {
        peer.send(lid, cm_request(++last_id, rank));
        const auto reject = peer.expect(UMAD_CM_ATTR_REJ);
        CHECK(reject.reject_reason() == 8);
        CHECK(reject.remote_id() == last_id);
        CHECK(reject.tid() == 0x77);
    }

    Fabric fabric;
    Host& host;
    CmRank peer;
    std::vector<CmRank> ranks;
    int lid = fabric.lid(0);
    int peer_lid = fabric.lid(1);
    uint32_t last_id = 1'000;
};

} // namespace

TEST_CASE("four ranks share a Service ID, and each gets the REQ, RTU and DREQ of its own connection alone")
{
    Job job(4);
    check_whole_connections(job.peer, job.ranks, job.peer_lid, job.lid);

    const auto listeners = job.listeners();
    REQUIRE(listeners.size() == 4);
    CHECK(listeners[2]["pid"] == job.ranks[2].process().pid());
    CHECK(listeners[2]["requests"] == 1);
    CHECK(listeners[2]["connections"] == 0);
    check_mentions(succeeds(job.host.sacache({"listeners"})), "0x123456789abcdef0  00ab0002");
    for (CmRank& rank : job.ranks) {
        const auto outcome = rank.process().finish();
        CHECK(outcome.status == 0);
        CHECK(outcome.out + outcome.err == "");
    }
    CHECK(eventually([&] { return job.listeners().empty(); }));
}

TEST_CASE("a registration or a listen that waits for a stopped agent holds up no other call on the port")
{
    Job job(1);
    CmRank& rank = job.ranks[0];
    const pid_t agent = job.host.agent_pid();
    const auto is_waiting_in_own_thread = [&] {
        const std::filesystem::directory_iterator tasks("/proc/" + std::to_string(rank.pid()) + "/task");
        return std::any_of(begin(tasks), end(tasks), [](const auto& task) {
            return read_file(task.path() / "comm") == "cm-rank\n" &&
                   read_file(task.path() / "syscall").starts_with(std::to_string(SYS_ppoll) + " ");
        });
    };
    // It succeeds only if the other call returned, and the agent went on, before its wait had timed out.
    const auto result_beside = [&](const std::string& waiting, const auto& other_call) {
        kill(agent, SIGSTOP);
        REQUIRE(eventually([&] { return contains(read_file("/proc/" + std::to_string(agent) + "/stat"), ") T "); }));
        rank.tell("begin " + waiting);
        REQUIRE(eventually(is_waiting_in_own_thread));
        other_call();
        kill(agent, SIGCONT);
        return rank.call("finish");
    };

    CHECK(result_beside(CmRank::listen_line(1), [&] { rank.send(job.peer_lid, cm_request(1, 0)); }) > 0);
    REQUIRE(rank.call("unregister") == 0);
    CHECK(result_beside("register", [&] { rank.receive(0ms); }) == rank.registration);
}

TEST_CASE("a rank connects to others on its own host")
{
    Job job(2);
    CmRank neighbour(job.host.cached());
    check_whole_connections(neighbour, job.ranks, job.lid, job.lid);
}

TEST_CASE("a SIDR_REQ reaches its rank, and one that matches nobody is answered as unsupported")
{
    Job job(2);
    job.peer.send(job.lid, cm_request(5, 1, UMAD_CM_ATTR_SIDR_REQ));
    CHECK(job.ranks[1].expect(UMAD_CM_ATTR_SIDR_REQ).local_id() == 5);
    job.ranks[1].send(job.peer_lid, cm_message(UMAD_CM_ATTR_SIDR_REP, 5).put(32, 3, 0x4242));
    CHECK(job.peer.expect(UMAD_CM_ATTR_SIDR_REP).get(32, 3) == 0x4242);

    job.peer.send(job.lid, cm_request(6, 9, UMAD_CM_ATTR_SIDR_REQ));
    const auto refusal = job.peer.expect(UMAD_CM_ATTR_SIDR_REP);
    CHECK(refusal.local_id() == 6);
    CHECK(refusal.get(28, 1) == 1);
    CHECK(refusal.get(36, 8) == job_service);
    CHECK(job.ranks[0].has_nothing());
}

TEST_CASE("a listen that overlaps, exceeds the limit or has no registration is refused, and says why")
{
    Job job(2, "max_listens = 3\n");
    CmRank& rank = job.ranks[0];
    CHECK(rank.listen(1) == -EADDRINUSE);
    check_mentions(rank.tell("listen 0x1200000000000000 0xff00000000000000"), "another listen could match");
    const int handle = rank.listen(2);
    CHECK(handle > 0);
    CHECK(rank.listen(3) == -EDQUOT);
    CHECK(rank.call("unlisten " + std::to_string(handle)) == 0);
    CHECK(rank.call("unlisten " + std::to_string(handle)) == -ENOENT);
    job.check_rejected(2);

    CHECK(rank.call("register") == -EPERM);
    CHECK(rank.call("unregister") == 0);
    CHECK(rank.listen(0) == -ENOTCONN);
    job.check_rejected(0);
    CHECK(rank.call("register") >= 0);
    CHECK(rank.listen(0) > 0);
    CHECK(job.peer.listen(0) == -ENODEV);
}

TEST_CASE("a listen is free for the next process as soon as umad_unregister has returned")
{
    Job job(2);
    for (int round = 0; round < 200; ++round) {
        CmRank& leaving = job.ranks[round % 2];
        REQUIRE(leaving.call("unregister") == 0);
        REQUIRE(job.ranks[1 - round % 2].listen(0) > 0);
        REQUIRE(leaving.call("register") >= 0);
    }
}

TEST_CASE("a retransmitted REQ goes where the first did, even after the listen has changed hands")
{
    Job job(2);
    job.peer.send(job.lid, cm_request(7, 0));
    job.ranks[0].expect(UMAD_CM_ATTR_REQ);
    REQUIRE(job.ranks[0].call("unlisten 1") == 0);
    REQUIRE(job.ranks[1].listen(0) > 0);
    job.peer.send(job.lid, cm_request(7, 0));
    job.peer.send(job.lid, cm_request(8, 0));
    CHECK(job.ranks[0].expect(UMAD_CM_ATTR_REQ).local_id() == 7);
    CHECK(job.ranks[1].expect(UMAD_CM_ATTR_REQ).local_id() == 8);
}

TEST_CASE("a killed rank loses its listens and routes, though a child of it lives on")
{
    Job job(2);
    job.peer.send(job.lid, cm_request(7, 0));
    job.ranks[0].expect(UMAD_CM_ATTR_REQ);
    job.ranks[0].send(job.peer_lid, cm_message(UMAD_CM_ATTR_REP, 1, 7));
    const uint32_t wire_id = job.peer.expect(UMAD_CM_ATTR_REP).local_id();
    CHECK(job.listeners()[0]["connections"] == 1);

    const pid_t child = job.ranks[0].fork_sleeper();
    job.ranks[0].process().kill();
    REQUIRE(eventually([&] { return job.listeners().size() == 1; }));
    CHECK(alive(child));
    job.check_rejected(0);
    job.peer.send(job.lid, cm_message(UMAD_CM_ATTR_DREQ, 7, wire_id));
    CHECK(job.peer.expect(UMAD_CM_ATTR_DREP).remote_id() == 7);
    CHECK(job.ranks[1].has_nothing());
    CHECK(job.ranks[1].listen(0) > 0);
}

TEST_CASE("a send with a timeout is repeated under one ID and then comes back, as from the kernel")
{
    Job job(1);
    job.ranks[0].send(job.peer_lid, cm_request(1, 0), 50, 2);
    const uint32_t wire_id = job.peer.expect(UMAD_CM_ATTR_REQ).local_id();
    for (int retry = 0; retry < 2; ++retry)
        CHECK(job.peer.expect(UMAD_CM_ATTR_REQ).local_id() == wire_id);
    CHECK(job.ranks[0].expect(UMAD_CM_ATTR_REQ, ETIMEDOUT).bytes.size() == 24);
    CHECK(job.peer.has_nothing());

    job.peer.send(job.lid, cm_message(UMAD_CM_ATTR_REP, 9, wire_id));
    CHECK(job.ranks[0].expect(UMAD_CM_ATTR_REP).remote_id() == 1);
}

TEST_CASE("when the agent is killed, the ranks start another and listen again")
{
    Job job(2);
    const pid_t old = job.host.agent_pid();
    job.host.kill_agent();
    CHECK(eventually([&] { return job.host.sacache({"status"}).status == 0 && job.listeners().size() == 2; }));
    CHECK(job.host.agent_pid() != old);
}

} // namespace sacache::test
