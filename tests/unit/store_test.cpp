#include "agent/core/store.hpp"
#include "agent/freshness/stable_periods.hpp"
#include "agent/paths/replica_contents.hpp"
#include "samples.hpp"
#include "support/files.hpp"

#include <doctest/doctest.h>

namespace sacache::test {
namespace {

RecordWords alias_of(unsigned host, unsigned alias)
{
    const RecordWords base = record_to_host(host);
    return load<RecordWords>(&PathQuery(0, load<ibv_path_record>(base.data())).to(gid_of_host(alias)).record());
}

ReplicaContents collect(const std::vector<RecordWords>& records)
{
    const PathClass plain = PathClass::of(key_to_host(0));
    const QueryKey query = replica_query(plain, sample_port());
    ReplicaCollector collector(plain, sample_port(), true);
    REQUIRE(collector.add(query, MadView(response_to(query.request(), records)), {}, 1));
    return std::move(collector).take();
}

struct StoreFixture {
    void learn(const QueryKey& key, const std::vector<RecordWords>& records, std::optional<Store::Epoch> asked_in = {},
               Millis asked_at = 2)
    {
        store.learn(key, MadView(response_to(key.request(), records)), {}, asked_at, asked_in.value_or(store.epoch()));
    }

    // The version of the first record; empty for a miss.
    std::optional<int> served(const QueryKey& key)
    {
        Answer answer;
        const auto response = store.render(key, MadView(key.request()), 0, answer);
        if (response.empty())
            return {};
        return PathView(MadView(response).record<RecordWords>()).traffic_class();
    }

    TempDir directory;
    Fd fd{open(directory.path().c_str(), O_RDONLY | O_DIRECTORY)};
    EventLoop loop;
    Store store{loop, directory.path().c_str(), {fd.get()}, 64, {sample_port(), {.max_age = forever}}};
};

QueryKey key_to_lid(unsigned host, std::uint8_t method = UMAD_METHOD_GET)
{
    return key_of(PathQuery().from(Lid{1}).to(Lid(host + 1)), method, sample_port().default_route());
}

} // namespace

TEST_CASE("a notice drops what was asked by GID, by LID, by an alias and for the whole fabric, and nothing else")
{
    StoreFixture scene;
    const QueryKey whole_fabric = replica_query(PathClass::of(key_to_host(0)), sample_port());
    scene.learn(key_to_host(1), {record_to_host(1)});
    scene.learn(key_to_lid(1), {record_to_host(1)});
    scene.learn(key_to_host(100), {alias_of(1, 100)});
    scene.learn(whole_fabric, {record_to_host(1), record_to_host(2)});
    scene.learn(key_to_host(2), {record_to_host(2)});
    REQUIRE(scene.store.entries() == 5);

    scene.store.drop_now(gid_of_host(1));
    CHECK(scene.store.entries() == 1);
    CHECK(scene.served(key_to_host(2)));
}

TEST_CASE("an answer that was in flight across its own invalidation is not stored, but another's is")
{
    StoreFixture scene;
    const Store::Epoch before = scene.store.epoch();
    scene.store.drop_now(gid_of_host(1));
    scene.learn(key_to_lid(1), {record_to_host(1)}, before);
    scene.learn(key_to_lid(2), {record_to_host(2)}, before);
    CHECK_FALSE(scene.served(key_to_lid(1)));
    CHECK(scene.served(key_to_lid(2)));

    CHECK(scene.store.install(collect({record_to_host(1), record_to_host(3)}), before, false, 8) == 1);
    CHECK_FALSE(scene.served(key_to_host(1)));

    scene.store.flush();
    scene.learn(key_to_lid(2), {record_to_host(2)}, before);
    CHECK(scene.store.entries() == 0);
}

TEST_CASE("a new answer displaces all that it contradicts, in the replica too")
{
    StoreFixture scene;
    scene.store.install(collect({record_to_host(1), record_to_host(2)}), scene.store.epoch(), false, 8);
    REQUIRE(scene.served(key_to_lid(1)) == 0);
    scene.learn(key_to_host(1), {record_to_host(1, 9)});
    CHECK(scene.served(key_to_host(1)) == 9);
    CHECK_FALSE(scene.served(key_to_lid(1)));
    CHECK(scene.served(key_to_lid(2)) == 0);
}

TEST_CASE("a refusal ends a cached answer, but BUSY does not")
{
    StoreFixture scene;
    const QueryKey key = key_to_host(1);
    scene.learn(key, {record_to_host(1)});
    const auto refuse = [&](std::uint16_t status) {
        scene.store.learn(key, MadView(make_sa_refusal(key.request(), status)), {}, 3, scene.store.epoch());
    };
    refuse(UMAD_STATUS_BUSY);
    CHECK(scene.served(key));
    refuse(sa_status(UMAD_SA_STATUS_NO_RECORDS));
    CHECK_FALSE(scene.served(key));
}

TEST_CASE("of two answers that cross, the one asked for later stays")
{
    StoreFixture scene;
    scene.learn(key_to_host(1), {record_to_host(1, 2)}, {}, 20);
    scene.learn(key_to_host(1), {record_to_host(1, 1)}, {}, 10);
    CHECK(scene.served(key_to_host(1)) == 2);
}

TEST_CASE("a replica does not answer by LID where alias GUIDs would give the SA several records")
{
    StoreFixture scene;
    std::vector records{record_to_host(0), record_to_host(1), alias_of(1, 100), record_to_host(2)};
    scene.store.install(collect(records), scene.store.epoch(), false, 8);
    CHECK(scene.served(key_to_host(100)));
    CHECK_FALSE(scene.served(key_to_lid(1)));
    CHECK(scene.served(key_to_lid(2)));

    records.push_back(alias_of(0, 101));
    scene.store.install(collect(records), scene.store.epoch(), false, 8);
    CHECK(scene.served(key_to_host(2)));
    CHECK_FALSE(scene.served(key_to_lid(2)));
}

TEST_CASE("a replica's answer is the SA's single answer, byte for byte")
{
    StoreFixture scene;
    scene.store.install(collect({record_to_host(1), record_to_host(2), record_to_host(3), record_to_host(4)}),
                        scene.store.epoch(), false, 8);
    for (const QueryKey& key : {key_to_host(2), key_to_lid(2, UMAD_SA_METHOD_GET_TABLE)}) {
        Answer answer;
        CHECK(scene.store.render(key, MadView(key.request()), 0, answer) ==
              response_to(key.request(), {record_to_host(2)}));
    }
}

TEST_CASE("an audit confirms no answer that is older than the ones compared, until the periods meet")
{
    StablePeriods periods;
    const auto latest = [&] { return std::pair<Millis, Millis>(periods.latest().from, periods.latest().until); };
    periods.add({10, 100});
    periods.add({50, 130});
    CHECK(latest() == std::pair<Millis, Millis>(10, 130));
    periods.add({135, 160});
    CHECK(latest() == std::pair<Millis, Millis>(135, 160));
    periods.add({120, 170});
    CHECK(latest() == std::pair<Millis, Millis>(10, 170));
}

TEST_CASE("readers take a confirmation for its own class and period only")
{
    const auto for_service = [](std::uint64_t id, unsigned host) {
        return key_of(PathQuery().from(gid_of_host(0)).to(gid_of_host(host)).service_id(id), UMAD_METHOD_GET, {});
    };
    StoreFixture scene;
    scene.store.publish(sample_port(), {.max_age = forever, .audit_age = 30});
    const auto is_due = [&](const QueryKey& key, Millis asked_at, Millis now) {
        const Cache& cache = *scene.store.cache();
        return cache.is_audit_due(cache.prepare(key), {.asked_at = asked_at}, now);
    };
    CHECK_FALSE(is_due(for_service(1, 5), 100, 129));
    CHECK(is_due(for_service(1, 5), 100, 130));

    scene.store.confirm(audit_class_of(for_service(1, 2)), 100, 200);
    CHECK_FALSE(is_due(for_service(1, 5), 100, 199));
    CHECK(is_due(for_service(1, 5), 100, 200));
    CHECK(is_due(for_service(1, 5), 99, 199));
    for (std::uint64_t id = 2; id < 500; ++id)
        REQUIRE(is_due(for_service(id, 5), 100, 199));
    CHECK(is_due(replica_query(PathClass::of(for_service(1, 5)), sample_port()), 100, 199));
}

} // namespace sacache::test
