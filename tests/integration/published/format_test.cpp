#include "agent/config/config.hpp"
#include "agent/published/acceptance.hpp"
#include "agent/published/loading.hpp"
#include "agent/relay/datagram.hpp"
#include "integration/published/example.hpp"
#include "publish/output.hpp"
#include "support/files.hpp"

#include <doctest/doctest.h>
#include <filesystem>

namespace sacache::test {
namespace {

using doctest::Contains;
using namespace publish;

// By their paths below the directory.
std::map<std::string, std::string> files_below(const std::string& directory)
{
    std::map<std::string, std::string> files;
    for (const auto& file : std::filesystem::recursive_directory_iterator(directory))
        if (file.is_regular_file() && file.path().filename() != ".lock")
            files[file.path().lexically_relative(directory)] = read_file(file.path());
    return files;
}

published::Offer offer_of(WallTime generation, WallTime confirmed_at, Millis now)
{
    // The host's monotonic clock is its wall clock here.
    return {{{.generation = generation, .confirmed_at = confirmed_at}}, now, now};
}

} // namespace

TEST_CASE("the stored generation of format 1 is read, and written again byte for byte")
{
    const auto stored = files_below(source_path("tests/integration/published/generation-1"));
    const Generation example = example_generation();
    const TempDir directory;
    OutputDirectory(directory.path()).write(example, example_key());
    CHECK(files_below(directory.path()) == stored);

    const Manifest manifest = decode_manifest(stored.at("manifest"), std::vector{example_key().public_key()});
    CHECK(manifest.pass.generation == example.pass.generation);
    CHECK(manifest.pass.confirmed_at == example.pass.confirmed_at);
    CHECK(manifest.pass.equivalence == example.pass.equivalence);
    const ViewFiles& view = view_for(example_host(3), manifest);
    CHECK(view.directory() == "ffff");
    CHECK(decode_ports(stored.at(view.path_of(view.ports))) == example.views[0].ports);
    CHECK(decode_nodes(stored.at(view.path_of(view.nodes))).at(4).description == "h5");
    const FileRef tables = decode_classes(stored.at(view.path_of(view.classes))).at(0);
    CHECK(decode_tables(stored.at(view.path_of(tables)), 6) == example.views[0].classes[0]);
    CHECK(example.views[0].classes[0].columns.size() == 1);
    CHECK_THROWS_WITH(decode_tables(stored.at(view.path_of(tables)), 7), "does not match the directory of ports");
}

TEST_CASE("a manifest with any byte changed, or cut anywhere, is refused")
{
    const std::string good = encode_manifest(encode_files(example_generation(), [](auto&&...) {}), example_key());
    const std::vector trusted{example_key().public_key()};
    for (size_t at = 0; at < good.size(); ++at) {
        std::string bad = good;
        bad[at] ^= 1;
        CHECK_THROWS_AS(decode_manifest(bad, trusted), BadFormat);
        CHECK_THROWS_AS(decode_manifest(good.substr(0, at), trusted), BadFormat);
    }
    std::string later = good;
    later[11] = 2;
    CHECK_THROWS_WITH(decode_manifest(later, trusted), "has format 2, and this sacache reads format 1");
}

TEST_CASE("a host's replica has its own source, and no path to itself, to the donor, or by an ambiguous LID")
{
    const Generation example = example_generation();
    const std::vector<ReplicaContents> replicas = replicas_for(example_host(3), example);
    REQUIRE(replicas.size() == 2);
    CHECK(replicas[0].answers_slid);
    CHECK(replicas[1].path_class.query().mask() == (sacache::path_mask::pkey | sacache::path_mask::service_id));
    std::vector<std::pair<RecordWords, bool>> paths;
    for (const ReplicaPath& path : replicas[0].paths)
        paths.emplace_back(path.record, path.answers_dlid);
    CHECK(paths == decltype(paths){{example_path(3, Guid{0x101}, Lid{1}, 0x83), true},
                                   {example_path(3, Guid{0x104}, Lid{4}, 0x83), false},
                                   {example_path(3, Guid{0x105}, Lid{5}, 0x84), true},
                                   {example_path(3, Guid{0x904}, Lid{4}, 0x83), false}});

    const ReplicaContents with_alias = replicas_for(example_host(4), example)[0];
    CHECK_FALSE(with_alias.answers_slid);
    CHECK(with_alias.paths.size() == 3);
}

TEST_CASE("a host that differs from its entry in any way gets no replica")
{
    const auto refusal = [](auto change) -> std::string {
        PortState host = example_host(3);
        change(host);
        try {
            replicas_for(host, example_generation());
        } catch (const NotForHost& error) {
            return error.what();
        }
        return "";
    };
    CHECK(contains(refusal([](PortState& host) { host.prefix += 1; }), "another subnet, with prefix"));
    CHECK(contains(refusal([](PortState& host) { host.sm_lid = Lid{2}; }), "its SM has LID 1"));
    CHECK(contains(refusal([](PortState& host) { host.lmc = 1; }), "LMC 0"));
    CHECK(contains(refusal([](PortState& host) { host.lid = Lid{9}; }), "with LID 3, not 9"));
    CHECK(contains(refusal([](PortState& host) { host.guid = Guid{7}; }), "does not list this port"));
    CHECK(contains(refusal([](PortState& host) { host.pkeys[0] = PKey{0x7fff}; }), "P_Keys (7fff)"));
    CHECK(contains(refusal([](PortState& host) { host.pkeys[9] = PKey{0x8001}; }), "P_Keys (8001-ffff)"));
    CHECK(contains(refusal([](PortState& host) { host = example_host(1); }), "in no class"));
    CHECK(refusal([](PortState& host) { host.pkeys = {PKey{0x8000}, PKey{0xffff}}; }).empty());
}

TEST_CASE("a table leaves out, and counts, the paths that the format cannot hold")
{
    std::vector<Port> ports;
    std::vector<RecordWords> paths;
    for (unsigned n = 1; n <= 256; ++n) {
        ports.push_back({Guid{0x100 + n}, Lid(n)});
        paths.push_back(example_path(2, Guid{0x100 + n}, Lid(n), n));
    }
    paths.push_back(example_path(2, Guid{0x105}, Lid{6}, 1));
    paths.push_back(example_path(2, Guid{7}, Lid{6}, 1));
    paths.push_back(example_path(3, Guid{0x105}, Lid{5}, 1));
    HostClass host_class{Guid{0x102}};
    CHECK(TableMaker(example_host(1).prefix, ports).add(host_class, {}, paths) == 4);
    CHECK(host_class.columns[0][4] == 5);
    CHECK(host_class.columns[0][254] == 255);
    CHECK(host_class.columns[0][255] == 0);
}

TEST_CASE("an output directory keeps two generations and other people's files, and has one writer")
{
    const TempDir directory;
    OutputDirectory output(directory / "a/b");
    CHECK_THROWS_WITH(OutputDirectory(directory / "a/b"), Contains("another publisher writes to"));
    Generation generation = example_generation();
    std::set<std::filesystem::file_time_type> times;
    for (const size_t files : {5, 7, 7, 7}) {
        generation.views[0].nodes[0].description += '!';
        output.write(generation, example_key());
        CHECK(files_below(directory / "a/b").size() == files);
        write_file(directory / "a/b/ffff/notes", "");
        times.insert(
            std::chrono::floor<std::chrono::seconds>(std::filesystem::last_write_time(directory / "a/b/manifest")));
    }
    // Or a server would give two manifests the same ETag.
    CHECK(times.size() == 4);
}

TEST_CASE("keys are made once, read as people save them, and never taken for each other")
{
    const TempDir directory;
    const PublicKey key = SigningKey::create(directory / "key").public_key();
    CHECK(SigningKey::read(directory / "key").public_key() == key);
    CHECK(read_public_keys(directory / "key.pub") == std::vector{key});
    CHECK_THROWS_WITH(SigningKey::create(directory / "key"), Contains("exists already"));
    CHECK_THROWS_WITH(read_public_keys(directory / "key"), Contains("key:1: this is the signing key"));
    chmod((directory / "key.pub").c_str(), 0600);
    CHECK_THROWS_WITH(SigningKey::read(directory / "key.pub"), Contains("is not a signing key"));
    chmod((directory / "key").c_str(), 0644);
    CHECK_THROWS_WITH(SigningKey::read(directory / "key"), Contains("other users can read it"));

    const PublicKey other = example_key().public_key();
    CHECK(parse_public_keys("\xef\xbb\xbf# old\r\n\r\n" + key_text(key) + " # 2026\r\n\t" + key_text(other), "f") ==
          std::vector{key, other});
    CHECK_THROWS_WITH(parse_public_keys("# none\n", "f"), "f has no public key");
    CHECK_THROWS_WITH(parse_public_keys("\n" + key_text(key).substr(0, 40), "f"), Contains("f:2: this is not"));
}

TEST_CASE("[published] takes URLs of directories, and says what is wrong with anything else")
{
    const auto parse = [](const std::string& keys) { return parse_config("[published]\n" + keys, "f").published; };
    const std::string key = "public_key_file = '/k'\n";
    CHECK_FALSE(parse_config("", "f").published);
    CHECK(parse(key + "urls = ['HTTP://a/b/', 'file:///c']")->urls ==
          std::vector<std::string>{"HTTP://a/b", "file:///c"});
    for (const std::string url : {"ftp://a", "/srv/tables", "file://a/b", "http://", "http:///a", "http://a/b c"})
        CHECK_THROWS_WITH(parse(fmt::format("{}urls = '{}'", key, url)), Contains("is not the URL of a directory"));
    CHECK_THROWS_WITH(parse(key), Contains("expected 1 to 32 URLs"));
    CHECK_THROWS_WITH(parse(key + "url = 'http://a'"), Contains("did you mean \"urls\""));
    CHECK_THROWS_WITH(parse("urls = 'http://a'"), Contains(".pub file"));
    CHECK_THROWS_WITH(parse_config("replicas = 0\n[published]\nurls = 'http://a'\n" + key, "f"),
                      Contains("must not be 0"));
}

TEST_CASE("a generation is served past 30 s only if the publisher's confirmation and the port's notices overlap")
{
    using Verdict = published::Acceptance::Verdict;
    constexpr Millis max_age = 900'000;
    published::Acceptance acceptance;
    acceptance.doubt(500'000);
    CHECK(acceptance.judge(offer_of(200'000, 499'000, 500'000), 500'000, max_age) == Verdict::accepted);
    CHECK(acceptance.judge(offer_of(200'000, 470'000, 500'000), 500'000, max_age) == Verdict::unconfirmed);
    CHECK(acceptance.may_serve(499'000, 528'999));
    CHECK_FALSE(acceptance.may_serve(499'000, 529'000));
    CHECK(acceptance.may_serve(500'000, 1'000'000));
    CHECK(acceptance.judge(offer_of(200'000, 500'000, 500'000), 1'100'000, max_age) == Verdict::too_old);

    // Another publisher's older generation counts if that publisher saw no change meanwhile.
    acceptance.installed(510'000);
    CHECK(acceptance.judge(offer_of(200'000, 509'000, 520'000), 520'000, max_age) == Verdict::superseded);
    CHECK(acceptance.judge(offer_of(200'000, 511'000, 520'000), 520'000, max_age) == Verdict::accepted);

    // A fast clock neither makes paths younger nor carries a manifest past a restart of the SM.
    const published::Offer ahead = offer_of(523'000, 524'000, 520'000);
    CHECK(ahead.asked_at == 519'000);
    CHECK(acceptance.judge(offer_of(523'000, 526'000, 520'000), 600'000, max_age) == Verdict::from_future);
    acceptance.saw(ahead);
    acceptance.flushed(521'000);
    CHECK(acceptance.judge(offer_of(523'000, 524'000, 522'000), 522'000, max_age) == Verdict::before_flush);
    CHECK(acceptance.judge(offer_of(526'000, 526'000, 522'000), 522'000, max_age) == Verdict::accepted);
}

TEST_CASE("two generations are compared by destination, whatever the order of their ports")
{
    const View view = example_generation().views[0];
    const published::PortTables before{view.ports, view.classes[0]};
    published::PortTables after = before;
    std::swap(after.ports[0], after.ports[4]);
    std::swap(after.host_class.columns[0][0], after.host_class.columns[0][4]);
    CHECK(published::changed_destinations(before, after).value().empty());

    after.ports[1].lid = Lid{9};
    after.ports[5].guid = Guid{0x905};
    after.host_class.tables[1].attributes[1][7] ^= 1;
    CHECK(published::changed_destinations(before, after) ==
          std::unordered_set{Guid{0x102}, Guid{0x904}, Guid{0x905}, Guid{0x105}});
    after.host_class.tables.pop_back();
    CHECK_FALSE(published::changed_destinations(before, after));
}

TEST_CASE("a heartbeat carries a generation in the one field that release 0.1.0 ignores there")
{
    relay::Datagram heartbeat{.epoch = 7, .first = 4, .last = 3, .heartbeat = 1'000};
    auto plain = relay::encode(heartbeat, {1});
    heartbeat.generation = 1'700'000'000'000;
    auto with_news = relay::encode(heartbeat, {1});
    plain.resize(72);
    with_news.resize(72);
    CHECK(relay::parse(plain).value().generation == 0);
    CHECK(relay::parse(with_news).value().generation == heartbeat.generation);
    std::copy_n(plain.begin() + 40, 8, with_news.begin() + 40);
    CHECK(with_news == plain);
}

} // namespace sacache::test
