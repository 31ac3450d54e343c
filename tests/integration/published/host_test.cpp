// One host, and generations that the test writes itself, so that it can get each of them wrong.
#include "integration/api/remote.hpp"
#include "integration/published/web_server.hpp"
#include "publish/output.hpp"
#include "support/fake/fake_fabric.hpp"

#include <doctest/doctest.h>
#include <filesystem>
#include <nlohmann/json.hpp>

namespace sacache::test {
namespace {

constexpr int donor = 1;

Request rig_query(int host)
{
    return path_by_gid(rig_host(0).gid(), rig_host(host).gid());
}

std::string published_table(const std::vector<std::string>& urls, const std::string& key_file,
                            const std::string& poll_interval = "100ms")
{
    return "[published]\nurls = " + nlohmann::json(urls).dump() + "\npublic_key_file = '" + key_file +
           "'\npoll_interval = '" + poll_interval + "'\n";
}

struct PublishedFixture : FakeFabric {
    explicit PublishedFixture(FakeFabricOptions options = {.hosts = 200}) : FakeFabric(options), hosts(options.hosts) {}

    std::string key_file() const { return directory() + "/key.pub"; }
    std::string root() const { return directory() + "/tables"; }

    // Its agent has its notices when this returns.
    void start(std::vector<std::string> urls = {}, const std::string& settings = "audit_interval = '1h'\n",
               const std::string& more = "", const std::string& poll_interval = "100ms")
    {
        if (urls.empty())
            urls = {"file://" + root()};
        configure(settings + published_table(urls, key_file(), poll_interval) + more);
        agent = &start_agent();
        REQUIRE(eventually([&] { return port()["signals"]["notices"] == "live"; }));
    }

    // What a publisher would make of the model, in which all of the first 300 hosts are of one class.
    publish::Generation pass(const std::vector<publish::QueryKind>& kinds = {{}})
    {
        last_generation = std::max(last_generation + 1, publish::wall_now());
        publish::Generation generation{{.generation = last_generation,
                                        .confirmed_at = last_generation,
                                        .prefix = link_local_prefix,
                                        .sm_guid = Guid{FatTree::sm_port_guid},
                                        .sm_lid = Lid{rig_sm_lid}}};
        publish::View& view = generation.views.emplace_back(publish::View{{PKey{0xffff}}});
        view.classes = {{Guid{rig_host(donor).guid}}};
        for (int host = 0; host < hosts; ++host) {
            const publish::Port port{Guid{rig_host(host).guid}, Lid{rig_host(host).lid}, 0};
            view.ports.push_back(port);
            view.nodes.push_back({port.lid, port.guid, port.guid, port.guid, "published" + std::to_string(host)});
        }
        for (const publish::QueryKind& kind : kinds) {
            Request request;
            request.mad = kind.query()
                              .from(load<Gid>(rig_host(donor).gid().data()))
                              .path_count(1)
                              .request(UMAD_SA_METHOD_GET_TABLE);
            const Bytes table = ask_sa(request, donor);
            publish::TableMaker(link_local_prefix, view.ports)
                .add(view.classes[0], kind, records_in<RecordWords>(table));
        }
        const Response arrived = Client(plain()).ask(path_by_lid(2, 3, UMAD_SA_METHOD_GET_TABLE));
        generation.pass.framing.rmpp = arrived.mad().rmpp_hdr;
        gate().take_traffic();
        return generation;
    }

    void serve(const publish::Generation& generation)
    {
        output.write(generation, key);
        REQUIRE_MESSAGE(eventually([&] { return state()["generation"] == generation.pass.generation; }),
                        state().dump());
    }

    nlohmann::json json_of(Arguments arguments) const
    {
        arguments.emplace_back("--json");
        return nlohmann::json::parse(sacache(arguments).out);
    }
    nlohmann::json port(int index = 0) const { return json_of({"status"})["ports"][index]; }
    nlohmann::json state() const { return port()["published"]; }

    void expect_problem(const std::string& part)
    {
        REQUIRE_MESSAGE(eventually([&] { return contains(state().value("problem", ""), part); }), part, " is not in ",
                        state().dump());
        CHECK(eventually([&] { return contains(agent->errors(), part); }));
    }

    // The answer must be the SA's in either case.
    bool is_hit(const Request& request)
    {
        const size_t before = gate().traffic().paths();
        const Response cached_answer = Client(cached()).ask(request);
        const bool asked_nothing = gate().traffic().paths() == before;
        CHECK(cached_answer.content() == Client(plain()).ask(request).content());
        return asked_nothing;
    }
    bool is_hit(int host) { return is_hit(rig_query(host)); }

    std::string warm(int status, Arguments arguments = {}) const
    {
        arguments.insert(arguments.begin(), "warm");
        const Outcome outcome = sacache(arguments);
        CHECK_MESSAGE(outcome.status == status, outcome.out, outcome.err);
        return outcome.out + outcome.err;
    }

    int hosts;
    publish::SigningKey key = publish::SigningKey::create(directory() + "/key");
    publish::OutputDirectory output{root()};
    publish::WallTime last_generation = 0;
    Process* agent = nullptr;
};

// As many tables as a host keeps, and a class for each leaf of 20 hosts.
publish::Generation largest_pass(PublishedFixture& rig)
{
    publish::Generation generation = rig.pass();
    std::vector<publish::HostClass>& classes = generation.views[0].classes;
    // The model has more kinds of path than a table holds, or any fabric has. Only the first hosts get their true ones.
    std::ranges::replace(classes[0].columns[0], 0, 1);
    for (uint64_t service_id = 1; service_id < 8; ++service_id) {
        classes[0].tables.push_back(classes[0].tables[0]);
        classes[0].tables.back().kind.service_id = service_id;
    }
    classes.resize(2'400);
    return generation;
}

size_t bytes_served(const WebServer& server)
{
    size_t total = 0;
    std::istringstream lines(server.requests());
    std::string status, path;
    for (size_t bytes = 0; lines >> status >> bytes >> path;)
        total += bytes;
    return total;
}

} // namespace

TEST_CASE("a host fills its replicas from nginx at start, and serves the SA's own bytes without asking it")
{
    WebServer::prepare();
    PublishedFixture rig;
    WebServer server({rig.root()});
    const auto generation = rig.pass({{}, {PKey{0xffff}}});
    rig.output.write(generation, rig.key);
    rig.start({server.url()});
    REQUIRE(eventually([&] { return rig.state()["state"] == "current"; }));
    CHECK(rig.state()["paths"] == 2 * 198);

    Request with_pkey = path_by_gid(rig_host(0).gid(), rig_host(9).gid()).add_components(path_mask::pkey);
    with_pkey.path().pkey = 0xffff;
    CHECK(rig.is_hit(with_pkey));
    for (const uint8_t method : {uint8_t{UMAD_METHOD_GET}, uint8_t{UMAD_SA_METHOD_GET_TABLE}}) {
        CHECK(rig.is_hit(path_by_gid(rig_host(0).gid(), rig_host(7).gid(), method)));
        CHECK(rig.is_hit(path_by_lid(rig_host(0).lid, rig_host(8).lid, method)));
    }
    CHECK_FALSE(rig.is_hit(0));
    CHECK_FALSE(rig.is_hit(donor));
    CHECK(eventually([&] { return contains(server.requests(), "\n304 "); }));

    const auto listed = rig.json_of({"paths", "published7"})["paths"][0];
    CHECK(listed["source"] == "published");
    CHECK(listed["generation"] == generation.pass.generation);
    CHECK(rig.json_of({"paths", "published1"})["paths"][0]["source"] == "sa");
    CHECK(contains(rig.sacache({"paths", "published7"}).out, "(published)"));
    CHECK(contains(rig.sacache({"explain", "published7"}).out, "source  published in generation"));
    CHECK(rig.json_of({"explain", "published1"})["cached"]["source"] == "sa");
    CHECK(contains(rig.sacache({"status"}).out, "current, 396 paths from " + server.url()));
    CHECK(rig.gate().traffic().whole_tables == 0);

    rig.with_sa([](ModelSa& sa) { sa.set_sl(7, 12); });
    const auto verified = rig.json_of({"verify", "--rate", "100000"});
    CHECK(verified["published"] == 396);
    CHECK(verified["differences"].size() == 2);
    CHECK(verified["differences"][0]["source"] == "published");
}

TEST_CASE("https needs a certificate that ca_file vouches for")
{
    WebServer::prepare();
    PublishedFixture rig;
    WebServer server({rig.root()}, true);
    rig.start({server.url()});
    rig.expect_problem("certificate");
    rig.configure(published_table({server.url()}, rig.key_file()) + "ca_file = '" + server.certificate() + "'\n");
    REQUIRE(rig.sacache({"reload"}).status == 0);
    rig.serve(rig.pass());
    CHECK(rig.is_hit(5));

    rig.configure("");
    REQUIRE(rig.sacache({"reload"}).status == 0);
    CHECK_FALSE(rig.port().contains("published"));
    CHECK_FALSE(rig.is_hit(6));
}

TEST_CASE("each kind of bad file means ordinary misses, and a warning that names it")
{
    WebServer::prepare();
    PublishedFixture rig;
    WebServer server({rig.root()});
    rig.start({server.url()});
    int next_host = 2;
    const auto expect = [&](const std::string& problem) {
        rig.expect_problem(problem);
        CHECK(rig.state()["stale"] == true);
        CHECK_FALSE(rig.is_hit(next_host++));
    };
    const auto publish_changed = [&](auto change) {
        auto generation = rig.pass();
        change(generation);
        rig.output.write(generation, rig.key);
    };
    // The agent must never see the sound file.
    const auto publish_damaged = [&](auto damage) {
        auto generation = rig.pass();
        generation.views[0].ports.back().guid = Guid(next_host);
        const auto view = publish::encode_files(generation, [](auto&&...) {}).views[0];
        rig.agent->signal(SIGSTOP);
        rig.output.write(generation, rig.key);
        damage(rig.root() + '/' + view.path_of(view.ports));
        rig.agent->signal(SIGCONT);
    };

    expect("the manifest cannot be fetched: the server answers with status 404");
    rig.output.write(rig.pass(), publish::SigningKey({9}));
    expect("the manifest is signed with a key that is not in public_key_file");
    std::string forged = publish::encode_manifest({rig.pass().pass}, rig.key);
    forged[50] ^= 1;
    write_file(rig.root() + "/manifest", forged);
    expect("the manifest has a bad signature");
    std::filesystem::resize_file(rig.root() + "/manifest", publish::max_manifest_size + 1);
    expect("the manifest is too large");

    publish_damaged([](const std::string& file) { write_file(file, read_file(file).replace(20, 1, "x")); });
    expect("the file of ports has the wrong hash");
    publish_damaged([](const std::string& file) { std::filesystem::resize_file(file, 100); });
    expect("the file of ports is cut short");
    publish_damaged([](const std::string& file) { std::filesystem::resize_file(file, 1 << 30); });
    expect("the file of ports is too large");

    publish_changed([](auto& generation) { generation.pass.confirmed_at = generation.pass.generation += 3'600'000; });
    expect("dated in the future");
    publish_changed([](auto& generation) { generation.pass.confirmed_at = generation.pass.generation -= 3'600'000; });
    expect("older than max_age");
    publish_changed([](auto& generation) { generation.pass.confirmed_at = generation.pass.generation -= 40'000; });
    expect("may have been missed");
    publish_changed([](auto& generation) { ++generation.pass.prefix; });
    expect("it is of another subnet");
    publish_changed([](auto& generation) { generation.views[0].ports[0].guid = Guid{1}; });
    expect("it does not list this port");
    publish_changed([](auto& generation) { generation.views[0].classes[0].tables.clear(); });
    expect("withholds this port's tables");

    rig.serve(rig.pass());
    CHECK(rig.is_hit(100));
    CHECK_FALSE(rig.state().contains("problem"));
    publish_changed([](auto& generation) { generation.pass.refusal = "QoS \033is on"; });
    expect("the publisher refuses: QoS \\x1bis on");
}

TEST_CASE("a new generation replaces the paths that changed without a trap, and an older one is refused")
{
    PublishedFixture rig;
    rig.start();
    const auto first = rig.pass();
    rig.serve(first);
    // No table answers these, so they are the host's own.
    const auto with_pkey = [](int host) {
        Request request = rig_query(host).add_components(path_mask::pkey);
        request.path().pkey = 0xffff;
        return request;
    };
    CHECK_FALSE(rig.is_hit(with_pkey(5)));
    CHECK_FALSE(rig.is_hit(with_pkey(6)));
    CHECK_FALSE(rig.is_hit(donor));

    rig.with_sa([](ModelSa& sa) {
        sa.set_sl(5, 11);
        sa.set_sl(donor, 12);
    });
    rig.serve(rig.pass());
    CHECK(rig.is_hit(5));
    CHECK_FALSE(rig.is_hit(with_pkey(5)));
    CHECK(rig.is_hit(with_pkey(6)));
    CHECK_FALSE(rig.is_hit(donor));

    rig.output.write(first, rig.key);
    rig.expect_problem("an older generation");
    CHECK(rig.is_hit(5));
}

TEST_CASE("the C API is served from a generation, and its watches learn what the next one changes")
{
    PublishedFixture rig;
    rig.start();
    rig.serve(rig.pass());
    Remote program(rig.plain());
    REQUIRE(program.call("watch-path", query_to(5), context_of(1), path_to(5)).result == 0);
    CHECK(program.resolve(query_to(6)) == SACACHE_HIT);
    CHECK(rig.gate().traffic().paths() == 0);

    rig.with_sa([](ModelSa& sa) { sa.set_sl(5, 11); });
    rig.serve(rig.pass());
    CHECK(be16toh(program.next_event().path.qosclass_sl) == 11);
}

TEST_CASE("a port that has gone since the publisher asked is not taken from its generation")
{
    PublishedFixture rig;
    rig.start();
    const auto generation = rig.pass();
    rig.with_sa([](ModelSa& sa) { sa.set_up(5, false); });
    REQUIRE(eventually([&] { return rig.port()["notices"] == 1; }));
    rig.serve(generation);
    CHECK_FALSE(rig.is_hit(5));
    CHECK(rig.is_hit(6));

    rig.with_sa([](ModelSa& sa) { sa.set_up(6, false); });
    CHECK(eventually([&] { return rig.state()["paths"] == 196; }));
    CHECK_FALSE(rig.is_hit(6));
}

TEST_CASE("after a flush or a restart of the SM, nothing is accepted that the publisher has not vouched for since")
{
    PublishedFixture rig;
    rig.start({}, "audit_interval = '300ms'\n");
    rig.serve(rig.pass());
    REQUIRE(rig.sacache({"flush"}).status == 0);
    rig.expect_problem("before the last flush");
    CHECK(rig.state()["paths"] == 0);
    rig.output.confirm(publish::wall_now(), rig.key);
    REQUIRE(eventually([&] { return rig.state()["paths"] == 198; }));

    const auto before_restart = rig.pass();
    rig.restart_sa();
    REQUIRE(eventually([&] { return rig.port()["resets"] == 1; }));
    rig.output.write(before_restart, rig.key);
    CHECK(contains(rig.warm(1), "restart of the SM"));
    CHECK(rig.state()["paths"] == 0);
    rig.serve(rig.pass());
}

TEST_CASE("an audit's mismatch ends the borrowing of that generation")
{
    PublishedFixture rig;
    rig.start({}, "audit_interval = '100ms'\n");
    rig.serve(rig.pass());
    rig.with_sa([](ModelSa& sa) { sa.set_sl(5, 11); });
    Client client(rig.cached());
    REQUIRE(eventually([&] { return be16toh(client.ask(rig_query(5)).path().qosclass_sl) == 11; }));
    rig.expect_problem("the SA contradicts this generation");
    rig.output.confirm(publish::wall_now(), rig.key);
    rig.warm(1);
    CHECK(rig.state()["paths"] == 0);
    rig.serve(rig.pass());
}

TEST_CASE("a server that hangs delays no lookup, no other server and no exit")
{
    WebServer::prepare();
    PublishedFixture rig;
    WebServer hanging({rig.root()});
    WebServer working({rig.root()});
    hanging.process().signal(SIGSTOP);
    // Nothing can interrupt this one.
    std::filesystem::create_directory(rig.directory() + "/stuck");
    REQUIRE(mkfifo((rig.directory() + "/stuck/manifest").c_str(), 0600) == 0);
    rig.start({hanging.url(), "file://" + rig.directory() + "/stuck", working.url()});
    CHECK_FALSE(rig.is_hit(4));
    rig.serve(rig.pass());
    CHECK(rig.is_hit(5));
    rig.warm(0);
    // All that came before either had timed out.
    CHECK_FALSE(contains(rig.agent->errors(), hanging.url()));
    CHECK(rig.agent->kill(SIGTERM) == 0);
}

TEST_CASE("the signing key is rotated with no gap and no reload")
{
    PublishedFixture rig;
    rig.start();
    rig.serve(rig.pass());
    const publish::SigningKey old_key = std::exchange(rig.key, publish::SigningKey::create(rig.directory() + "/next"));
    const auto trust = [&](const std::string& keys) {
        write_file(rig.directory() + "/draft", keys);
        chmod((rig.directory() + "/draft").c_str(), 0644);
        std::filesystem::rename(rig.directory() + "/draft", rig.key_file());
        rig.warm(0);
        CHECK(rig.is_hit(5));
    };
    trust(read_file(rig.key_file()) + read_file(rig.directory() + "/next.pub"));
    rig.serve(rig.pass());
    trust(read_file(rig.directory() + "/next.pub"));
    CHECK_FALSE(contains(rig.agent->errors(), "key"));

    rig.output.write(rig.pass(), old_key);
    rig.expect_problem("not in public_key_file");
}

TEST_CASE("warm fetches the newest generation and its names, and asks the SA for a table only when it is forced")
{
    PublishedFixture rig;
    rig.start({}, "audit_interval = '1h'\n", "", "20s");
    CHECK(contains(rig.warm(1), "no published tables: file://"));
    CHECK(contains(rig.warm(1, {"h[2-9]"}), "no published names"));
    CHECK(contains(rig.warm(0, {"[10-12]"}), "with 3 path queries"));
    CHECK(rig.gate().traffic().whole_tables == 0);

    rig.output.write(rig.pass(), rig.key);
    CHECK(contains(rig.warm(0, {"published[0-199]"}), "Warmed 198 paths with 0 path queries"));
    CHECK(contains(rig.warm(0), "Warmed 198 paths with 0 path queries"));
    CHECK(contains(rig.warm(1, {"--pkey", "0x8300"}), "the published tables lack these paths"));
    CHECK(contains(rig.warm(0, {"published1"}), "with 1 path query"));
    CHECK(rig.is_hit(donor));
    CHECK(rig.state()["paths"] == 198);
    CHECK(rig.gate().traffic().whole_tables == 0);

    auto renamed = rig.pass();
    renamed.views[0].nodes[5].description = "login";
    rig.output.write(renamed, rig.key);
    rig.warm(0, {"login"});
    rig.with_sa([](ModelSa& sa) { sa.set_sl(5, 11); });
    CHECK(contains(rig.warm(0, {"--force", "login"}), "with 1 path query"));
    CHECK(rig.is_hit(5));
    CHECK(contains(rig.warm(0, {"--force"}), "Warmed 201 paths with 1 path query"));
    rig.warm(0);
    CHECK(rig.json_of({"explain", "9"})["cached"]["source"] == "sa");
}

TEST_CASE("a published path is as old as the publisher's question, and no snapshot keeps it")
{
    PublishedFixture rig;
    const std::string snapshot = "audit_interval = '1h'\nsnapshot = '" + rig.directory() + "/snapshot'\n";
    rig.start({}, snapshot);
    auto generation = rig.pass();
    generation.pass.generation -= 600'000;
    rig.serve(generation);
    CHECK(rig.state()["age_s"].get<double>() >= 600);
    CHECK(rig.json_of({"explain", "9"})["cached"]["age_s"].get<double>() >= 599);
    CHECK_FALSE(rig.is_hit(donor));
    REQUIRE(rig.agent->kill(SIGTERM) == 0);

    rig.configure(snapshot);
    Process& agent = rig.start_agent();
    REQUIRE(eventually([&] { return contains(agent.errors(), "paths loaded from it"); }));
    CHECK(rig.json_of({"paths", "-n", "9"})["paths"].empty());
}

TEST_CASE("each rail takes the generation that lists it, and keeps quiet about the other's")
{
    PublishedFixture rig({.hosts = 200, .ports = 3});
    publish::OutputDirectory second_output(rig.directory() + "/second");
    auto first = rig.pass();
    auto second = rig.pass();
    first.views[0].ports[2].guid = Guid{1};
    second.views[0].ports[0].guid = Guid{1};
    second.pass.sm_guid = Guid{2};
    rig.output.write(first, rig.key);
    second_output.write(second, rig.key);
    rig.start({"file://" + rig.root(), "file://" + rig.directory() + "/second"});
    CHECK(eventually([&] { return rig.port(0)["published"]["generation"] == first.pass.generation; }));
    CHECK(eventually([&] { return rig.port(2)["published"]["generation"] == second.pass.generation; }));
    CHECK_FALSE(rig.port(0)["published"].contains("problem"));
    CHECK_FALSE(rig.port(2)["published"].contains("problem"));
}

TEST_CASE("a host of 48,000 downloads less than 1 MB without names")
{
    WebServer::prepare();
    PublishedFixture rig({.hosts = 48'000});
    WebServer server({rig.root()});
    const auto generation = largest_pass(rig);
    rig.start({server.url()}, "audit_interval = '1h'\n", "", "20s");
    rig.output.write(generation, rig.key);
    rig.warm(0);
    CHECK(rig.state()["paths"] == 8 * 47'998);
    CHECK(rig.is_hit(100));
    MESSAGE("bytes served: ", bytes_served(server));
    CHECK(bytes_served(server) < 1'000'000);
}

TEST_SUITE("slow" * doctest::skip())
{
    TEST_CASE("lookups go on while a host of 48,000 installs eight tables")
    {
        PublishedFixture rig({.hosts = 48'000});
        rig.start({}, "audit_interval = '1h'\n", "", "20s");
        auto generation = largest_pass(rig);
        const std::string pid = std::to_string(rig.agent->pid());
        const auto loop_time = [&] {
            return std::stod(read_file("/proc/" + pid + "/task/" + pid + "/schedstat")) / 1e6;
        };
        // The first is a hit. The second goes through the agent's thread each time.
        Client hits(rig.cached());
        Client misses(rig.cached().with("SACACHE_MODE", "refresh"));
        const auto longest_while = [&](const auto& goes_on) {
            std::array<double, 2> longest{};
            while (goes_on())
                for (const size_t which : {0, 1}) {
                    const auto start = Clock::now();
                    REQUIRE((which == 0 ? hits : misses).ask(rig_query(5)).has_record());
                    const std::chrono::duration<double, std::milli> taken = Clock::now() - start;
                    longest[which] = std::max(longest[which], taken.count());
                }
            return "longest hit " + std::to_string(longest[0]) + " ms, miss " + std::to_string(longest[1]) + " ms";
        };
        for (int round = 0; round < 8; ++round) {
            const bool looks_up = round % 2 == 1;
            generation.pass.generation = publish::wall_now();
            rig.output.write(generation, rig.key);
            const double before = loop_time();
            // It has the agent look for a generation, and then finds nothing to warm.
            Process warm(rig.plain({sacache_program(), "warm", "0xc000"}));
            if (looks_up) {
                const auto start = Clock::now();
                const std::string during = longest_while([&] { return warm.running(); });
                // As long again with no install, which shows what the scheduler alone adds.
                const auto end = Clock::now() + (Clock::now() - start);
                MESSAGE("installing: ", during, "; idle: ", longest_while([&] { return Clock::now() < end; }));
            }
            warm.finish();
            if (!looks_up)
                MESSAGE("the agent's thread ran for ", loop_time() - before, " ms");
            CHECK(rig.state()["generation"] == generation.pass.generation);
        }
    }
}

} // namespace sacache::test
