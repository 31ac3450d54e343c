#include "integration/command/scripted_agent.hpp"
#include "integration/command/written_table.hpp"
#include "support/skip.hpp"

#include <filesystem>

namespace sacache::test {
namespace {

Json status_after(int hits, const std::string& text)
{
    Json status = Json::parse(R"({"agent": {"running": true, "pid": 7, "version": "1", "uptime_s": 10}, "ports": [{
        "guid": "0x0000000000000abc", "port": 1, "lid": 1, "active": true, "misses": 100, "entries": 1,
        "latency": {"bounds_s": [0.001, 0.01], "counts": [90, 8, 2], "sum_s": 0.5},
        "origins": {"kernel": {"hits": 0, "misses": 4, "passed": 0}},
        "clients": [{"pid": 8, "user": 0, "program": "idle", "origin": "umad", "hits": 1},
                    {"pid": 9, "user": 0, "origin": "umad"}]}]})");
    Json& port = status["ports"][0];
    port["hits"] = port["clients"][1]["hits"] = hits;
    port["device"] = port["clients"][1]["program"] = status["agent"]["config"] = text;
    port["signals"][text] = "off";
    return status;
}

std::vector<int> listed_lids(const CommandFixture& place, Arguments filter)
{
    filter.insert(filter.begin(), "paths");
    const Json listing = place.json(filter);
    std::vector<int> lids;
    for (const Json& path : listing["paths"])
        lids.push_back(path["dlid"]);
    return lids;
}

} // namespace

TEST_CASE("paths decodes the table of a dead agent")
{
    const CommandFixture place;
    WrittenTable table(place, "max_age = 60");
    table.add(7, PathQuery().service_id(0x1234), 125'000, 3);
    table.retire();

    const Outcome listing = place.sacache({"paths"});
    check_prints(listing, "mlx5_0/1  fe80::2:c903:0:7  -        7  0xffff   3  4096  100G  2m");
    check_prints(listing, "(expired)  Get by GID, service_id=0x1234\n");
    CHECK(contains(listing.err, "no agent"));
    check_failure(place.sacache({"paths", "node7"}), 1, "node names come from a running agent");
    const Json json = place.json({"paths"});
    CHECK(json["live"] == false);
    CHECK(json["paths"][0]["mtu"] == 4096);
    CHECK(json["paths"][0]["rate_gbps"] == 100);
    CHECK(json["paths"][0]["age_s"] >= 125);
    CHECK(json["paths"][0]["query"]["service_id"] == "0x1234");
}

TEST_CASE("each filter of paths selects what it names")
{
    const CommandFixture place;
    WrittenTable table(place);
    table.add(20, {}, 0, 0, 3);
    table.add(5, PathQuery().pkey(PKey{0x8012}));
    table.add(6, PathQuery().service_id(9), 0, 4);
    table.add(4, {}, 7'200'000);
    using LidList = std::vector<int>;
    CHECK(listed_lids(place, {}) == LidList{4, 5, 6, 20, 21, 22});
    CHECK(listed_lids(place, {"21", "FE80::2:C903:0:5", "0x0002c90300000006"}) == LidList{5, 6, 21});
    CHECK(listed_lids(place, {"--pkey", "0x12"}) == LidList{5});
    CHECK(listed_lids(place, {"--service-id", "9"}) == LidList{6});
    CHECK(listed_lids(place, {"--sl", "4"}) == LidList{6});
    CHECK(listed_lids(place, {"--older-than", "1h", "--port", "mlx5_0/1"}) == LidList{4});
    check_failure(place.sacache({"paths", "--port", "mlx5_1"}), 1, "port mlx5_1 has no cache (these have: mlx5_0/1)");
}

TEST_CASE("a damaged table is named")
{
    const CommandFixture place;
    for (const std::size_t size : {0, 100, 100'000}) {
        write_file(place.directory / "table-0000000000000abc", std::string(size, 'x'));
        chmod((place.directory / "table-0000000000000abc").c_str(), 0600);
        check_failure(place.sacache({"paths"}), 1, "table-0000000000000abc: it is damaged");
    }
}

TEST_CASE("explain and paths read a GUID in each form that warm takes")
{
    const CommandFixture place;
    WrittenTable table(place);
    table.add(7);
    table.add(8);
    for (const char* guid : {"0002c90300000007", "0x2c90300000007", "0002:c903:0000:0007"}) {
        CHECK(place.json({"explain", guid, "--port", "0000000000000abc"})["path"]["dlid"] == 7);
        CHECK(listed_lids(place, {guid}) == std::vector{7});
    }
}

TEST_CASE("explain gives the outcome, the reason and the rule")
{
    const CommandFixture place;
    WrittenTable table(place, "max_age = '1h'\n[[rule]]\nname = 'probe'\nprogram = 'ibdiag*'\nmode = 'off'\n"
                              "[[rule]]\nuser = 4321\nmax_age = 5\n[[rule]]\nqos_class = 2\nshared = false");
    table.add(7, {}, 10'000);
    const auto check_explained = [&](Arguments arguments, const char* outcome, const char* reason, const Json& rule) {
        arguments.insert(arguments.begin(), {"explain", "fe80::2:c903:0:7"});
        const Json said = place.json(arguments);
        INFO(said.dump());
        CHECK(said["outcome"] == outcome);
        CHECK(contains(said["reason"].get<std::string>(), reason));
        CHECK(said["rule"] == rule);
    };
    check_explained({}, "hit", "ago", nullptr);
    check_explained({"--user", "4321"}, "miss", "the limit is 5s", "line 6");
    check_explained({"--program", "/usr/bin/ibdiagnet"}, "passed", "turns the cache off", "probe");
    check_explained({"--qos-class", "2"}, "passed", "of its own", "line 9");
    check_explained({"--origin", "Kernel"}, "miss", "every time", "built-in: kernel");
    check_explained({"--service-id", "0x1061144"}, "miss", "every time", "built-in: NVMe over Fabrics");
    check_explained({"--mode", "refresh"}, "miss", "SACACHE_MODE", nullptr);
    check_explained({"--mode", "off"}, "passed", "SACACHE_MODE", nullptr);
    check_explained({"--source", "9"}, "passed", "from the local port", nullptr);
    check_explained({"--table"}, "miss", "no answer to this query", nullptr);
    check_prints(place.sacache({"explain", "7"}), "cached  Get by GID\n");
    check_prints(place.sacache({"explain", "ff12::1"}), "passed: the destination is a multicast group");
    check_failure(place.sacache({"explain", "nowhere"}), 1, "\"nowhere\" is no node name");
    table.make_audit_overdue();
    check_explained({}, "miss", "an audit of its class is due", nullptr);
    table.retire();
    check_explained({}, "miss", "no agent", nullptr);
}

TEST_CASE("hostile node descriptions and process names stay text")
{
    const CommandFixture place;
    WrittenTable table(place);
    table.add(7);
    table.add(8);
    const ScriptedAgent agent(place, [](const Json& request) {
        const Json names{{"0x0002c90300000007", hostile_text}, {"0x0002c90300000008", "node8 HCA-1"}};
        return (request["command"] == "names" ? Json{{"names", names}} : status_after(1, hostile_text)).dump();
    });
    for (const Arguments& arguments : {Arguments{"paths"}, {"status"}, {"top", "-n1"}}) {
        const Outcome outcome = place.sacache(arguments);
        check_prints(outcome, hostile_text_shown);
        CHECK(outcome.out.find_first_of("\x1b\x9b") == std::string::npos);
    }
    CHECK(place.sacache({"status", "--json"}).out.find_first_of("\x1b\x9b") == std::string::npos);
    CHECK(place.json({"paths"})["paths"][0]["name"] == hostile_text);
    CHECK(place.json({"top", "-n1"})["ports"][0]["processes"][1]["program"] == hostile_text);
    check_prints(place.sacache({"metrics"}), R"(signal="a\"b\\c\\x0ad\\x1b[2J\\xc2\\x9b"} 1)");
    CHECK(listed_lids(place, {"NODE?"}) == std::vector{8});
    CHECK(place.json({"explain", "node8"})["outcome"] == "hit");
}

TEST_CASE("top shows averages first, then what happened since, and the busiest process on top")
{
    const CommandFixture place;
    int hits = 0;
    const ScriptedAgent agent(place, [&](const Json&) { return status_after(hits += 300, "busy").dump(); });
    std::istringstream lines(place.sacache({"top", "--json", "--count", "2", "--interval", "10ms"}).out);
    Json first;
    Json second;
    lines >> first >> second;
    CHECK(first["ports"][0]["hits_per_s"] == 30);
    CHECK(first["ports"][0]["sa_latency_p50_s"] == 0.001);
    CHECK(second["ports"][0]["hits_per_s"] > 0);
    CHECK(second["ports"][0]["misses_per_s"] == 0);
    CHECK(second["ports"][0]["sa_latency_p50_s"] == nullptr);
    CHECK(second["ports"][0]["processes"][0]["program"] == "busy");

    const Outcome frames = run(place.command({"top", "-n2", "-d0.01"}).with("LC_ALL", "C.UTF-8"));
    check_prints(frames, "hit rate           90.0%  █\n");
    check_prints(frames, "SA latency p99     >10ms  █\n");
    check_prints(frames, "hit rate          100.0%  ██\n");
}

TEST_CASE("top's hit rate does not depend on the time that it covers, and is 100% only without a miss")
{
    const auto check_rate = [](std::uint64_t hits, int misses, const std::string& shown) {
        const CommandFixture place;
        Json status = status_after(0, "busy");
        // Neither 300 nor 900 divided by this is exact.
        status["agent"]["uptime_s"] = 35;
        status["ports"][0].update({{"hits", hits}, {"misses", misses}});
        const ScriptedAgent agent(place, [&](const Json&) { return status.dump(); });
        check_prints(place.sacache({"top", "-n1"}), shown);
    };
    check_rate(900, 100, " 90.0%");
    check_rate(300, 0, " 100.0%");
    check_rate(1'000'000'000'000'000, 1, " 99.9%");
}

TEST_CASE("on a terminal top draws in place, and gives the terminal back on q")
{
    const CommandFixture place;
    const ScriptedAgent agent(place, [](const Json&) { return status_after(1, "busy").dump(); });
    Command command = place.command({}).with("TERM", "xterm").with("SHELL", "/bin/sh");
    command.environment["PROGRAM"] = command.arguments[0];
    command.arguments = {"script", "-qec", "\"$PROGRAM\" top && stty -a", "/dev/null"};
    Process terminal(command);
    CHECK(contains(terminal.read_until("PROGRAM"), "\x1b[?1049h"));
    terminal.write("q");
    terminal.read_until("\x1b[?1049l");
    const Outcome rest = terminal.finish();
    check_prints(rest, " icanon ");
    check_prints(rest, " echo ");
}

TEST_CASE("metrics counts a dead agent's entries, and replaces its output file whole")
{
    const CommandFixture place;
    WrittenTable table(place);
    table.add(7);
    table.add(8);
    table.retire();
    const TempDir collector;
    write_file(collector / "sacache.prom", "old");
    const Fd reader(open((collector / "sacache.prom").c_str(), O_RDONLY | O_CLOEXEC));
    CHECK(place.sacache({"metrics", "--output", collector / "sacache.prom"}).status == 0);

    const std::string text = read_file(collector / "sacache.prom");
    CHECK(contains(text, "\nsacache_up 0\n"));
    CHECK(contains(text, R"(sacache_entries{port="mlx5_0/1",guid="0x0000000000000abc",kind="exact"} 2)"));
    CHECK(lseek(reader.get(), 0, SEEK_END) == 3);
    CHECK(std::distance(std::filesystem::directory_iterator(collector.path()), {}) == 1);
    check_failure(place.sacache({"metrics", "-o", collector / "no/file"}), 1, "no/file: No such file");
    check_failure(place.sacache({"metrics", "-o", collector.path()}), 1, "not a regular file");
}

TEST_CASE("promtool accepts the metrics")
{
    if (!is_installed("promtool"))
        return skip("promtool is not installed");
    const CommandFixture place;
    WrittenTable table(place);
    const ScriptedAgent agent(place, [](const Json&) { return status_after(1, hostile_text).dump(); });
    const Outcome metrics = place.sacache({"metrics"});
    check_prints(metrics, R"(origin="kernel",result="miss"} 4)");
    check_prints(metrics, R"(le="0.01"} 98)");
    check_prints(metrics, R"(le="+Inf"} 100)");
    Process promtool({{"promtool", "check", "metrics"}});
    promtool.write(metrics.out);
    const Outcome verdict = promtool.finish();
    CHECK_MESSAGE(verdict.status == 0, verdict.out, verdict.err);
}

} // namespace sacache::test
