// `sacache report`, and its figures in `top` and `metrics`.
#include "agent/activity/request_counts.hpp"
#include "integration/observe/reports.hpp"
#include "integration/trust/shared_host.hpp"
#include "support/fake/fake_fabric.hpp"

#include <filesystem>

namespace sacache::test {
namespace {

const std::string quiet_agent = no_background_queries + "notices = false\n";

Request path_to_host(int host)
{
    return SharedHost::path_to(host);
}

// The test client under another name. The shell drops the path that Client appends.
Client client_named(const Rig& rig, const std::string& name)
{
    const std::string program = rig.directory() + '/' + name;
    std::filesystem::create_symlink(Client::program(), program);
    return Client(rig.cached({"sh", "-c", "exec \"$0\"", program}));
}

} // namespace

TEST_CASE("report says why each request reached the SA, and the total is the SA's own")
{
    FakeFabric rig;
    rig.configure(no_background_queries + "[[rule]]\nname = 'secret'\nservice_id = 1\nmode = 'off'\n"
                                          "[[rule]]\nname = 'brief'\nservice_id = 2\nmax_age = '1ms'\n"
                                          "[[rule]]\nname = 'apart'\nservice_id = 3\nshared = false\n");
    rig.start_agent();
    const RawGid own = rig_host(0).gid();
    Client client(rig.cached());
    Request misdirected = path_to_host(1);
    misdirected.destination_lid = 77;
    misdirected.timeout_ms = 1;
    for (const Request& request :
         {path_to_host(1), path_to_host(1), path_to_host(4'000), path_to_host(4'000), for_service(path_to_host(1), 1),
          for_service(path_to_host(1), 3), for_service(path_to_host(1), 0x106'0000 + 4420),
          path_by_gid(rig_host(1).gid(), own), path_by_gid(own, test_mgid(1)), with_sa_key(path_to_host(1)),
          sa_request(UMAD_METHOD_GET, UMAD_SA_ATTR_NODE_REC), join_request(test_mgid(1), own),
          join_request(test_mgid(1), own), leave_request(test_mgid(1), own)})
        client.ask(request);
    CHECK(eventually([&] {
        client.ask(for_service(path_to_host(2), 2));
        return at_sa_in(report_of(rig)).contains("PathRecord expired");
    }));
    succeeds(rig.sacache({"flush"}));
    client.ask(path_to_host(1));
    Client(rig.cached().with("SACACHE_MODE", "refresh")).ask(path_to_host(1));
    succeeds(rig.sacache({"warm"}));

    const AtSa at_sa = at_sa_in(report_of(rig));
    INFO(Json(at_sa));
    for (const char* once :
         {"PathRecord failed_before", "PathRecord expired", "PathRecord dropped", "PathRecord off_rule secret",
          "PathRecord unshared_rule apart", "PathRecord refresh_rule built-in: NVMe over Fabrics",
          "PathRecord refresh_caller", "PathRecord other_source", "PathRecord other_destination", "PathRecord unusual",
          "NodeRecord attribute", "MCMemberRecord join", "MCMemberRecord leave", "MCMemberRecord group_upkeep"})
        CHECK_MESSAGE((at_sa.contains(once) && at_sa.at(once) == 1), once);
    CHECK(at_sa.at("PathRecord first_asked") == 3);
    CHECK(at_sa.at("PathRecord warm") >= 1);
    CHECK(at_sa.at("InformInfo subscription") >= 2);
    CHECK(eventually([&] { return report_of(rig).at("totals").at("reached_sa") == mads_in(rig.gate().traffic()); }));

    client.ask(misdirected);
    CHECK(at_sa_in(report_of(rig)).at("PathRecord not_to_sa") == 1);
    check_mentions(succeeds(rig.sacache({"report"})), "refresh, by the rule \"built-in: NVMe over Fabrics\"\n");
}

TEST_CASE("a program that has ended stays in report, top and metrics, and its name stays text")
{
    FakeFabric rig;
    rig.configure(quiet_agent);
    rig.start_agent();
    const std::string name = "a\"\n\x1b[2J";
    Client client = client_named(rig, name);
    client.ask_all({path_to_host(1), path_to_host(1), path_to_host(1), path_to_host(1)});
    client.kill();
    REQUIRE(eventually([&] {
        return Json::parse(succeeds(rig.sacache({"status", "--json"})))["ports"][0]["clients"].empty();
    }));

    const Json row = report_of(rig).at("programs").at(0);
    CHECK(row.at("program") == name);
    CHECK(std::vector<int>{row.at("requests"), row.at("hit"), row.at("miss")} == std::vector{4, 3, 1});
    const std::string text = succeeds(rig.sacache({"report"}));
    check_mentions(text, "  a\"\\x0a\\x1b[2J\n");
    CHECK(text.ends_with("Requests: 4\nReached the SA: 1, with 0 of sacache's own\nNet saving: 3 (75.0%)\n"));
    check_mentions(succeeds(rig.sacache({"top", "-n1"})), "  4  a\"\\x0a\\x1b[2J\n");
    CHECK(Json::parse(succeeds(rig.sacache({"top", "-n1", "--json"})))["ports"][0]["programs"][0]["requests"] == 4);

    const std::string metrics = succeeds(rig.sacache({"metrics"}));
    check_mentions(metrics, R"(program="a\"\\x0a\\x1b[2J",user=)");
    check_mentions(metrics, "origin=\"umad\",verdict=\"hit\"} 3");
    check_mentions(metrics, "attribute=\"PathRecord\",reason=\"first_asked\",rule=\"\"} 1");
    CHECK(metrics.find('\x1b') == std::string::npos);
}

TEST_CASE("requests that overrun a stopped agent's log are not held up, and are still counted")
{
    FakeFabric rig;
    rig.configure(observe_all);
    Process& agent = rig.start_agent();
    Client client(rig.cached().with("SACACHE_MODE", "observe"));
    REQUIRE(client.ask(path_to_host(1)).ok());
    agent.signal(SIGSTOP);
    const auto responses = client.ask_all(std::vector(999, path_to_host(1)));
    CHECK(std::ranges::all_of(responses, &Response::ok));
    agent.signal(SIGCONT);
    const Json report = report_of(rig);
    CHECK(report.at("totals").at("requests") == 1'000);
    CHECK(report.at("totals").at("reached_sa") == 1'000);
    CHECK(at_sa_in(report).at("unknown unrecorded") > 400);
}

TEST_CASE("an ordinary user's report and trace have only that user's processes")
{
    if (!SharedHost::is_possible())
        return;
    SharedHost host;
    Process trace(host.plain(run_by(member, {sacache_program(), "trace", "--json", "-n2"})));
    REQUIRE(eventually([&] { return contains(trace.errors(), "tracing"); }));
    host.client_of(other_member)
        .ask_all({path_to_host(1), path_to_host(1), sa_request(UMAD_METHOD_GET, UMAD_ATTR_CLASS_PORT_INFO)});
    host.client_of(member).ask_all({path_to_host(2), path_to_host(2)});
    for (int i = 0; i < 2; ++i)
        CHECK(Json::parse(trace.read_line()).at("user") == std::to_string(member.id));
    CHECK(trace.wait() == 0);

    const Json report = Json::parse(succeeds(host.sacache_as(member, {"report", "--json"})));
    CHECK(report.at("all_users") == false);
    CHECK(report.at("programs").size() == 1);
    CHECK(report.at("totals").at("requests") == 2);
    check_at_sa(report, {{"PathRecord first_asked", 1}});
    CHECK(report_of(host).at("programs").size() == 2);
    CHECK(Json::parse(succeeds(host.sacache_as(member, {"top", "-n1", "--json"})))["ports"][0]["programs"].size() == 1);
    CHECK_FALSE(contains(succeeds(host.sacache_as(member, {"metrics"})), "user=\"" + std::to_string(other_member.id)));
    check_mentions(host.sacache_as(member, {"trace", "--user", "0"}).err, "may trace another user");
    CHECK(host.sacache_as(outsider, {"report"}).status == 1);
}

TEST_CASE("ten thousand program names take a bounded number of rows and series, and no request is lost")
{
    FakeFabric rig;
    rig.configure(quiet_agent);
    rig.start_agent();
    client_named(rig, "busy").ask_all({path_to_host(1), path_to_host(1), path_to_host(1)});
    const Submission submission = submission_of(path_to_host(1));
    for (int i = 0; i < 10'000; ++i) {
        RawLink link(rig, {geteuid(), getegid()});
        Hello hello{Guid{rig_host(0).guid}};
        copy_text(hello.program, ("program-" + std::to_string(i)).c_str());
        link.send(MessageType::hello, sacache::bytes_of(hello));
        REQUIRE(link.ask(MessageType::query, sacache::bytes_of(submission)).type == MessageType::answer);
    }
    const Json report = report_of(rig);
    CHECK(report.at("programs").size() == RequestCounts::max_programs + 1);
    CHECK(report.at("programs").at(1).at("program") == "busy");
    CHECK(report.at("totals").at("requests") == 10'003);
    CHECK(std::ranges::count(succeeds(rig.sacache({"report"})), '\n') < 50);
    CHECK(std::ranges::count(succeeds(rig.sacache({"metrics"})), '\n') < 300);
}

TEST_CASE("report merges the files of many hosts, and refuses one that overlaps or is no report")
{
    const TempDir files;
    FakeFabric rig;
    rig.configure(quiet_agent);
    std::string last;
    for (const char* name : {"one", "two"}) {
        Process& agent = rig.start_agent();
        Client(rig.cached()).ask_all({path_to_host(1), path_to_host(1), path_to_host(1)});
        last = succeeds(rig.sacache({"report", "--json"}));
        write_file(files / name, last);
        agent.kill(SIGTERM);
    }
    std::string from_windows = "\xef\xbb\xbf";
    for (const char letter : last)
        from_windows += letter == '\n' ? "\r\n" : std::string{letter};
    write_file(files / "two", from_windows);

    const std::string both = succeeds(rig.sacache({"report", "--json", files / "one", files / "two"}));
    const Json merged = Json::parse(both);
    CHECK(merged.at("programs").size() == 1);
    CHECK(merged.at("sources").size() == 2);
    CHECK(merged.at("totals").at("saved") == 4);
    check_at_sa(merged, {{"PathRecord first_asked", 2}});
    write_file(files / "both", both);
    CHECK(succeeds(rig.sacache({"report", "--json", files / "both"})) == both);

    const auto error_for = [&](const std::string& contents) {
        write_file(files / "bad", contents);
        const Outcome outcome = rig.sacache({"report", files / "both", files / "bad"});
        CHECK(outcome.status == 1);
        CHECK(outcome.out == "");
        check_mentions(outcome.err, files / "bad");
        return outcome.err;
    };
    check_mentions(error_for(last), "is in an earlier report");
    check_mentions(error_for(""), "not one JSON document");
    check_mentions(error_for(last + last), "not one JSON document");
    check_mentions(error_for("[1]"), "expected the output of `sacache report --json`");
    check_mentions(error_for("{\"report\": 2}"), "it has format 2");
    Json negative = Json::parse(last);
    negative["programs"][0]["hit"] = -1;
    check_mentions(error_for(negative.dump()), "expected a whole number from 0 up for \"hit\"");
}

TEST_CASE("status counts the SA's timeouts and errors, and a missing path as neither")
{
    FakeFabric rig;
    rig.configure(quiet_agent);
    rig.start_agent();
    Client client(rig.cached());
    const auto counts = [&] {
        const Json port = Json::parse(rig.sacache({"status", "--json"}).out).at("ports").at(0);
        return std::vector<int>{port.at("sa_timeouts"), port.at("sa_timeouts_in_a_row"), port.at("sa_errors")};
    };
    CHECK_FALSE(client.ask(path_to_host(4'000)).ok());
    CHECK(counts() == std::vector{0, 0, 0});

    rig.gate().set_fault({.silent = true});
    Request brief = path_to_host(1);
    brief.timeout_ms = 500;
    // On a loaded machine the client may give up on the agent first.
    REQUIRE(eventually([&] { return !client.ask(brief.again()).ok() && counts()[0] > 0; }));
    CHECK(counts()[1] > 0);

    rig.gate().set_fault({.busy = true});
    client.ask(path_to_host(2));
    CHECK(counts()[1] == 0);
    CHECK(counts()[2] == 1);
}

} // namespace sacache::test
