// What ibsim cannot show of a warm-up: whole tables, several ports, and an SA that misbehaves.
#include "integration/warm/warm_fixture.hpp"
#include "support/skip.hpp"

#include <utility>

namespace sacache::test {

TEST_CASE("a long hostlist costs one table of paths, and a short one a query for each host")
{
    WarmFixture rig;
    CHECK(contains(rig.ends_with(0, {"warm", "h[1-10]"}), "Warmed 10 paths with 10 path queries"));
    CHECK(rig.gate().take_traffic().paths() == 10);
    CHECK(rig.is_hit(10));
    CHECK(!rig.is_hit(11));

    rig.gate().take_traffic();
    CHECK(contains(rig.ends_with(0, {"warm", "H[100-1099].cluster"}), "with 1 path query"));
    const Traffic traffic = rig.gate().take_traffic();
    CHECK(traffic.paths() == 1);
    // The names are still known.
    CHECK(traffic.others == 0);
    CHECK(rig.is_hit(1099));
}

TEST_CASE("a destination with no path is named, whether a table or single queries were asked")
{
    for (const char* others : {"[10-11]", "[10-999]"}) {
        WarmFixture rig;
        rig.with_sa([](ModelSa& sa) { sa.set_up(5, false); });
        const std::string said = rig.ends_with(1, {"warm", FatTree::port_guid_text(5), "30000", others});
        CHECK(contains(said, "no path to " + FatTree::port_guid_text(5)));
        CHECK(contains(said, "no path to 30000"));
        CHECK(contains(said, "2 destinations stay cold"));
        CHECK(rig.is_hit(9));
    }
}

TEST_CASE("a hundred thousand names, most of them unknown, give a hundred lines and a count")
{
    WarmFixture rig;
    const std::string said = rig.ends_with(1, {"warm", "--timeout", "3m", "h[1-100000]"});
    CHECK(contains(said, "no node is named \"h2048\""));
    CHECK(contains(said, "97953 destinations stay cold"));
    CHECK(std::ranges::count(said, '\n') == 102);
    CHECK(rig.is_hit(2047));
}

TEST_CASE("a node that comes up is known by name at once")
{
    WarmFixture rig({.hosts = 16});
    rig.with_sa([](ModelSa& sa) { sa.set_up(5, false); });
    rig.ends_with(1, {"warm", "h[4-5]"});
    rig.with_sa([](ModelSa& sa) { sa.set_up(5, true); });
    CHECK(eventually([&] { return rig.sacache({"warm", "h5"}).status == 0; }, 25s));
}

TEST_CASE("known names are warmed when a second query for an unknown name fails")
{
    WarmFixture rig({.hosts = 200});
    Process& agent = rig.start_agent();
    rig.gate().set_script([is_first = true](const umad_sa_packet& request) mutable {
        return is_whole_table(request) && std::exchange(is_first, false) ? Fault{.delay = 3s}
                                                                         : Fault{.refuses_tables = true};
    });
    Process warm(rig.plain({sacache_program(), "warm", "h3", "nobody"}));
    REQUIRE(eventually([&] { return rig.gate().traffic().whole_tables > 0; }));
    // The names on their way are now out of date, so the unknown one is looked up again.
    agent.signal(SIGHUP);
    const Outcome outcome = warm.finish();
    CHECK(contains(outcome.err, "cannot look up the nodes' names"));
    CHECK(contains(outcome.out, "Warmed 1 path"));
    CHECK(rig.is_hit(3));
}

TEST_CASE("a node-name-map names nodes for warm and for paths")
{
    WarmFixture rig({.hosts = 16});
    write_file(rig.directory() + "/map",
               FatTree::port_guid_text(3) + " \"storage1 HCA-1\"\r\n" + FatTree::port_guid_text(4) + " \"h5\"\r\n");
    rig.set("node_name_map = '" + rig.directory() + "/map'\n");
    CHECK(contains(rig.ends_with(1, {"warm", "storage1", "h5"}), "\"h5\" is ambiguous"));
    CHECK(rig.is_hit(3));
    CHECK(contains(rig.ends_with(0, {"paths"}), "storage1 HCA-1"));
}

TEST_CASE("an empty destination or hostfile is refused, and not taken for the whole fabric")
{
    WarmFixture rig({.hosts = 16});
    CHECK(contains(rig.ends_with(2, {"warm", ""}), "empty"));
    CHECK(contains(rig.ends_with(1, {"warm", "--hostfile", "/dev/null"}), "names no host"));
    CHECK(contains(rig.ends_with(1, {"warm", "--hostfile", "absent"}), "cannot read absent: No such file"));
    CHECK(rig.agent_pid() == 0);
}

TEST_CASE("warm fills the port that it is told to, and says so in JSON")
{
    WarmFixture rig({.hosts = 16, .ports = 2});
    const std::string said = rig.ends_with(0, {"warm", "--json", "--port", "fake1", "--stagger", "200ms"});
    CHECK(contains(said, "\"complete\": true"));
    CHECK(contains(said, "\"paths\": 17"));
    CHECK(contains(rig.ends_with(0, {"flush", "--port", "fake0"}), "Dropped 0"));
    CHECK(contains(rig.ends_with(0, {"flush", "--port", "fake1"}), "Dropped 17"));
}

TEST_CASE("warm --port all fills each active port, and names the port of each problem")
{
    WarmFixture rig({.hosts = 16, .ports = 3});
    rig.change_port(2, [](PortDescription& port) { port.active = false; });
    const std::string said = rig.ends_with(1, {"warm", "--port", "ALL", "h[5-7]", "nobody"});
    CHECK(contains(said, "fake0/1: no node is named \"nobody\""));
    CHECK(contains(said, "fake1/1: no node is named \"nobody\""));
    CHECK(contains(said, "Warmed 6 paths with 6 path queries"));
    CHECK(contains(rig.ends_with(0, {"flush", "--port", "fake1"}), "Dropped 3"));
    const std::string json = rig.ends_with(0, {"warm", "--port", "all", "--json", "h[5-7]"});
    CHECK(contains(json, "\"port\": \"fake1/1\""));
    CHECK(contains(json, "\n  \"queries\": 3"));
}

TEST_CASE("listed hosts are warmed one by one when the SA refuses the table")
{
    WarmFixture rig({.hosts = 200});
    rig.gate().set_fault({.refuses_tables = true});
    CHECK(contains(rig.ends_with(0, {"warm", "[10-109]"}), "Warmed 100 paths with 101 path queries"));
    CHECK(contains(rig.ends_with(1, {"warm"}), "the SA refused"));
}

TEST_CASE("warm outlasts an SA that is busy, and starts again after a flush")
{
    WarmFixture rig({.hosts = 16});
    rig.ends_with(0, {"warm", "4"});
    rig.gate().set_fault({.busy = true});
    rig.gate().take_traffic();
    Process warm(rig.plain({sacache_program(), "warm", "[5-9]"}));
    REQUIRE(eventually([&] { return rig.gate().traffic().paths() > 0; }));
    rig.ends_with(0, {"flush"});
    rig.gate().set_fault({});
    CHECK(warm.finish().status == 0);
    CHECK(rig.is_hit(7));
}

TEST_CASE("warm draws a progress bar on a terminal, and only there")
{
    if (run({{"sh", "-c", "command -v script"}}).status != 0)
        return skip("script is not installed");
    WarmFixture rig({.hosts = 64});
    rig.gate().set_fault({.service_time = 20ms});
    CHECK(contains(run(rig.script({"script", "-qec", "'" + sacache_program() + "' warm '[2-41]'", "/dev/null"})).out,
                   "Warming [#"));
    CHECK(!contains(rig.ends_with(0, {"warm", "--force", "[2-41]"}), "\r"));
}

} // namespace sacache::test
