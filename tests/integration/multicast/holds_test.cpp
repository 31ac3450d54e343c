// Holds where ibsim cannot go: real timeouts, forked children that ask, other users, and an agent that stands still.
#include "hold_fixture.hpp"
#include "support/skip.hpp"

#include <doctest/doctest.h>
#include <filesystem>
#include <sys/stat.h>

namespace sacache::test {

TEST_CASE_FIXTURE(HoldFixture, "a join and a leave with no timeout take effect, and get no response")
{
    auto other = holder(2);
    Client client(rig.cached());
    for (auto [request, expected] : {std::pair(join(), 1), std::pair(leave(), 0)}) {
        request.timeout_ms = 0;
        REQUIRE(client.send(request) == 0);
        CHECK(comes_to(expected));
    }
    CHECK(client.receive(100ms).result == -ETIMEDOUT);
}

TEST_CASE_FIXTURE(HoldFixture,
                  "a join takes effect though the port is closed at once, and a leave though the program exits")
{
    rig.configure("on_exit = \"keep\"\n");
    Process& agent = rig.start_agent();
    Client client(rig.cached());
    REQUIRE(client.send(join()) == 0);
    client.close_port();
    CHECK(comes_to(1));
    CHECK(stays(1));

    client.open_port();
    agent.signal(SIGSTOP);
    REQUIRE(client.send(leave()) == 0);
    CHECK(client.exit().status == 0);
    agent.signal(SIGCONT);
    CHECK(comes_to(0));
}

TEST_CASE_FIXTURE(HoldFixture, "joins and leaves that are sent without waiting are answered as the SA would, in order")
{
    const std::array requests{join(),      leave(),    leave(),     join(), join(1, 8),
                              leave(1, 8), join(1, 2), leave(1, 2), leave()};
    const auto responses_of = [&](Client client) {
        std::vector<std::string> contents(requests.size());
        for (const Request& request : requests)
            REQUIRE(client.send(request) == 0);
        for (std::string& content : contents)
            content = client.receive().content();
        return contents;
    };
    const auto expected = responses_of(Client(rig.plain()));
    CHECK(responses_of(Client(rig.cached())) == expected);
    CHECK(state() == 0);
}

TEST_CASE_FIXTURE(HoldFixture, "a forked child's joins and leaves are its own")
{
    auto parent = holder();
    CHECK(parent.ask_in_child(leave()).ok());
    CHECK(parent.ask_in_child(join(2)).ok());
    CHECK(comes_to(0, 2));
    CHECK(state() == 1);
    CHECK(parent.ask(leave()).ok());
    CHECK(state() == 0);
}

TEST_CASE_FIXTURE(HoldFixture, "a program that has turned into a daemon leaves the group that its parent joined")
{
    auto program = holder();
    program.tell("daemonize");
    REQUIRE(eventually([&] { return !alive(program.pid()); }));
    CHECK(stays(1));
    CHECK(program.ask(leave()).ok());
    CHECK(state() == 0);
}

TEST_CASE_FIXTURE(HoldFixture, "a hold ends when its process becomes another program")
{
    auto program = holder();
    program.process().write_line("exec /bin/cat");
    CHECK(comes_to(0));
    CHECK(program.process().running());
}

TEST_CASE_FIXTURE(HoldFixture, "an agent that resumes does not act on a leave that its sender has since taken back")
{
    Process& agent = rig.start_agent();
    auto fickle = holder();
    auto leaver = holder(2);
    agent.signal(SIGSTOP);
    CHECK(fickle.ask(hasty(leave())).ok());
    CHECK(fickle.ask(hasty(join())).ok());
    CHECK(leaver.ask(hasty(join(3))).ok());
    CHECK(leaver.ask(hasty(leave(3))).ok());
    CHECK(leaver.ask(hasty(leave(2))).ok());
    agent.signal(SIGCONT);

    CHECK(comes_to(0, 2));
    CHECK(comes_to(0, 3));
    CHECK(stays(1));
    CHECK(rig.gate().traffic().leaves == 2);
    fickle.kill();
    CHECK(comes_to(0));
}

TEST_CASE_FIXTURE(HoldFixture, "a join with no MGID that a stalled agent has been sent makes no second group")
{
    Process& agent = rig.start_agent();
    auto client = holder();
    agent.signal(SIGSTOP);
    CHECK(client.ask(hasty(join_request({}, rig_host(0).gid()))).header().status == ETIMEDOUT);
    agent.signal(SIGCONT);
    CHECK(client.ask(join(2)).ok());
    CHECK_FALSE(contains(groups(), "a01b"));
    CHECK(throughout(500ms, [&] { return !contains(groups(), "a01b"); }));
}

TEST_CASE_FIXTURE(HoldFixture, "where no agent can run, the last leave reaches the SA and the others do not")
{
    forbid_agents();
    Client creator(rig.cached());
    CHECK(creator.ask(join_request({}, rig_host(0).gid())).ok());
    auto first = holder();
    auto killed = holder();
    auto last = holder();
    const auto early = first.ask(leave());
    killed.kill();
    CHECK(Client(rig.cached()).ask(leave()).ok());
    CHECK(state() == 1);
    CHECK(last.ask(leave()).content() == early.content());
    CHECK(state() == 0);
    CHECK(rig.gate().traffic().leaves == 1);
}

TEST_CASE_FIXTURE(HoldFixture, "a process that joined and died while no agent could run is left for by the next")
{
    forbid_agents();
    holder().kill();
    REQUIRE(eventually([&] { return rig.agent_pid() == 0; }));
    rig.configure("");
    rig.start_agent();
    CHECK(comes_to(0));
}

TEST_CASE_FIXTURE(HoldFixture, "a join that carries an SM_Key is counted too")
{
    rig.start_agent();
    Client keyed(rig.cached());
    REQUIRE(keyed.ask(with_sa_key(join())).ok());
    auto other = holder();
    CHECK(other.ask(leave()).ok());
    CHECK(stays(1));
    CHECK(keyed.ask(with_sa_key(leave())).ok());
    CHECK(comes_to(0));
}

TEST_CASE_FIXTURE(HoldFixture, "holds outlast the removal of the run directory, and then of the agent")
{
    Process& agent = rig.start_agent();
    auto sleeper = holder();
    auto active = holder(2);
    std::filesystem::remove_all(rig.run_directory());
    REQUIRE(eventually([&] { return rig.sacache({"status"}).status == 0; }));
    CHECK(active.ask(leave(2)).ok());
    CHECK(comes_to(0, 2));

    agent.kill();
    rig.start_agent();
    CHECK(holder().ask(leave()).ok());
    CHECK(stays(1));
    CHECK(sleeper.ask(leave()).ok());
    CHECK(state() == 0);
}

TEST_CASE_FIXTURE(HoldFixture, "the policy's mode off leaves joins uncounted, and refresh counts each at the SA")
{
    rig.configure("[[rule]]\nmode = \"off\"\n");
    holder().kill();
    CHECK(stays(1));
    CHECK_FALSE(contains(groups(), gid_text(test_mgid(1))));

    rig.configure("[[rule]]\nmode = \"refresh\"\n");
    REQUIRE(rig.sacache({"reload"}).status == 0);
    rig.gate().take_traffic();
    auto first = holder(2);
    CHECK(holder(2).ask(leave(2)).ok());
    CHECK(rig.gate().traffic().joins == 2);
    CHECK(state(2) == 1);
}

TEST_CASE_FIXTURE(HoldFixture, "another user's process is counted, and cannot remove a hold file")
{
    const auto as_nobody = [](Arguments arguments) {
        arguments.insert(arguments.begin(), {"setpriv", "--reuid=65534", "--clear-groups", "--regid=4321"});
        return arguments;
    };
    chmod(rig.directory().c_str(), 0755);
    if (run(rig.plain(as_nobody({sacache_program(), "--version"}))).status != 0)
        return skip("it needs root, and a build tree that other users can read");
    REQUIRE(chown(rig.device_path(0).c_str(), 0, 4321) == 0);
    chmod(rig.device_path(0).c_str(), 0660);
    rig.start_agent();
    auto own = holder();
    CHECK(run(rig.plain(as_nobody({"find", rig.run_directory(), "-path", "*/holds-*/*", "-delete"}))).status != 0);

    Client guest(rig.cached(as_nobody({})));
    CHECK(guest.ask(join()).ok());
    CHECK(rig.gate().traffic().joins == 1);
    CHECK(contains(groups({"--user", "65534"}), std::to_string(guest.pid())));
    own.kill();
    CHECK(stays(1));
    guest.kill();
    CHECK(comes_to(0));
}

TEST_CASE_FIXTURE(HoldFixture, "sacache groups filters and decodes, with the agent and from its journal")
{
    Process& agent = rig.start_agent();
    auto first = holder(1);
    auto second = holder(2);
    const std::string one = gid_text(test_mgid(1)), two = gid_text(test_mgid(2));
    const auto lists_only_first = [&](const Arguments& filter) {
        const std::string text = groups(filter);
        return contains(text, one) && !contains(text, two);
    };
    const std::string metrics = rig.sacache({"metrics"}).out;
    CHECK(contains(metrics, "answered=\"sa\"} 2\n"));
    CHECK(contains(rig.sacache({"status"}).out, "2 groups, 2 holds, 0 broken"));
    CHECK(rig.sacache({"groups", "--user", "no such user"}).status != 0);
    CHECK(contains(rig.sacache({"groups", "ff12::1::2"}).err, "neither"));

    for (const char* live : {"\"live\": true", "\"live\": false"}) {
        CAPTURE(live);
        CHECK(lists_only_first({one}));
        CHECK(lists_only_first({"0xC001"}));
        CHECK(lists_only_first({"FF12:*1"}));
        CHECK(lists_only_first({"--pid", std::to_string(first.pid())}));
        CHECK(contains(groups({"--pkey", "0x7fff", "--port", "fake0"}), two));
        CHECK_FALSE(contains(groups({"--pkey", "0x8001"}), one));
        CHECK_FALSE(contains(groups({"--broken"}), one));
        const std::string json = groups({"--json", one});
        for (const char* part : {live, "\"state\": \"joined\"", "\"command\": \"umad-client\"", "\"rate_gbps\""})
            CHECK_MESSAGE(contains(json, part), json);
        if (agent.running())
            agent.kill();
    }
    second.kill();
    CHECK(contains(groups({two}), "leaving"));
}

} // namespace sacache::test
