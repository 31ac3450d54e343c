#include "agent/snapshot/saved_class.hpp"
#include "integration/warm/snapshot_fixture.hpp"

#include <boost/crc.hpp>
#include <doctest/doctest.h>

namespace sacache {
namespace {

constexpr Guid saved_port{0x0002'c903'0000'0001};

PortSnapshot fixture_snapshot()
{
    return decode_section(saved_port, decode_snapshot(test::snapshot_of_version_1()).at(saved_port));
}

} // namespace

TEST_CASE("a snapshot of version 1 is read field for field, and written again byte for byte")
{
    const PortSnapshot snapshot = fixture_snapshot();
    CHECK(snapshot.saved_at.wall == 1'700'000'000'000);
    CHECK(snapshot.saved_at.uptime == 600'000);
    CHECK(raw(snapshot.port.lid) == 2);
    CHECK(raw(snapshot.port.sm_lid) == 1);
    CHECK(raw(snapshot.port.pkeys[1]) == 0x8001);

    const Route route{PKey{0xffff}};
    const ReplicaContents& replica = snapshot.replicas.at(0);
    CHECK((replica.path_class == PathClass::of(key_of(PathQuery().service_id(0x1111), UMAD_METHOD_GET, route))));
    CHECK(replica.table_framing.length == 120);
    CHECK(replica.paths.at(0).asked_at == -5'000);
    CHECK(raw(PathView(replica.paths.at(0).record).dlid()) == 3);
    const SavedAnswer& answer = snapshot.answers.at(0);
    CHECK((answer.key == key_of(PathQuery().from(Lid{2}).to(Lid{3}), UMAD_METHOD_GET, route)));
    CHECK(answer.path.asked_at == -61'000);

    CHECK((encode_snapshot({{saved_port, encode_section(snapshot)}}) == test::snapshot_of_version_1()));
}

TEST_CASE("a snapshot with any byte changed, or cut anywhere, is refused")
{
    const std::string whole = test::snapshot_of_version_1();
    REQUIRE(whole.size() > 500);
    for (std::size_t at = 0; at < whole.size(); ++at) {
        std::string changed = whole;
        changed[at] ^= 0x10;
        CHECK_THROWS_AS(decode_snapshot(changed), BadSnapshot);
        CHECK_THROWS_AS(decode_snapshot(whole.substr(0, at)), BadSnapshot);
    }
}

TEST_CASE("a sound snapshot of another version is refused by its number")
{
    std::string file = test::snapshot_of_version_1();
    file[11] = 2;
    boost::crc_32_type crc;
    crc.process_bytes(file.data(), file.size() - 4);
    store(&file[file.size() - 4], htobe32(crc.checksum()));
    CHECK_THROWS_WITH(decode_snapshot(file), doctest::Contains("is of version 2"));
}

TEST_CASE("the time since a snapshot is the longest that a clock gives, and unknown if the clocks contradict")
{
    const BootTimestamp saved{1'000'000, 5'000, {'a'}};
    const auto since = [&](const BootTimestamp& now) { return now.since(saved).value_or(-1); };
    CHECK(since({900'000, 8'000, {'a'}}) == 3'000);
    CHECK(since({1'050'000, 8'000, {'a'}}) == 50'000);
    CHECK(since({1'050'000, 4'000, {'a'}}) == -1);
    CHECK(since({1'050'000, 8'000, {'b'}}) == 50'000);
    CHECK(since({1'007'000, 8'000, {'b'}}) == -1);
}

TEST_CASE("only a new and identical path confirms a saved one")
{
    const SavedClass saved{fixture_snapshot().replicas.at(0)};
    const auto confirms_after = [&](void (*change)(ReplicaContents&)) {
        ReplicaContents present = saved.replica;
        present.paths[0].asked_at = 100;
        change(present);
        return CurrentPaths(present, 100, 0).confirms(saved);
    };
    CHECK(confirms_after([](ReplicaContents&) {}));
    CHECK(!confirms_after([](ReplicaContents& present) { present.paths.clear(); }));
    CHECK(!confirms_after([](ReplicaContents& present) { present.paths[0].asked_at = 99; }));
    CHECK(!confirms_after([](ReplicaContents& present) { present.paths[0].record[6] ^= 1; }));
    CHECK(!confirms_after([](ReplicaContents& present) { present.paths[0].answers_dlid = false; }));
    CHECK(!confirms_after([](ReplicaContents& present) { present.answers_slid = false; }));
}

} // namespace sacache
