#include "mad/notice.hpp"
#include "mad/request_shape.hpp"
#include "samples.hpp"

#include <doctest/doctest.h>

namespace sacache::test {
namespace {

constexpr std::uint64_t known_path_bits = ((1 << 23) - 1) & ~(1 << 7);

std::optional<QueryKey> key_from(const SaPacket& request, Route route = sample_port().default_route())
{
    QueryKey key;
    return KeyMaker().make(MadView(request), route, key) ? std::optional(key) : std::nullopt;
}

bool is_cached(const PathQuery& query, std::uint8_t lmc = 0)
{
    return key_of(query, UMAD_METHOD_GET, {}).is_cacheable(sample_port(lmc));
}

std::optional<Framing> framing_of(const SaPacket& request, const std::vector<std::uint8_t>& response)
{
    return Framing::of(MadView(request), MadView(response), {});
}

// Both are path queries, and differ at most in the destination's GUID and LID.
bool have_one_shape(QueryKey one, QueryKey other)
{
    for (QueryKey* key : {&one, &other}) {
        key->fields[QueryKey::guid_word] = 0;
        key->fields[QueryKey::lid_word] &= ~QueryKey::dlid_bits();
    }
    return one.is_path() && one == other;
}

} // namespace

TEST_CASE("each bit of a PathRecord's mask selects the field that rdma-core's struct has there")
{
    const auto selected = [](std::uint64_t mask) {
        return load<ibv_path_record>(RecordType::of(UMAD_SA_ATTR_PATH_REC)->selected_bits(mask).value().data());
    };
    const auto equals = [](const ibv_path_record& a, const ibv_path_record& b) {
        return std::ranges::equal(bytes_of(a), bytes_of(b));
    };
    const ibv_gid all_ones{.global = {~0ULL, ~0ULL}};
    CHECK(equals(selected(path_mask::service_id), {.service_id = ~0ULL}));
    CHECK(equals(selected(path_mask::dgid), {.dgid = all_ones}));
    CHECK(equals(selected(path_mask::sgid), {.sgid = all_ones}));
    CHECK(equals(selected(path_mask::dlid), {.dlid = 0xffff}));
    CHECK(equals(selected(path_mask::slid), {.slid = 0xffff}));
    CHECK(equals(selected(path_mask::raw_traffic), {.flowlabel_hoplimit = htobe32(0x8000'0000)}));
    CHECK(equals(selected(path_mask::flow_label), {.flowlabel_hoplimit = htobe32(0x0fff'ff00)}));
    CHECK(equals(selected(path_mask::hop_limit), {.flowlabel_hoplimit = htobe32(0xff)}));
    CHECK(equals(selected(path_mask::traffic_class), {.tclass = 0xff}));
    CHECK(equals(selected(path_mask::reversible), {.reversible_numpath = 0x80}));
    CHECK(equals(selected(path_mask::path_count), {.reversible_numpath = 0x7f}));
    CHECK(equals(selected(path_mask::pkey), {.pkey = 0xffff}));
    CHECK(equals(selected(path_mask::qos_class), {.qosclass_sl = htobe16(0xfff0)}));
    CHECK(equals(selected(path_mask::sl), {.qosclass_sl = htobe16(0xf)}));
    CHECK(equals(selected(path_mask::mtu_selector | path_mask::rate), {.mtu = 0xc0, .rate = 0x3f}));
    CHECK(equals(selected(path_mask::mtu | path_mask::rate_selector), {.mtu = 0x3f, .rate = 0xc0}));
    CHECK(equals(selected(path_mask::lifetime_selector), {.packetlifetime = 0xc0}));
    CHECK(equals(selected(path_mask::lifetime | path_mask::preference), {.packetlifetime = 0x3f, .preference = 0xff}));
}

TEST_CASE("flipping a bit of the record changes the key exactly if the mask selects it")
{
    std::mt19937_64 random(1);
    for (int round = 0; round < 5'000; ++round) {
        ibv_path_record record;
        fill_randomly(record, random);
        const std::uint64_t mask = random() & known_path_bits;
        const SaPacket request = PathQuery(mask, record).request(UMAD_METHOD_GET);
        SaPacket flipped = request;
        const unsigned bit = random() % (8 * sizeof record);
        flipped.data[bit / 8] ^= 1 << bit % 8;

        const RecordWords selected = RecordType::of(UMAD_SA_ATTR_PATH_REC)->selected_bits(mask).value();
        const bool is_selected = bytes_of(selected)[bit / 8] >> bit % 8 & 1;
        REQUIRE((key_from(request).value() != key_from(flipped).value()) == is_selected);
        REQUIRE(key_from(key_from(request)->request()) == key_from(request));
    }
}

TEST_CASE("the method and the P_Key that a request travels on are part of its key")
{
    const SaPacket get = key_to_host(1).request();
    CHECK(key_from(get) != key_from(key_to_host(1, UMAD_SA_METHOD_GET_TABLE).request()));
    CHECK(key_from(get) != key_from(get, {PKey{0x8001}}));
}

TEST_CASE("a request that is not a plain query has no key")
{
    SaPacket request = key_to_host(1).request();
    REQUIRE(key_from(request));
    SUBCASE("with an SM_Key")
    {
        request.sm_key[7] = 1;
    }
    SUBCASE("of another class version")
    {
        request.mad_hdr.class_version = 1;
    }
    SUBCASE("with a status")
    {
        request.mad_hdr.status = htobe16(1);
    }
    SUBCASE("in an RMPP transfer")
    {
        request.rmpp_hdr.rmpp_rtime_flags = UMAD_RMPP_FLAG_ACTIVE;
    }
    SUBCASE("with a reserved mask bit")
    {
        request.comp_mask |= htobe64(1 << 7);
    }
    SUBCASE("with an unknown mask bit")
    {
        request.comp_mask |= htobe64(1ULL << 40);
    }
    SUBCASE("of another method")
    {
        request.mad_hdr.method = UMAD_METHOD_SET;
    }
    SUBCASE("of another attribute")
    {
        request.mad_hdr.attr_id = htobe16(UMAD_SA_ATTR_NODE_REC);
    }
    CHECK_FALSE(key_from(request));
}

TEST_CASE("only paths from this port to a unicast destination on its subnet are cacheable")
{
    const Gid own = gid_of_host(0);
    CHECK(is_cached(PathQuery().from(own).to(gid_of_host(1))));
    CHECK(is_cached(PathQuery().from(own)));
    CHECK(is_cached(PathQuery().from(Lid{7}).to(Lid{9}), 2));
    CHECK_FALSE(is_cached(PathQuery().from(Lid{8}).to(Lid{9}), 2));
    CHECK_FALSE(is_cached(PathQuery().to(gid_of_host(1))));
    CHECK_FALSE(is_cached(PathQuery().from(gid_of_host(2)).to(gid_of_host(1))));
    CHECK_FALSE(is_cached(PathQuery().from(own).from(Lid{5}).to(gid_of_host(1))));
    CHECK_FALSE(is_cached(PathQuery().from(own).to(Gid::of(0xff12'401b'ffff'0000, Guid{1}))));
    CHECK_FALSE(is_cached(PathQuery().from(own).to(Gid::of(0xfec0'0000'0000'0001, Guid{1}))));
    CHECK_FALSE(is_cached(PathQuery().from(own).to(first_multicast_lid)));
}

TEST_CASE("only an address that reaches the SA has a route, which holds the P_Key's value")
{
    const PortState port = sample_port();
    ib_mad_addr_t address = port.address_of_sa({PKey{0x8001}, 3}).value();
    CHECK(address.pkey_index == 1);
    REQUIRE(port.route_to_sa(address) == Route{PKey{0x8001}, port.sm_sl});
    REQUIRE(port.route_to_sa(port.with_grh_to_sa(address)) == port.route_to_sa(address));
    SUBCASE("another LID")
    {
        address.lid = htobe16(5);
    }
    SUBCASE("another QP")
    {
        address.qpn = htobe32(2);
    }
    SUBCASE("a wrong Q_Key")
    {
        address.qkey = 0;
    }
    SUBCASE("a GRH to another GID")
    {
        address.grh_present = 1;
    }
    SUBCASE("an empty P_Key slot")
    {
        address.pkey_index = 2;
    }
    SUBCASE("an index past the table")
    {
        address.pkey_index = 0xffff;
    }
    CHECK_FALSE(port.route_to_sa(address));
}

TEST_CASE("a request that matches the learnt shape has the key that the full checks would give it")
{
    std::mt19937_64 random(2);
    const PortState port = sample_port();
    int matched = 0;
    for (int round = 0; round < 20'000; ++round) {
        struct {
            ib_mad_addr_t address;
            SaPacket mad;
        } sent{port.address_of_sa(port.default_route()).value(), {}};
        ibv_path_record record;
        fill_randomly(record, random);
        sent.mad = PathQuery(random() & known_path_bits, record).request(UMAD_METHOD_GET);
        const QueryKey first = key_from(sent.mad).value();
        RequestShape shape;
        shape.learn(sent.address, MadView(sent.mad), first, first.type().selected_bits(first.mask).value(), first,
                    {first.path().service_id(), first.path().service_id()});

        const std::size_t in_use = offsetof(decltype(sent), mad) + sa_header_size + sizeof record;
        reinterpret_cast<std::uint8_t*>(&sent)[random() % in_use] ^= 1 << random() % 8;
        shape.take_destination(MadView(sent.mad));
        if (!shape.matches(sent.address, MadView(sent.mad)))
            continue;
        ++matched;
        const auto route = port.route_to_sa(sent.address);
        REQUIRE(route);
        REQUIRE(key_from(sent.mad, *route) == shape.key());
        REQUIRE(have_one_shape(shape.key(), first));
        REQUIRE(shape.key().hash_shape(7) == first.hash_shape(7));
    }
    CHECK(matched > 5'000);
}

TEST_CASE("a response that could not be given back byte for byte has no framing")
{
    const SaPacket get = key_to_host(1).request();
    const SaPacket table = key_to_host(1, UMAD_SA_METHOD_GET_TABLE).request();
    auto one = response_to(get, {record_to_host(1)});
    auto two = response_to(table, {record_to_host(1), record_to_host(2)});
    REQUIRE(framing_of(get, one).value().length == mad_size);
    REQUIRE(framing_of(table, two).value().records_size == 128);

    CHECK_FALSE(framing_of(table, response_to(table, {})));
    two.resize(two.size() - 8);
    CHECK_FALSE(framing_of(table, two));
    SUBCASE("an error")
    {
        store(&one[offsetof(umad_hdr, status)], htobe16(sa_status(UMAD_SA_STATUS_NO_RECORDS)));
    }
    SUBCASE("data after the record")
    {
        one.back() = 1;
    }
    SUBCASE("a mask that is not echoed")
    {
        one[offsetof(SaPacket, comp_mask)] = 1;
    }
    CHECK_FALSE(framing_of(get, one));
}

TEST_CASE("the framing of a long table gives that of one record, for both methods")
{
    const SaPacket request = key_to_host(1, UMAD_SA_METHOD_GET_TABLE).request();
    const Framing table = framing_of(request, response_to(request, std::vector(300, record_to_host(1)))).value();
    for (const std::uint8_t method : {std::uint8_t{UMAD_METHOD_GET}, std::uint8_t{UMAD_SA_METHOD_GET_TABLE}}) {
        const SaPacket single = key_to_host(1, method).request();
        const Framing expected = framing_of(single, response_to(single, {record_to_host(1)})).value();
        const Framing derived = table.for_one_record(method, true);
        CHECK(std::ranges::equal(bytes_of(derived), bytes_of(expected)));
    }
}

TEST_CASE("a refusal of the rebuilt request becomes the refusal of the caller's own")
{
    const SaPacket asked = key_to_host(1).request();
    SaPacket request = asked;
    set_tid(&request, 1, 2);
    request.mad_hdr.attr_mod = htobe32(7);
    request.attr_offset = htobe16(8);
    request.data[offsetof(ibv_path_record, tclass)] = 9;
    request.data[sizeof request.data - 1] = 10;

    SaPacket response = make_sa_refusal(asked, sa_status(UMAD_SA_STATUS_NO_RECORDS));
    readdress({reinterpret_cast<std::uint8_t*>(&response), sizeof response}, asked, request);
    const SaPacket expected = make_sa_refusal(request, sa_status(UMAD_SA_STATUS_NO_RECORDS));
    CHECK(std::ranges::equal(bytes_of(response), bytes_of(expected)));
}

TEST_CASE("a replica may answer only where the SA would give one record")
{
    const auto one = [](const PathQuery& query, std::uint8_t method, unsigned lmc) {
        return asks_for_one_path(key_of(query, method, {}), lmc);
    };
    const PathQuery by_gid = PathQuery().from(gid_of_host(0)).to(gid_of_host(1));
    CHECK(one(by_gid, UMAD_METHOD_GET, 2));
    CHECK(one(by_gid, UMAD_SA_METHOD_GET_TABLE, 0));
    CHECK(one(PathQuery(by_gid).path_count(1), UMAD_SA_METHOD_GET_TABLE, 2));
    CHECK(one(PathQuery().from(Lid{4}).to(Lid{8}), UMAD_SA_METHOD_GET_TABLE, 2));
    CHECK_FALSE(one(by_gid, UMAD_SA_METHOD_GET_TABLE, 2));
    CHECK_FALSE(one(PathQuery(by_gid).path_count(0), UMAD_SA_METHOD_GET_TABLE, 0));
    CHECK_FALSE(one(PathQuery().from(gid_of_host(0)), UMAD_METHOD_GET, 0));
}

TEST_CASE("a Report yields a notice only for the traps 64 to 67")
{
    const auto notice_in = [](std::uint8_t trap, std::size_t length = mad_size) {
        std::array<std::uint8_t, 32> notice{0x83, 0, 0, 4, 0, trap};
        store(&notice[16], gid_of_host(5));
        const SaPacket report = make_sa_request(UMAD_METHOD_REPORT, UMAD_ATTR_NOTICE, 0, notice);
        return Notice::in(MadView(bytes_of(report).first(length)));
    };
    CHECK(notice_in(64).value().gid == gid_of_host(5));
    CHECK(notice_in(67).value().trap == 67);
    CHECK_FALSE(notice_in(68));
    CHECK_FALSE(notice_in(64, sa_header_size + 20));
}

} // namespace sacache::test
