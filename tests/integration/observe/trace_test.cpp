// `sacache trace`.
#include "integration/api/remote.hpp"
#include "integration/observe/reports.hpp"
#include "support/fake/fake_fabric.hpp"
#include "support/fake/opensm_fabric.hpp"
#include "support/skip.hpp"

#include <sstream>

namespace sacache::test {
namespace {

template <class Place>
Process start_trace(const Place& place, Arguments arguments)
{
    arguments.insert(arguments.begin(), {sacache_program(), "trace"});
    Process trace(place.plain(arguments));
    REQUIRE_MESSAGE(eventually([&] { return contains(trace.errors(), "sacache: "); }), trace.errors());
    REQUIRE_MESSAGE(contains(trace.errors(), "tracing"), trace.errors());
    return trace;
}

// Lines come from several sources, and so not always in order.
std::vector<Json> lines_by_time(Process& trace)
{
    std::istringstream output(succeeds(trace.finish()));
    std::vector<Json> lines;
    for (std::string line; std::getline(output, line);)
        lines.push_back(Json::parse(line));
    std::ranges::sort(lines, {}, [](const Json& line) { return line.at("time_s").get<double>(); });
    return lines;
}

Request path_from_rig_to(int host)
{
    return path_by_gid(rig_host(0).gid(), rig_host(host).gid());
}

} // namespace

TEST_CASE("trace has a line for each request of a program that was already running, and filters them")
{
    OpenSmFabric rig;
    rig.configure(no_background_queries);
    rig.start_agent();
    succeeds(rig.sacache({"warm"}));
    Client client(rig.cached());
    // The agent learns from these that ServiceIDs share their answers.
    client.ask_all({for_service(path_from_rig_to(5), 0x106'9000), for_service(path_from_rig_to(6), 0x106'9000)});

    Process all = start_trace(rig, {"--json", "-n5", "--pid", std::to_string(client.pid())});
    Process filtered =
        start_trace(rig, {"-n1", "--verdict", "Miss,passed", "--attribute", "noderecord", "--program", "umad-*"});
    Process own = start_trace(rig, {"--json", "-n1", "--verdict", "own"});
    Client(rig.cached()).ask(path_from_rig_to(9));
    client.ask_all({for_service(path_from_rig_to(1), 0x106'9001), for_service(path_from_rig_to(2), 0x106'9002),
                    for_service(path_from_rig_to(1), 0x106'0000 + 4420), path_from_rig_to(4'000),
                    sa_request(UMAD_METHOD_GET, UMAD_SA_ATTR_NODE_REC)});

    const std::vector<Json> lines = lines_by_time(all);
    REQUIRE(lines.size() == 5);
    std::vector<std::string> verdicts;
    for (const Json& line : lines) {
        verdicts.push_back(line.at("verdict").get<std::string>() + ' ' + line.value("reason", ""));
        CHECK(line.at("program") == "umad-client");
        CHECK(line.at("latency_s") >= 0);
    }
    CHECK(Json(verdicts) == Json{"hit ", "hit ", "miss refresh_rule", "miss first_asked", "passed attribute"});
    CHECK(lines[0].at("query").at("service_id") == "0x1069001");
    CHECK(lines[1].at("query").at("service_id") == "0x1069002");
    CHECK(lines[1].at("query").at("dgid") == gid_text(rig_host(2).gid()));
    CHECK(lines[2].at("rule") == "built-in: NVMe over Fabrics");
    CHECK(lines[3].at("status") == 0x300);

    const std::string text = succeeds(filtered.finish());
    check_mentions(text, "umad-client[" + std::to_string(client.pid()) + "]");
    check_mentions(text, "NodeRecord Get, mask=0x0 (not cacheable: its attribute)");

    client.ask(join_request(test_mgid(1), rig_host(0).gid()));
    CHECK(lines_by_time(own).at(0).at("program") == "sacache");
    CHECK(rig.sacache({"trace", "--verdict", "hot"}).status == 2);
    CHECK(rig.sacache({"trace", "--attribute", "PathRec"}).status == 2);
    check_mentions(rig.sacache({"trace", "--pcap", "/dev/full"}).err, "cannot write /dev/full: No space");
}

TEST_CASE("trace has every hit of the C API, and none for a query that asks for a refresh")
{
    FakeFabric rig;
    rig.start_agent();
    succeeds(rig.sacache({"warm"}));
    Remote remote(rig.plain());
    for (int i = 0; i < 3; ++i)
        REQUIRE(remote.resolve(query_to(1)) == SACACHE_HIT);
    Process trace = start_trace(rig, {"--json", "-n5", "--program", "api-client"});
    for (const int mode : {SACACHE_CACHED, SACACHE_CACHED, SACACHE_CACHED, SACACHE_REFRESH, SACACHE_CACHED})
        remote.resolve(query_to(1, mode));
    Json verdicts;
    for (const Json& line : lines_by_time(trace))
        verdicts.push_back(line.at("verdict"));
    CHECK(verdicts == Json{"hit", "hit", "hit", "miss", "hit"});
}

TEST_CASE("tshark decodes the requests and OpenSM's responses in a capture, which has no SM_Key")
{
    if (run({{"sh", "-c", "command -v tshark"}}).status != 0)
        return skip("tshark is not installed");
    FabricFixture scene;
    scene.host.start_agent();
    const std::string capture = scene.host.directory() + "/sa.pcap";
    Process trace = start_trace(scene.host, {"--json", "--pcap", capture, "--program", "umad-client"});
    scene.host.cached_client().ask_all({scene.path_to(3), scene.path_to(3), with_sa_key(scene.path_to(4)),
                                        join_request(test_mgid(1), scene.host.gid())});
    for (int i = 0; i < 4; ++i)
        trace.read_line();
    CHECK(trace.kill(SIGINT) == 0);

    Arguments tshark{"tshark", "-r", capture, "-Tfields", "-Eseparator=,", "-e_ws.malformed", "-e_ws.expert"};
    for (const char* field :
         {"lrh.dlid", "mad.method", "sa.smkey", "pathrecord.dgid", "pathrecord.dlid", "mcmemberrecord.mgid"})
        tshark.push_back(std::string("-einfiniband.") + field);
    std::istringstream output(succeeds(run({tshark})));
    std::vector<std::string> packets;
    for (std::string line; std::getline(output, line);)
        packets.push_back(line);

    const auto packet = [&](int to, const char* method, const std::string& fields) {
        return ",," + std::to_string(to) + ',' + method + ",0x0000000000000000," + fields;
    };
    std::vector<std::string> expected;
    for (const int host : {3, 3, 4}) {
        char dlid[8];
        std::snprintf(dlid, sizeof dlid, "0x%04x", scene.fabric.lid(host));
        expected.push_back(packet(scene.fabric.sm_lid(), "0x01", gid_text(Fabric::gid(host)) + ",0x0000,"));
        expected.push_back(packet(scene.host.lid(), "0x81", gid_text(Fabric::gid(host)) + ',' + dlid + ','));
    }
    expected.push_back(packet(scene.fabric.sm_lid(), "0x02", ",," + gid_text(test_mgid(1))));
    expected.push_back(packet(scene.host.lid(), "0x81", ",," + gid_text(test_mgid(1))));
    std::ranges::sort(packets);
    std::ranges::sort(expected);
    CHECK(Json(packets) == Json(expected));
}

TEST_CASE("a reader of trace that stands still loses lines, is told how many, and holds up nobody")
{
    FakeFabric rig;
    rig.configure(no_background_queries);
    rig.start_agent();
    Client client(rig.cached());
    REQUIRE(client.ask(path_from_rig_to(1)).ok());
    Process trace = start_trace(rig, {"--json", "--program", "umad-client"});
    trace.signal(SIGSTOP);
    constexpr int rounds = 8;
    constexpr int hits_in_a_round = 1'200;
    for (int round = 0; round < rounds; ++round) {
        CHECK(std::ranges::all_of(client.ask_all(std::vector(hits_in_a_round, path_from_rig_to(1))), &Response::ok));
        CHECK(client.ask(path_from_rig_to(2 + round)).ok());
        CHECK(report_of(rig).at("totals").at("miss") == 2 + round);
    }
    CHECK(rig.gate().traffic().paths() == 1 + rounds);

    trace.signal(SIGCONT);
    int shown = 0;
    int lost = 0;
    while (shown + lost < rounds * (hits_in_a_round + 1)) {
        const std::string line = trace.read_line();
        line.starts_with("{\"lost\":") ? lost += Json::parse(line).at("lost").get<int>() : ++shown;
    }
    CHECK(shown + lost == rounds * (hits_in_a_round + 1));
    CHECK(lost > shown);
    CHECK(
        eventually([&] { return contains(trace.errors(), "lines, since requests came faster than they were read"); }));

    succeeds(rig.sacache({"stop"}));
    CHECK(trace.wait() == 1);
    check_mentions(trace.errors(), "the agent has stopped serving fake0/1");
}

} // namespace sacache::test
