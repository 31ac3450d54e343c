#include "samples.hpp"
#include "support/files.hpp"
#include "table/cache.hpp"
#include "table/files.hpp"
#include "table/writer/replica_writer.hpp"
#include "table/writer/table_writer.hpp"

#include <atomic>
#include <doctest/doctest.h>
#include <filesystem>
#include <map>
#include <thread>

namespace sacache::test {
namespace {

Framing framing_for(std::size_t records)
{
    const SaPacket request = key_to_host(0, UMAD_SA_METHOD_GET_TABLE).request();
    const auto response = response_to(request, std::vector<RecordWords>(records));
    return Framing::of(MadView(request), MadView(response), {}).value();
}

// A table in a directory of its own, and a reader of it.
struct TableFixture {
    explicit TableFixture(std::uint32_t capacity) : writer(file_access, capacity, {.port = sample_port()})
    {
        open(cache);
    }

    void open(MappedCache<Mapping>& reader) const
    {
        REQUIRE(reader.open(directory.path().c_str(), sample_port().guid));
    }
    std::string path() const { return directory / table_file.name(sample_port().guid).text; }

    bool put(unsigned host, std::uint8_t version, std::size_t count = 1, Millis asked_at = 1)
    {
        const std::vector records(count, record_to_host(host, version));
        return writer.put(key_to_host(host), framing_for(count),
                          {reinterpret_cast<const std::uint8_t*>(records.data()), count * sizeof(RecordWords)},
                          asked_at, {gid_of_host(host)});
    }

    void publish(const ReplicaWriter& replica)
    {
        Settings settings = writer.settings();
        settings.replica_count = 1;
        settings.replicas[0] = replica.header().id;
        writer.publish(settings);
    }

    TempDir directory;
    Fd fd{::open(directory.path().c_str(), O_RDONLY | O_DIRECTORY)};
    FileAccess file_access{fd.get()};
    TableWriter writer;
    MappedCache<Mapping> cache;
};

// Empty for a miss.
std::vector<RecordWords> records_for(MappedCache<Mapping>& cache, const QueryKey& key, Millis oldest = 0)
{
    Answer answer;
    if (!cache.is_open() || (cache.is_outdated() && !cache.reload()) || !cache.find(key, oldest, answer))
        return {};
    std::vector<RecordWords> records(answer.framing.records_size / sizeof(RecordWords));
    return cache.copy_records(answer, reinterpret_cast<std::uint8_t*>(records.data())) ? records : decltype(records){};
}

ReplicaContents contents_for(unsigned hosts)
{
    ReplicaContents contents{PathClass::of(key_to_host(0)), framing_for(1).for_one_record(UMAD_METHOD_GET, true),
                             framing_for(1), true};
    for (unsigned host = 0; host < hosts; ++host)
        contents.paths.push_back({record_to_host(host), 1, true});
    return contents;
}

// As records_for(), from the compact form alone.
std::vector<RecordWords> compact_records_for(MappedCache<Mapping>& cache, const QueryKey& key, Millis oldest = 0)
{
    if (!cache.is_open() || (cache.is_outdated() && !cache.reload()))
        return {};
    auto source = cache.source_for(cache.prepare(key), key);
    CompactPath path;
    if (!source || !source->set_earliest(oldest + 1) ||
        !source->find(key.fields.data(), source->prefetch(key.fields.data()), path))
        return {};
    RecordWords record = source->common();
    path.write_to(record.data());
    return {record};
}

// A replica's two ways of being read must agree.
std::vector<RecordWords> replicated_records_for(MappedCache<Mapping>& cache, const QueryKey& key)
{
    const auto records = records_for(cache, key);
    REQUIRE(compact_records_for(cache, key) == records);
    return records;
}

QueryKey key_by_lid(unsigned host)
{
    return key_of(PathQuery().from(Lid{1}).to(Lid(host + 1)), UMAD_METHOD_GET, sample_port().default_route());
}

// In place, since cutting a mapped file is no damage that a reader can survive.
void flip_bits(const std::string& path, std::size_t from, std::size_t to, int count, std::mt19937_64& random)
{
    const Fd file(open(path.c_str(), O_RDWR));
    const Mapping mapping(file.get(), to, PROT_READ | PROT_WRITE);
    while (count-- > 0)
        mapping.at<std::uint8_t>()[from + random() % (to - from)] ^= 1 << random() % 8;
}

} // namespace

TEST_CASE("the table agrees with a map through random puts, erases and flushes")
{
    TableFixture scene(4'000);
    std::map<unsigned, std::vector<RecordWords>> model;
    std::mt19937_64 random(1);
    for (int step = 0; step < 20'000; ++step) {
        const unsigned host = random() % 3'000;
        if (step % 9'000 == 8'999) {
            scene.writer.clear();
            model.clear();
        } else if (random() % 4 == 0) {
            scene.writer.erase(key_to_host(host));
            model.erase(host);
        } else {
            REQUIRE(scene.put(host, step));
            model[host] = {record_to_host(host, step)};
        }
        const unsigned probe = random() % 3'000;
        REQUIRE(records_for(scene.cache, key_to_host(probe)) ==
                (model.contains(probe) ? model[probe] : std::vector<RecordWords>{}));
        // Once in some thousands a path finds no cell.
        if (const auto compact = compact_records_for(scene.cache, key_to_host(probe)); !compact.empty())
            REQUIRE(compact == records_for(scene.cache, key_to_host(probe)));
        REQUIRE(scene.writer.size() == model.size());
    }
}

TEST_CASE("a full table evicts its oldest answer")
{
    TableFixture scene(8);
    for (unsigned host = 0; host < 10; ++host)
        REQUIRE(scene.put(host, 0));
    for (unsigned host = 0; host < 10; ++host)
        CHECK(records_for(scene.cache, key_to_host(host)).empty() == (host < 2));
    CHECK(compact_records_for(scene.cache, key_to_host(1)).empty());
}

TEST_CASE("nearly every single path keeps a compact copy while the cells grow, and loses it with its answer")
{
    constexpr unsigned hosts = 9'000;
    TableFixture scene(hosts);
    for (unsigned host = 0; host < hosts; ++host)
        REQUIRE(scene.put(host, host));
    for (unsigned host = 0; host < hosts; host += 3)
        scene.writer.erase(key_to_host(host));
    unsigned copies = 0;
    for (unsigned host = 0; host < hosts; ++host) {
        const auto compact = compact_records_for(scene.cache, key_to_host(host));
        REQUIRE((compact.empty() || (host % 3 != 0 && compact == std::vector{record_to_host(host, host)})));
        copies += compact.size();
    }
    CHECK(copies > hosts * 2 / 3 * 99 / 100);

    scene.writer.clear();
    scene.put(0, 0);
    CHECK(compact_records_for(scene.cache, key_to_host(0)).size() == 1);
    CHECK(compact_records_for(scene.cache, key_to_host(1)).empty());
}

TEST_CASE("a compact copy answers only its own shape of query, and a shape beyond the sixteenth waits for a free one")
{
    TableFixture scene(64);
    const auto key_for = [](unsigned service) {
        return key_of(PathQuery().from(gid_of_host(0)).to(gid_of_host(1)).service_id(service), UMAD_METHOD_GET, {});
    };
    const auto put = [&](unsigned service) {
        REQUIRE(scene.writer.put(key_for(service), framing_for(1), bytes_of(record_to_host(1, service)), 1, {}));
    };
    for (unsigned service = 0; service <= CellState::max_shapes; ++service)
        put(service);
    for (unsigned service = 0; service < CellState::max_shapes; ++service)
        CHECK(compact_records_for(scene.cache, key_for(service)) == std::vector{record_to_host(1, service)});
    CHECK(compact_records_for(scene.cache, key_for(16)).empty());
    CHECK(records_for(scene.cache, key_for(16)).size() == 1);

    scene.writer.erase(key_for(3));
    put(16);
    CHECK(compact_records_for(scene.cache, key_for(16)) == std::vector{record_to_host(1, 16)});
    CHECK(compact_records_for(scene.cache, key_for(3)).empty());
}

TEST_CASE("a compact copy never understates an age, and an answer that it cannot hold keeps only its slot")
{
    TableFixture scene(8);
    scene.put(1, 0, 1, 5'000);
    scene.put(2, 0, 1, 7'999);
    CHECK(compact_records_for(scene.cache, key_to_host(2), 6'999).size() == 1);
    for (const Millis oldest : {Millis{7'000}, Millis{7'999}, 2 * CellValue::max_time})
        CHECK(compact_records_for(scene.cache, key_to_host(2), oldest).empty());

    RecordWords record = record_to_host(2);
    Framing framing = framing_for(1);
    Millis asked_at = 5'000;
    SUBCASE("reserved bytes")
    {
        record[7] |= htobe64(1);
    }
    SUBCASE("another ServiceID in the answer")
    {
        record[0] = 1;
    }
    SUBCASE("another DGID in the answer")
    {
        record = record_to_host(3);
    }
    SUBCASE("another framing")
    {
        framing.rmpp.rmpp_rtime_flags ^= 8;
    }
    SUBCASE("too late")
    {
        asked_at += CellValue::max_time;
    }
    REQUIRE(scene.writer.put(key_to_host(2), framing, bytes_of(record), asked_at, {}));
    CHECK(compact_records_for(scene.cache, key_to_host(2)).empty());
    CHECK(records_for(scene.cache, key_to_host(2)) == std::vector{record});
}

TEST_CASE("the answers about one port, one group, one LID or the whole fabric are dropped, and no others")
{
    const Gid group = Gid::of(0xff12'0000'0000'0000, gid_of_host(1).guid());
    const std::vector<Subject> subjects{{gid_of_host(1), Lid{2}},
                                        {Gid::of(0xfec0'0000'0000'0000, gid_of_host(1).guid()), Lid{3}},
                                        {gid_of_host(2), Lid{2}},
                                        {group},
                                        {}};
    TableFixture scene(8);
    for (unsigned i = 0; i < subjects.size(); ++i)
        scene.writer.put(key_to_host(i), framing_for(1), bytes_of(record_to_host(i)), 1, subjects[i]);
    const auto kept = [&] {
        std::string numbers;
        for (unsigned i = 0; i < subjects.size(); ++i)
            numbers += records_for(scene.cache, key_to_host(i)).empty() ? "" : std::to_string(i);
        return numbers;
    };
    CHECK(scene.writer.erase_about(Gid::of(0, gid_of_host(1).guid())) == std::vector{Lid{2}, Lid{3}});
    CHECK(kept() == "234");
    scene.writer.erase_at(Lid{2});
    CHECK(kept() == "34");
    scene.writer.erase_about(Gid{});
    CHECK(kept() == "3");
    scene.writer.erase_about(group);
    CHECK(scene.writer.size() == 0);
}

TEST_CASE("a growing table keeps its answers together, and most of them where a reader looks first")
{
    constexpr unsigned hosts = 3'000;
    TableFixture scene(65'536);
    for (unsigned host = 0; host < hosts; ++host)
        REQUIRE(scene.put(host, 0, 1 + host % 2));
    for (unsigned host = 0; host < hosts; ++host)
        REQUIRE(records_for(scene.cache, key_to_host(host)) == std::vector(1 + host % 2, record_to_host(host)));

    const auto file = map_trusted<Mapping>(scene.directory.path().c_str(), table_file.name(sample_port().guid));
    TableReader reader;
    REQUIRE(reader.open(file.bytes()));
    const IndexState index = scene.writer.settings().index;
    unsigned stored = 0;
    unsigned prefetched = 0;
    for (std::uint32_t number = 0; number < reader.capacity(); ++number) {
        QueryKey key;
        Answer answer;
        if (!reader.read_slot(number, index.generation, key, answer))
            continue;
        REQUIRE(number < 4 * hosts);
        ++stored;
        prefetched += number - index.likely_slot(key.hash(reader.seed())) < 2;
    }
    CHECK(stored == hosts);
    CHECK(prefetched > hosts * 3 / 4);
}

TEST_CASE("an answer is found only if it is younger than the reader allows")
{
    TableFixture scene(8);
    scene.put(1, 0, 1, 1'000);
    CHECK(records_for(scene.cache, key_to_host(1), 999).size() == 1);
    CHECK(records_for(scene.cache, key_to_host(1), 1'000).empty());
}

TEST_CASE("long answers take turns in the ring, and every one that is listed is whole")
{
    TableFixture scene(1'000);
    std::map<Gid, std::size_t> sizes;
    std::mt19937_64 random(2);
    for (unsigned host = 0; host < 200; ++host) {
        const std::size_t count = sizes[gid_of_host(host)] = 2 + random() % 900;
        REQUIRE(scene.put(host, 0, count));
        scene.writer.for_each([&](const QueryKey& key, const Subject& subject) {
            REQUIRE(records_for(scene.cache, key).size() == sizes[subject.gid]);
        });
    }
    CHECK(scene.writer.size() < 20);
    CHECK_FALSE(scene.put(0, 0, 5'000));
}

TEST_CASE("readers never see a torn answer while the writer rewrites, evicts and flushes")
{
    constexpr unsigned hosts = 40;
    TableFixture scene(32);
    std::atomic<bool> done = false;
    std::atomic<long> hits = 0;
    std::atomic<long> wrong = 0;
    const auto read = [&] {
        MappedCache<Mapping> cache;
        for (unsigned host = 0; !done; host = (host + 1) % hosts) {
            if (!cache.is_open())
                cache.open(scene.directory.path().c_str(), sample_port().guid);
            for (const RecordWords& path : compact_records_for(cache, key_to_host(host)))
                wrong += path != record_to_host(host, PathView(path).traffic_class());
            const auto records = records_for(cache, key_to_host(host));
            if (records.empty())
                continue;
            ++hits;
            const std::uint8_t version = PathView(records[0]).traffic_class();
            wrong += records != std::vector(1 + version % 3, record_to_host(host, version));
        }
    };
    std::jthread first(read);
    std::jthread second(read);
    for (unsigned step = 0; step < 20'000 || hits < 20'000; ++step) {
        const std::uint8_t version = step;
        scene.put(step * 7 % hosts, version, 1 + version % 3);
        if (step % 1'000 == 999)
            scene.writer.clear();
    }
    done = true;
    CHECK(wrong == 0);
}

TEST_CASE("flipped bits in a table cause misses and never a wrong answer")
{
    constexpr unsigned hosts = 64;
    std::mt19937_64 random(3);
    int misses = 0;
    for (int round = 0; round < 40; ++round) {
        TableFixture scene(hosts);
        for (unsigned host = 0; host < hosts; ++host)
            scene.put(host, 0, 1 + host % 2);
        const Geometry geometry{.capacity = hosts};
        flip_bits(scene.path(), round % 4 == 0 ? 0 : geometry.index_offset(), geometry.ring_offset() + 4'096, 20,
                  random);
        for (unsigned host = 0; host < hosts; ++host) {
            const auto records = records_for(scene.cache, key_to_host(host));
            misses += records.empty();
            REQUIRE((records.empty() || records == std::vector(1 + host % 2, record_to_host(host))));
        }
    }
    CHECK(misses > 100);
}

TEST_CASE("each flipped bit of a compact copy causes a miss or changes nothing")
{
    constexpr unsigned hosts = 6;
    TableFixture scene(hosts);
    for (unsigned host = 0; host < hosts; ++host)
        scene.put(host, host % 3);
    const Fd file(open(scene.path().c_str(), O_RDWR));
    const Mapping mapping(file.get(), std::filesystem::file_size(scene.path()), PROT_READ | PROT_WRITE);
    unsigned misses = 0;
    for (std::size_t bit = 8 * mapping.at<Geometry>()->cells_offset(); bit < 8 * mapping.bytes().size(); ++bit) {
        mapping.at<std::uint8_t>()[bit / 8] ^= 1 << bit % 8;
        for (unsigned host = 0; host < hosts; ++host) {
            const auto records = compact_records_for(scene.cache, key_to_host(host));
            misses += records.empty();
            REQUIRE((records.empty() || records == std::vector{record_to_host(host, host % 3)}));
        }
        mapping.at<std::uint8_t>()[bit / 8] ^= 1 << bit % 8;
    }
    CHECK(misses >= hosts * 8 * (sizeof(PathCell) + sizeof(PathTuple)));
}

TEST_CASE("a damaged answer is still a miss after the table has grown")
{
    constexpr unsigned hosts = 200;
    TableFixture scene(4'000);
    for (unsigned host = 0; host < hosts; ++host)
        scene.put(host, 0);
    const std::uint32_t slots = scene.writer.settings().index.slots();
    std::mt19937_64 random(5);
    for (std::size_t number = 0; number < slots; ++number) {
        const std::size_t answer =
            Geometry{.capacity = 4'000}.slots_offset() + number * sizeof(Slot) + offsetof(Slot, answer);
        flip_bits(scene.path(), answer, answer + sizeof(Answer), 1, random);
    }
    for (unsigned host = hosts; scene.writer.settings().index.slots() == slots; ++host)
        REQUIRE(scene.put(host, 0));

    for (unsigned host = 0; host < hosts; ++host)
        REQUIRE(records_for(scene.cache, key_to_host(host)).empty());
    CHECK(records_for(scene.cache, key_to_host(hosts)).size() == 1);
}

TEST_CASE("a table is not opened if it is of another layout, cut, or writable by others")
{
    TableFixture scene(8);
    const TempDir other;
    const std::string copy = other / table_file.name(sample_port().guid).text;
    std::string bytes = read_file(scene.path());
    mode_t mode = 0600;
    const auto opens = [&] {
        write_file(copy, bytes);
        chmod(copy.c_str(), mode);
        return MappedCache<Mapping>().open(other.path().c_str(), sample_port().guid);
    };
    REQUIRE(opens());
    SUBCASE("another layout")
    {
        ++bytes[offsetof(Geometry, layout)];
    }
    SUBCASE("cut")
    {
        bytes.pop_back();
    }
    SUBCASE("empty")
    {
        bytes.clear();
    }
    SUBCASE("damaged settings")
    {
        ++bytes[offsetof(TableHeader, settings) + 20];
    }
    SUBCASE("writable by its group")
    {
        mode = 0660;
    }
    CHECK_FALSE(opens());
}

TEST_CASE("a table is live for three seconds after a beat, and not once it has been replaced")
{
    TableFixture scene(8);
    scene.writer.beat(10'000);
    CHECK(scene.cache.is_live(13'000));
    CHECK_FALSE(scene.cache.is_live(13'001));
    CHECK_FALSE(scene.cache.is_live(5'000));

    const TableWriter successor(scene.file_access, 8, {.port = sample_port()});
    CHECK_FALSE(scene.cache.is_live(10'000));
    CHECK_FALSE(scene.writer.is_intact());
    CHECK(successor.is_intact());
}

TEST_CASE("a replica answers each of its destinations by GID and by LID, in at most 24 bytes a path")
{
    constexpr unsigned hosts = 4'800;
    TableFixture scene(8);
    const ReplicaWriter replica(scene.file_access, sample_port().guid, contents_for(hosts));
    scene.publish(replica);
    for (unsigned host = 0; host < hosts; ++host) {
        REQUIRE(replicated_records_for(scene.cache, key_to_host(host)) == std::vector{record_to_host(host)});
        REQUIRE(replicated_records_for(scene.cache, key_by_lid(host)) == std::vector{record_to_host(host)});
    }
    CHECK(records_for(scene.cache, key_to_host(hosts)).empty());
    CHECK(replica.header().file_size() <= 24 * hosts);
}

TEST_CASE("a replica answers no query of another class, and none that its path does not satisfy")
{
    TableFixture scene(8);
    const ReplicaWriter replica(scene.file_access, sample_port().guid, contents_for(4));
    scene.publish(replica);
    const auto answers = [&](const PathQuery& query, Route route = sample_port().default_route()) {
        return !records_for(scene.cache, key_of(query, UMAD_METHOD_GET, route)).empty();
    };
    const PathQuery plain = PathQuery().from(gid_of_host(0)).to(gid_of_host(1));
    CHECK(answers(PathQuery(plain).reversible().path_count(1).to(Lid{2})));
    CHECK_FALSE(answers(plain, {PKey{0x8001}}));
    CHECK_FALSE(answers(PathQuery(plain).service_id(0)));
    CHECK_FALSE(answers(PathQuery(plain).pkey(PKey{0xffff})));
    CHECK_FALSE(answers(PathQuery(plain).qos_class(1)));
    CHECK_FALSE(answers(PathQuery(plain).to(Lid{3})));
}

TEST_CASE("both ways of reading a replica agree on the ends, Reversible and Preference")
{
    ReplicaContents contents = contents_for(5);
    contents.paths[1].record[6] &= ~htobe64(0x0080'0000'0000'0000);
    contents.paths[2].record[7] |= htobe64(0x0001'0000'0000'0000);
    contents.paths[3].record[5] ^= htobe64(0x0000'0100'0000'0000);
    contents.paths[4].answers_dlid = false;
    TableFixture scene(8);
    const ReplicaWriter replica(scene.file_access, sample_port().guid, contents);
    scene.publish(replica);
    const auto answered = [&](PathQuery query, bool by_lid = false, std::uint64_t prefix = link_local_prefix) {
        std::string hosts;
        for (unsigned host = 0; host < 6; ++host) {
            by_lid ? query.to(Lid(host + 1)) : query.to(Gid::of(prefix, gid_of_host(host).guid()));
            const QueryKey key = key_of(query, UMAD_METHOD_GET, sample_port().default_route());
            hosts += replicated_records_for(scene.cache, key).empty() ? "" : std::to_string(host);
        }
        return hosts;
    };
    CHECK(answered(PathQuery().from(gid_of_host(0))) == "0134");
    CHECK(answered(PathQuery().from(gid_of_host(0)).reversible()) == "034");
    CHECK(answered(PathQuery().from(Lid{1})) == "014");
    CHECK(answered(PathQuery().from(Lid{1}), true) == "01");
    CHECK(answered(PathQuery().from(gid_of_host(1))).empty());
    CHECK(answered(PathQuery().from(gid_of_host(0)), false, 0xfec0'0000'0000'0000).empty());
}

TEST_CASE("a replica of any small size, or of more than 65,536 GUIDs, gives back what it was made of")
{
    for (const unsigned hosts : {0, 1, 2, 3, 4, 7, 33, 70'000}) {
        ReplicaContents contents = contents_for(hosts);
        for (unsigned host = 0; host < hosts; ++host)
            contents.paths[host].answers_dlid = host >= 10'000 || hosts < 10'000;
        TableFixture scene(8);
        auto paths = ReplicaWriter(scene.file_access, sample_port().guid, contents).contents().paths;
        std::ranges::sort(paths, {}, [](const ReplicaPath& path) { return PathView(path.record).dgid().guid(); });
        CHECK(std::ranges::equal(paths, contents.paths, [](const ReplicaPath& a, const ReplicaPath& b) {
            return a.record == b.record && a.asked_at == b.asked_at && a.answers_dlid == b.answers_dlid;
        }));
    }
}

TEST_CASE("a replica drops one GUID, or all the GUIDs at one LID")
{
    ReplicaContents contents = contents_for(5);
    for (const unsigned alias : {3, 4})
        contents.paths[alias].record[5] = contents.paths[2].record[5];
    TableFixture scene(8);
    ReplicaWriter replica(scene.file_access, sample_port().guid, contents);
    scene.publish(replica);
    CHECK(replica.erase(gid_of_host(1).guid()) == Lid{2});
    CHECK_FALSE(replica.erase(gid_of_host(1).guid()));
    CHECK(replicated_records_for(scene.cache, key_by_lid(1)).empty());
    replica.erase(gid_of_host(3).guid());
    CHECK(replica.size() == 3);
    replica.erase_at(Lid{3});
    CHECK(replica.size() == 1);
    for (unsigned host = 0; host < 5; ++host)
        CHECK(replicated_records_for(scene.cache, key_to_host(host)).empty() == (host != 0));
}

TEST_CASE("a path that is dropped from a replica or damaged in it is a miss, and the others stay")
{
    constexpr unsigned hosts = 200;
    TableFixture scene(8);
    ReplicaWriter replica(scene.file_access, sample_port().guid, contents_for(hosts));
    scene.publish(replica);
    replica.erase_if([](const Answer& path) { return PathView(path.record).dgid() == gid_of_host(7); });
    CHECK(replica.size() == hosts - 1);
    for (unsigned host = 0; host < hosts; ++host) {
        REQUIRE(records_for(scene.cache, key_to_host(host)).empty() == (host == 7));
        REQUIRE(records_for(scene.cache, key_by_lid(host)).empty() == (host == 7));
    }

    std::mt19937_64 random(4);
    flip_bits(scene.directory / replica_name(sample_port().guid, replica.header().id).text, 0,
              replica.header().file_size(), 100, random);
    int misses = 0;
    for (unsigned host = 0; host < hosts; ++host)
        for (const QueryKey& key : {key_to_host(host), key_by_lid(host)}) {
            const auto records = records_for(scene.cache, key);
            misses += records.empty();
            REQUIRE((records.empty() || records == std::vector{record_to_host(host)}));
        }
    CHECK(misses > 20);
}

TEST_CASE("the first rule that fits the caller and the query decides, within the port's age limit")
{
    Policy policy{.max_age = 900, .rule_count = 3};
    policy.rules[0] = {.program = "srp_*", .conditions = Rule::on_program, .mode = Mode::refresh};
    policy.rules[1] = {.first_service_id = 10, .last_service_id = 20, .conditions = Rule::on_service_id, .shared = 0};
    policy.rules[2] = {.max_age = 5'000, .pkey = PKey{0x0001}, .conditions = Rule::on_pkey};
    const auto decide = [&](const Caller& caller, const PathQuery& query, PKey travels_on = PKey{0xffff}) {
        return CallerPolicy(policy, caller).decide(key_of(query, UMAD_METHOD_GET, {travels_on}));
    };
    CHECK(decide({"srp_daemon"}, PathQuery().service_id(15)).mode == Mode::refresh);
    CHECK(decide({"mpi"}, PathQuery().service_id(20)).uses_wire());
    CHECK(decide({"mpi"}, PathQuery().service_id(21)).rule == Decision::no_rule);
    CHECK(decide({"mpi"}, PathQuery()).max_age == 900);
    CHECK(decide({"mpi"}, PathQuery().pkey(PKey{0x8001})).max_age == 5'000);
    CHECK(decide({"mpi"}, PathQuery(), PKey{0x8001}).max_age == 5'000);
    policy.age_limit = 30;
    CHECK(decide({"mpi"}, PathQuery(), PKey{0x8001}).max_age == 30);
    CHECK(policy.max_served_age() == 30);
}

} // namespace sacache::test
