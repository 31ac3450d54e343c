// What libibumad and the kernel promise a program, with and without sacache. These cases are linked twice: for the real
// kernel, and for the fake fabric, which they thereby hold to the kernel's behaviour.
#include "integration/switch/contract.hpp"

#include "support/fake/job.hpp"
#include "support/fake/subnet.hpp"

#include <doctest/doctest.h>
#include <sstream>

namespace sacache::test {
namespace {

const Fault slow_sa{.delay = 300ms};

Arguments probe(const std::string& scenario)
{
    return {build_path("tests/support/fake/umad-probe"), scenario};
}

std::string transcript_of(Process& process)
{
    const auto outcome = process.finish();
    CHECK(outcome.err == "");
    CHECK(outcome.status == 0);
    return outcome.out;
}

// Empty if there is none.
std::string first_difference(const std::string& expected, const std::string& actual)
{
    std::istringstream left(expected), right(actual);
    std::string call, wanted, seen;
    for (int number = 1; left || right; ++number) {
        wanted = seen = "(the end)";
        std::getline(left, wanted);
        std::getline(right, seen);
        if (!wanted.starts_with(" "))
            call = wanted;
        if (wanted != seen)
            return (std::ostringstream() << "line " << number << ", at " << call << "\nwithout sacache: " << wanted
                                         << "\nwith sacache:    " << seen)
                .str();
    }
    return "";
}

void check_on_new_rig(const std::string& scenario, Again again, const Fault& fault = {})
{
    check_scenario(*make_rig(), scenario, again, fault);
}

} // namespace

void check_scenario(Rig& rig, const std::string& scenario, Again again, const Fault& fault)
{
    rig.gate().set_fault(fault);
    Process bare(rig.plain(probe(scenario)));
    const auto expected = transcript_of(bare);
    const auto asked = rig.gate().take_traffic().paths();

    rig.start_agent();
    for (const std::string cache : {"cold", "warm"}) {
        CAPTURE(cache);
        Process cached(rig.cached(probe(scenario)));
        CHECK(first_difference(expected, transcript_of(cached)) == "");
        const auto paths = rig.gate().take_traffic().paths();
        if (cache == "warm" && again == Again::hits)
            CHECK(paths == 0);
        else if (cache == "cold" && asked > 0)
            CHECK(paths > 0);
    }
}

TEST_CASE("a response has the kernel's header, 256 bytes and the lower half of the TID")
{
    check_on_new_rig("header", Again::hits);
}

TEST_CASE("a send fails while another with its TID is in flight")
{
    check_on_new_rig("duplicate-tid", Again::may_ask, {.delay = 1s});
}

TEST_CASE("a send with timeout 0 gets no response, and one with -1 does")
{
    check_on_new_rig("send-timeouts", Again::may_ask);
}

TEST_CASE("a response after the timeout is dropped")
{
    check_on_new_rig("late-answer", Again::may_ask, slow_sa);
}

TEST_CASE("a second response is dropped")
{
    check_on_new_rig("double-answer", Again::hits, {.twice = true});
}

TEST_CASE("a send that times out comes back with status 110, its own header and 24 bytes")
{
    check_on_new_rig("silence", Again::may_ask, {.silent = true});
}

TEST_CASE("BUSY reaches the program")
{
    check_on_new_rig("busy", Again::may_ask, {.busy = true});
}

TEST_CASE("an unknown destination gives an error or an empty table")
{
    check_on_new_rig("no-records", Again::may_ask);
}

TEST_CASE("a table of one path has the kernel's RMPP header")
{
    check_on_new_rig("one-segment", Again::hits);
}

TEST_CASE("a table of 300 paths arrives whole")
{
    check_on_new_rig("many-segments", Again::may_ask);
}

TEST_CASE("an agent without the kernel's RMPP gets the raw first segment")
{
    check_on_new_rig("raw-segments", Again::may_ask);
}

TEST_CASE("a response stays queued when the buffer is too short")
{
    check_on_new_rig("short-buffer", Again::hits);
}

TEST_CASE("a table of 300 paths read into a short buffer gives ENOSPC and its length")
{
    check_on_new_rig("short-buffer-for-table", Again::may_ask);
}

TEST_CASE("an empty queue gives EAGAIN or ETIMEDOUT")
{
    check_on_new_rig("nothing-queued", Again::hits);
}

TEST_CASE("a port has 32 agents, and a send by any other fails")
{
    check_on_new_rig("agent-ids", Again::hits);
}

TEST_CASE("unregistering cancels what is in flight")
{
    check_on_new_rig("unregister-in-flight", Again::may_ask, slow_sa);
}

TEST_CASE("one program can register for Reports, and gets them")
{
    check_on_new_rig("reports", Again::may_ask);
}

TEST_CASE("the port is non-blocking, survives exec and works in a forked child")
{
    check_on_new_rig("shared-fd", Again::hits);
}

TEST_CASE("a duplicate of the port shares its queue")
{
    check_on_new_rig("duplicated-fd", Again::may_ask);
}

TEST_CASE("closing the port sends no leave")
{
    check_on_new_rig("close-keeps-membership", Again::hits);
}

TEST_CASE("umad_size grows with the first open port")
{
    check_on_new_rig("header-size", Again::hits);
}

TEST_CASE("epoll reports the port readable exactly while a MAD is queued")
{
    check_on_new_rig("readiness", Again::hits);
}

TEST_CASE("a thread that waits in umad_recv gets another thread's response")
{
    check_on_new_rig("waiting-thread", Again::hits);
}

TEST_CASE("a client that waits when the device is removed gets EIO, and the agent lives on")
{
    const auto rig = make_rig();
    auto& agent = rig->start_agent();
    std::vector<Process> clients;
    for (const auto* scenario : {"removal-in-recv", "removal-in-epoll"})
        for (const auto& command : {rig->plain(probe(scenario)), rig->cached(probe(scenario))})
            clients.emplace_back(command).read_until("waiting\n");
    rig->remove_device();
    for (size_t bare = 0; bare < clients.size(); bare += 2)
        CHECK(first_difference(transcript_of(clients[bare]), transcript_of(clients[bare + 1])) == "");
    CHECK(rig->sacache({"status"}).status == 0);
    CHECK(agent.running());
}

TEST_CASE("where another program owns the port's Reports, it keeps them and paths are still cached")
{
    const auto rig = make_rig();
    Process owner(rig->plain(probe("own-reports")));
    owner.read_until("waiting\n");
    check_scenario(*rig, "header", Again::hits);

    Client member(rig->cached());
    CHECK(member.ask(join_request(test_mgid(3), rig_host(0).gid())).ok());
    CHECK(owner.read_line() == gid_text(test_mgid(3)));
    CHECK(member.ask(leave_request(test_mgid(3), rig_host(0).gid())).ok());
    CHECK(owner.finish().status == 0);
}

TEST_CASE("the first client starts an agent, and the second needs no SA")
{
    const auto rig = make_rig();
    const JobOptions few{.peers = 8};
    const auto expected = Job(rig->plain(), few).run();
    CHECK(Job(rig->cached(), few).run() == expected);
    // A slow start may have sent the first client to the wire.
    CHECK(eventually([&] {
        rig->gate().take_traffic();
        CHECK(Job(rig->cached(), few).run() == expected);
        return rig->gate().traffic().paths() == 0;
    }));
}

TEST_CASE("warming 2048 hosts takes one query, and then every path is the SA's, by GID and by LID")
{
    const auto rig = make_rig();
    const auto by_gid = Job(rig->plain(), {.by = "gid"}).run();
    const JobOptions some_by_lid{.peers = 400, .by = "lid"};
    const auto by_lid = Job(rig->plain(), some_by_lid).run();
    rig->start_agent();
    rig->gate().take_traffic();

    const auto warm = rig->sacache({"warm"});
    REQUIRE_MESSAGE(warm.status == 0, warm.err);
    CHECK(Job(rig->cached(), {.by = "gid"}).run() == by_gid);
    CHECK(Job(rig->cached(), some_by_lid).run() == by_lid);
    Job(rig->cached(), {.by = "lid"}).run();
    CHECK(rig->gate().traffic().path_tables == 1);
    CHECK(rig->gate().traffic().path_gets == 0);
}

} // namespace sacache::test
