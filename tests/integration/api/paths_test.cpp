// Resolving, warming and invalidating paths through the C API.
#include "integration/api/remote.hpp"
#include "support/ibsim/fabric.hpp"
#include "support/skip.hpp"

#include <set>
#include <sys/stat.h>

namespace sacache::test {
namespace {

constexpr const char* no_replicas = "audit_interval = '1h'\nwarm_after = 'never'\n";

size_t take_path_queries(Rig& rig)
{
    return rig.gate().take_traffic().paths();
}

} // namespace

TEST_CASE("a path is fetched once, and is then a hit for this process, another, and a libibumad program")
{
    FakeFabric rig;
    rig.start_agent();
    Remote first(rig.plain());
    CHECK(first.resolve(query_to(5, SACACHE_CACHE_ONLY)) == -ENODATA);
    for (const int expected : {SACACHE_FETCHED, SACACHE_HIT}) {
        const Returned returned = first.call("resolve", query_to(5));
        CHECK(returned.result == expected);
        CHECK(is_path_to(returned.as<ibv_path_record>(), 5));
    }
    CHECK(Remote(rig.plain()).resolve(query_to(5, SACACHE_CACHE_ONLY)) == SACACHE_HIT);
    CHECK(Client(rig.cached()).ask(path_by_gid(rig_host(0).gid(), rig_host(5).gid())).has_record());
    CHECK(take_path_queries(rig) == 1);

    const sacache_counters counters = first.counters();
    CHECK(std::vector{counters.hits, counters.forwarded, counters.passed} == std::vector<uint64_t>{1, 1, 0});
    CHECK(std::vector{counters.host_hits, counters.host_misses, counters.host_entries} ==
          std::vector<uint64_t>{3, 1, 1});
    CHECK(counters.has_agent == 1);
}

TEST_CASE("each call chooses its mode, its age limit and its components")
{
    FakeFabric rig;
    rig.start_agent();
    Remote remote(rig.plain(), {sizeof(sacache_options), nullptr, 1, SACACHE_ORIGIN_IBACM});
    REQUIRE(remote.resolve(query_to(5)) == SACACHE_FETCHED);
    const auto sl_from = [&](const sacache_query& query) {
        return be16toh(remote.call("resolve", query).as<ibv_path_record>().qosclass_sl);
    };
    rig.with_sa([](ModelSa& sa) { sa.set_sl(5, 9); });
    CHECK(sl_from(query_to(5, SACACHE_OFF)) == 9);
    CHECK(sl_from(query_to(5)) == rig_host(5).sl);
    CHECK(sl_from(query_to(5, SACACHE_REFRESH)) == 9);
    CHECK(sl_from(query_to(5, SACACHE_CACHE_ONLY)) == 9);

    rig.with_sa([](ModelSa& sa) { sa.set_sl(5, 10); });
    auto young = query_to(5);
    young.max_age_ms = 20;
    CHECK(eventually([&] { return sl_from(young) == 10; }));

    auto by_lid = query_to(7);
    by_lid.mask = SACACHE_PATH_DLID | SACACHE_PATH_SLID | SACACHE_PATH_PKEY;
    by_lid.path = {.dlid = htobe16(rig_host(7).lid), .slid = htobe16(rig_host(0).lid), .pkey = 0xffff};
    CHECK(bytes_of(remote.call("resolve", by_lid).as<ibv_path_record>()) ==
          bytes_of(path_between(rig_host(0), rig_host(7), 0xffff)));
    CHECK(remote.resolve(by_lid) == SACACHE_HIT);
    CHECK(contains(rig.sacache({"status", "--json"}).out, R"("origin": "ibacm")"));

    // Paths between other ports are not ours to keep.
    by_lid.path.slid = htobe16(rig_host(3).lid);
    CHECK(remote.resolve(by_lid) == SACACHE_FETCHED);
    CHECK(remote.resolve(by_lid) == SACACHE_FETCHED);
    for (const char* mode : {"off", "refresh"})
        CHECK(Remote(rig.plain().with("SACACHE_MODE", mode)).resolve(query_to(5)) == SACACHE_FETCHED);
}

TEST_CASE("a query that differs from the one before in one bit gets its answer only if the mask leaves that bit out")
{
    FakeFabric rig;
    rig.configure(no_replicas);
    rig.start_agent();
    Remote remote(rig.plain());
    for (const bool names_source : {false, true}) {
        auto cached = query_to(5);
        cached.mask = SACACHE_PATH_DGID | SACACHE_PATH_PKEY | (names_source ? SACACHE_PATH_SGID : 0);
        cached.path.sgid = path_between(rig_host(0), rig_host(5)).sgid;
        cached.path.pkey = 0xffff;
        REQUIRE(remote.resolve(cached) >= 0);
        cached.mode = SACACHE_CACHE_ONLY;

        ibv_path_record selected{.pkey = 0xffff};
        std::memset(&selected.dgid, 0xff, sizeof selected.dgid);
        std::memset(&selected.sgid, names_source ? 0xff : 0, sizeof selected.sgid);
        std::vector<sacache_query> queries;
        for (size_t bit = 0; bit < 8 * sizeof selected; ++bit) {
            queries.insert(queries.end(), 2, cached);
            reinterpret_cast<uint8_t*>(&queries.back().path)[bit / 8] ^= 1 << bit % 8;
        }
        queries.insert(queries.end(), 2, cached);
        queries.back().mask |= SACACHE_PATH_SERVICE_ID;

        const Returned batch = remote.call("batch", queries);
        for (size_t bit = 0; bit < 8 * sizeof selected; ++bit) {
            CAPTURE(bit);
            REQUIRE(batch.as<sacache_event>(2 * bit).result == SACACHE_HIT);
            REQUIRE(batch.as<sacache_event>(2 * bit + 1).result ==
                    (bytes_of(selected)[bit / 8] ? -ENODATA : SACACHE_HIT));
        }
        CHECK(batch.as<sacache_event>(queries.size() - 1).result == -ENODATA);
    }
}

TEST_CASE("failures have the same codes through the agent and on the wire")
{
    FakeFabric rig({.hosts = 16});
    rig.start_agent();
    for (const Command& command : {rig.plain(), without_agent(rig.plain())}) {
        Remote remote(command);
        CHECK(remote.resolve(query_to(99)) == -ENXIO);
        rig.gate().set_fault({.busy = true});
        CHECK(remote.resolve(query_to(2)) == -EBUSY);

        rig.gate().set_fault({.silent = true});
        auto hasty = query_to(3);
        hasty.timeout_ms = 200;
        const auto began = Clock::now();
        CHECK(remote.resolve(hasty) == -ETIMEDOUT);
        CHECK(Clock::now() - began >= 200ms);
        rig.gate().set_fault({.twice = true});
        for (const int host : {4, 5})
            CHECK(is_path_to(remote.call("resolve", query_to(host)).as<ibv_path_record>(), host));
        rig.gate().set_fault({});
    }
}

TEST_CASE("a batch gives each query its own result, with an agent and without")
{
    FakeFabric rig({.hosts = 700});
    rig.configure(no_replicas);
    rig.start_agent();
    auto queries = queries_to(701);
    queries[10].mask = 0;
    for (const Command& command : {rig.plain(), without_agent(rig.plain())}) {
        const Returned batch = Remote(command).call("batch", queries);
        CHECK(batch.result == 699);
        CHECK(batch.as<sacache_event>(10).result == -EINVAL);
        CHECK(batch.as<sacache_event>(700).result == -ENXIO);
        int right = 0;
        for (int host = 0; host < 700; ++host)
            right += is_path_to(batch.as<sacache_event>(host).path, host);
        CHECK(right == 699);
    }
}

TEST_CASE("a long run of hits in a batch is counted, and each query that breaks it gets its own result")
{
    FakeFabric rig({.hosts = 700});
    REQUIRE(rig.sacache({"warm"}).status == 0);
    take_path_queries(rig);
    auto queries = queries_to(700);
    queries[300].reserved = 1;
    queries[400].mode = SACACHE_OFF;
    queries[500].size += 8;
    Remote remote(rig.plain());
    const Returned batch = remote.call("batch", queries);
    CHECK(batch.result == 698);
    for (int host = 0; host < 700; ++host) {
        CAPTURE(host);
        const auto event = batch.as<sacache_event>(host);
        REQUIRE(event.result == (host == 300   ? -E2BIG
                                 : host == 400 ? SACACHE_FETCHED
                                 : host == 500 ? -EINVAL
                                               : SACACHE_HIT));
        REQUIRE((event.result < 0 || is_path_to(event.path, host)));
    }
    CHECK(remote.counters().hits == 697);
    CHECK(take_path_queries(rig) == 1);
}

TEST_CASE("submitting never waits, and each miss ends in one event on the descriptor")
{
    FakeFabric rig;
    rig.start_agent();
    Remote remote(rig.plain());
    CHECK(remote.has_no_event());
    rig.gate().set_fault({.silent = true});
    for (int host = 1; host <= 20; ++host)
        CHECK(remote.call("submit", query_to(host), context_of(host)).result == SACACHE_PENDING);
    CHECK(remote.has_no_event());

    rig.gate().set_fault({});
    std::set<void*> ended;
    for (int count = 0; count < 20; ++count) {
        const sacache_event event = remote.next_event();
        CHECK(event.type == SACACHE_EVENT_RESOLVED);
        CHECK(event.result == SACACHE_FETCHED);
        CHECK(is_path_to(event.path, static_cast<int>(reinterpret_cast<uintptr_t>(event.context))));
        ended.insert(event.context);
    }
    CHECK(ended.size() == 20);
    CHECK(remote.call("submit", query_to(1), context_of(1)).result == SACACHE_HIT);
    CHECK(remote.has_no_event());
    CHECK(remote.call("submit-for-event", query_to(1), context_of(1)).result == SACACHE_PENDING);
    CHECK(remote.next_event().result == SACACHE_HIT);
}

TEST_CASE("closing drops what is pending, and ends a blocked call")
{
    FakeFabric rig;
    rig.start_agent();
    rig.gate().set_fault({.silent = true});
    for (const Command& command : {without_agent(rig.plain()), rig.plain()}) {
        Remote remote(command);
        take_path_queries(rig);
        remote.call("begin resolve", query_to(1));
        REQUIRE(eventually([&] { return rig.gate().traffic().paths() > 0; }));
        CHECK(remote.call("submit", query_to(2), context_of(2)).result == SACACHE_PENDING);
        CHECK(remote.call("close").result == 0);
        CHECK(remote.call("finish").result == -ECANCELED);
        CHECK(remote.process().finish().status == 0);
    }
}

TEST_CASE("a query whose agent is killed is answered from the wire")
{
    FakeFabric rig;
    Process& agent = rig.start_agent();
    Remote remote(rig.plain());
    rig.gate().set_fault({.silent = true});
    remote.call("submit", query_to(6), context_of(6));
    REQUIRE(eventually([&] { return rig.gate().traffic().paths() > 0; }));
    agent.kill();
    rig.gate().set_fault({});
    CHECK(is_path_to(remote.next_event().path, 6));
}

TEST_CASE("threads share a port")
{
    FakeFabric rig;
    rig.configure(no_replicas);
    rig.start_agent();
    CHECK(Remote(rig.plain()).call("threads", queries_to(100)).result == 0);
    CHECK(rig.gate().traffic().paths() >= 100);
    CHECK(rig.gate().traffic().paths() < 200);
}

TEST_CASE("a forked child uses the port, and leaves the parent's requests and events alone")
{
#ifdef __SANITIZE_THREAD__
    return skip("ThreadSanitizer allows no thread in the child of a program that has threads");
#endif
    FakeFabric rig;
    rig.start_agent();
    for (const Command& command : {rig.plain(), without_agent(rig.plain())}) {
        Remote remote(command);
        remote.call("submit-for-event", query_to(1), context_of(1));
        REQUIRE(remote.resolve(query_to(2)) == SACACHE_FETCHED);
        rig.gate().set_fault({.delay = 300ms});
        remote.call("submit", query_to(3), context_of(3));

        const std::string in_child = Remote::line("event", 0) + ";" +
                                     Remote::line("submit", query_to(4), context_of(4)) + ";" +
                                     Remote::line("event", 50'000) + ";close";
        CHECK(remote.call("in-child", in_child).result == -ETIME);
        CHECK(remote.next_reply().result == SACACHE_PENDING);
        CHECK(is_path_to(remote.next_reply().as<sacache_event>().path, 4));
        CHECK(remote.next_reply().result == 0); // Of its close.
        CHECK(remote.next_reply().result == 0);

        CHECK(is_path_to(remote.next_event().path, 1));
        CHECK(is_path_to(remote.next_event().path, 3));
        CHECK(remote.has_no_event());
        rig.gate().set_fault({});
    }
}

TEST_CASE("after warming, a hit makes no system call and no allocation")
{
    FakeFabric rig;
    Remote remote(rig.plain());
    CHECK(remote.call("warm", sacache_warm_request{sizeof(sacache_warm_request)}).result >= 2048);
    take_path_queries(rig);
    CHECK(remote.call("sealed", queries_to(500)).result == 0);
    CHECK(take_path_queries(rig) == 0);
}

TEST_CASE("warming tells its progress and its problems, and can be cancelled")
{
    Fabric fabric;
    Remote remote(fabric.host().plain());
    sacache_warm_request request{sizeof request};
    CHECK(remote.call("warm", request, std::string("h[1-3] h7")).result >= 4);
    const Returned partial = remote.call("warm", request, std::string("h9 nowhere"));
    CHECK(partial.result == -ENOENT);
    CHECK(contains(partial.text(), "nowhere"));
    for (const int host : {1, 2, 3, 7, 9})
        CHECK(remote.resolve(query_to(host, SACACHE_CACHE_ONLY)) == SACACHE_HIT);

    REQUIRE(fabric.host().sacache({"flush"}).status == 0);
    fabric.traffic().drop(UMAD_METHOD_GET, UMAD_SA_ATTR_PATH_REC);
    fabric.traffic().drop(UMAD_SA_METHOD_GET_TABLE, UMAD_SA_ATTR_PATH_REC);
    request.context = context_of(1);
    const Returned cancelled = remote.call("warm", request, std::string("h[10-11]"));
    CHECK(cancelled.result == -ECANCELED);
    CHECK(contains(cancelled.text(), "0 of "));
    CHECK(Remote(without_agent(fabric.host().plain())).call("warm", request).result == -EHOSTDOWN);
}

TEST_CASE("on ibsim the agent, the wire and the cache all give OpenSM's own record")
{
    Fabric fabric;
    Host& host = fabric.host();
    const auto truth = bytes_of(host.plain_client().ask(path_by_gid(host.gid(), Fabric::gid(9))).path());
    Remote remote(host.plain());
    for (const int mode : {SACACHE_CACHED, SACACHE_OFF, SACACHE_CACHED, SACACHE_REFRESH})
        CHECK(bytes_of(remote.call("resolve", query_to(9, mode)).as<ibv_path_record>()) == truth);
    CHECK(remote.resolve(query_to(99, SACACHE_OFF)) == -ENXIO);

    // It returns from main with a request on the wire.
    fabric.traffic().drop(UMAD_METHOD_GET, UMAD_SA_ATTR_PATH_REC);
    remote.call("submit", query_to(9, SACACHE_OFF), context_of(9));
    CHECK(remote.process().finish().status == 0);
}

TEST_CASE("an invalidated path is asked for again, and others stay")
{
    FakeFabric rig;
    Remote remote(rig.plain());
    CHECK(remote.call("invalidate", path_to(5)).result == 0);
    CHECK(rig.agent_pid() == 0);

    REQUIRE(remote.call("warm", sacache_warm_request{sizeof(sacache_warm_request)}).result > 0);
    CHECK(remote.call("invalidate", path_to(5)).result == 0);
    CHECK(remote.resolve(query_to(5, SACACHE_CACHE_ONLY)) == -ENODATA);
    CHECK(remote.resolve(query_to(6)) == SACACHE_HIT);
    CHECK(remote.resolve(query_to(5)) == SACACHE_FETCHED);
}

TEST_CASE("an ordinary user's invalidations are limited, and root's are not")
{
    if (geteuid() != 0)
        return skip("it needs root, to become another user");
    FakeFabric rig({.hosts = 16});
    chmod(rig.directory().c_str(), 0755);
    chmod(rig.device_path(0).c_str(), 0666);
    rig.start_agent();
    Remote root(rig.plain());
    Remote user(rig.plain());
    REQUIRE(user.call("become", uid_t{65534}).result == 0);

    int allowed = 0;
    CHECK(eventually([&] {
        int result = 0;
        for (int burst = 0; burst < 50 && result == 0; ++burst)
            allowed += (result = user.call("invalidate", path_to(5)).result) == 0;
        return result == -EAGAIN;
    }));
    CHECK(allowed >= 64);
    CHECK(eventually([&] { return user.call("invalidate", path_to(5)).result == 0; }));
    for (int count = 0; count < 2 * 64; ++count)
        REQUIRE(root.call("invalidate", path_to(5)).result == 0);
}

TEST_CASE("null, undersized and nonsensical arguments are refused")
{
    FakeFabric rig({.hosts = 16});
    const Outcome outcome = run(rig.plain({build_path("tests/integration/api/bad-arguments")}));
    CHECK(outcome.out == "done\n");
    CHECK(outcome.status == 0);
}

} // namespace sacache::test
