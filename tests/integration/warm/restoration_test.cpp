#include "integration/warm/warm_fixture.hpp"

#include <filesystem>

namespace sacache::test {
namespace {

// Its agent has saved a plain replica, one for ServiceID 1 and an answer for ServiceID 2, and is not running.
struct SavedFixture : WarmFixture {
    explicit SavedFixture(const std::string& settings = "") : WarmFixture({.hosts = 200})
    {
        set("snapshot = '" + file + "'\n");
        start_agent();
        ends_with(0, {"warm"});
        ends_with(0, {"warm", "--service-id", "1", "h[1-20]"});
        REQUIRE(!is_hit(7, 2));
        ends_with(0, {"stop"});
        set("snapshot = '" + file + "'\n" + settings);
        gate().take_traffic();
    }

    // Returns the agent's log, once it has that in it.
    std::string restart(const std::string& awaited = "fetched anew")
    {
        const Process& agent = start_agent();
        REQUIRE(eventually([&] { return contains(agent.errors(), awaited); }));
        return agent.errors();
    }

    std::string file = directory() + "/snapshot";
};

} // namespace

TEST_CASE("one table and a query for each other class bring back the snapshot of an unchanged fabric")
{
    SavedFixture rig;
    CHECK(contains(rig.restart(), "the SA has confirmed the snapshot; paths loaded from it: 21, fetched anew: 201"));
    const Traffic traffic = rig.gate().take_traffic();
    CHECK(traffic.path_tables == 1);
    CHECK(traffic.path_gets == 2);
    CHECK(rig.is_hit(150));
    CHECK(rig.is_hit(20, 1));
    CHECK(rig.is_hit(7, 2));
}

TEST_CASE("one changed path among many makes the snapshot a list of what to warm")
{
    SavedFixture rig;
    rig.with_sa([](ModelSa& sa) { sa.set_sl(13, 9); });
    CHECK(contains(rig.restart(), "not as they were; paths loaded from it: 0, fetched anew: 222"));
    CHECK(rig.is_hit(13));
    CHECK(rig.is_hit(13, 1));
    CHECK(rig.is_hit(7, 2));
}

TEST_CASE("nothing of a snapshot is served while the SA is silent, and an exit then leaves the file as it was")
{
    SavedFixture rig;
    const std::string saved = read_file(rig.file);
    rig.gate().set_fault({.silent = true});
    rig.start_agent();
    REQUIRE(eventually([&] { return rig.gate().traffic().paths() > 0; }));
    Request request = WarmFixture::query(20, 1);
    request.timeout_ms = 300;
    CHECK(!Client(rig.cached()).ask(request).ok());
    rig.ends_with(0, {"stop"});
    CHECK((read_file(rig.file) == saved));
}

TEST_CASE("a snapshot whose restore has timed out is not overwritten")
{
    WarmFixture rig({.hosts = 16});
    const std::string file = rig.directory() + "/snapshot";
    rig.set("snapshot = '" + file + "'\n");
    rig.ends_with(0, {"warm", "[4-6]"});
    rig.ends_with(0, {"stop"});
    const std::string saved = read_file(file);

    rig.gate().set_fault({.silent = true});
    const Process& agent = rig.start_agent();
    REQUIRE(eventually([&] { return contains(agent.errors(), "the snapshot is "); }, 90s));
    rig.gate().set_fault({});
    rig.ends_with(0, {"stop"});
    CHECK((read_file(file) == saved));
}

TEST_CASE("a loaded path is older by the time that the agent was away")
{
    SavedFixture rig;
    std::this_thread::sleep_for(2s);
    rig.restart();
    CHECK(contains(rig.ends_with(0, {"paths", "--older-than", "2s", "--service-id", "1"}), "h20"));
    CHECK(contains(rig.ends_with(0, {"paths", "--older-than", "2s", "--service-id", "2"}), "h7"));
}

TEST_CASE("a table that is too small for its snapshot keeps the newest answers")
{
    SavedFixture rig;
    rig.restart();
    const auto count_hits = [&](int first, int last) {
        int hits = 0;
        for (int host = first; host <= last; ++host)
            hits += rig.is_hit(host, 2);
        return hits;
    };
    REQUIRE(count_hits(10, 19) == 0);
    REQUIRE(eventually([&] {
        return contains(rig.sacache({"paths", "--older-than", "1s", "--service-id", "2"}).out, "h19");
    }));
    REQUIRE(count_hits(20, 29) == 0);
    rig.ends_with(0, {"stop"});

    rig.set("snapshot = '" + rig.file + "'\ncapacity = 10\n");
    rig.restart();
    CHECK(count_hits(20, 29) == 10);
}

TEST_CASE("paths that have outlived max_age in a snapshot are fetched anew")
{
    SavedFixture rig("max_age = '2s'\n");
    std::this_thread::sleep_for(2s);
    CHECK(contains(rig.restart(), "paths loaded from it: 0, fetched anew: 222"));
}

TEST_CASE("a flush reaches the snapshot without an exit")
{
    SavedFixture rig;
    rig.restart();
    const auto size = std::filesystem::file_size(rig.file);
    rig.ends_with(0, {"flush"});
    CHECK(eventually([&] { return std::filesystem::file_size(rig.file) < size / 10; }));
}

TEST_CASE("the ports of a host share one snapshot")
{
    WarmFixture rig({.hosts = 16, .ports = 2});
    rig.set("snapshot = '" + rig.directory() + "/snapshot'\n");
    rig.ends_with(0, {"warm", "--port", "fake0"});
    rig.ends_with(0, {"warm", "--port", "fake1", "h[3-5]"});
    rig.ends_with(0, {"stop"});
    const Process& agent = rig.start_agent();
    CHECK(eventually([&] { return contains(agent.errors(), "anew: 17") && contains(agent.errors(), "anew: 3"); }));
}

TEST_CASE("a snapshot that others could write is set aside, and no earlier one is overwritten by that")
{
    SavedFixture rig;
    const std::string saved = read_file(rig.file);
    write_file(rig.file + ".damaged", "earlier");
    std::filesystem::permissions(rig.file, std::filesystem::perms::all);
    CHECK(contains(rig.restart("set aside"), "can have been written by somebody other"));
    CHECK(read_file(rig.file + ".damaged") == "earlier");
    CHECK((read_file(rig.file + ".damaged-2") == saved));
}

TEST_CASE("a snapshot that cannot be written costs a message, and nothing else")
{
    WarmFixture rig({.hosts = 16});
    for (const std::string& path : {rig.directory() + "/var", rig.directory() + "/absent/snapshot"}) {
        rig.set("snapshot = '" + path + "'\n");
        Process& agent = rig.start_agent();
        rig.ends_with(0, {"warm"});
        CHECK(agent.kill(SIGTERM) == 0);
        CHECK(contains(agent.errors(), "the snapshot is not saved"));
        CHECK(contains(agent.errors(), path));
    }
}

} // namespace sacache::test
