#include "agent/relay/datagram.hpp"
#include "support/hex.hpp"

#include <doctest/doctest.h>
#include <random>

namespace sacache::relay {
namespace {

const Key sample_key(32, 'k');
constexpr Stamp sample_time = 1'700'000'000'000'000;

Datagram sample_news()
{
    return {.subnet = link_local_prefix,
            .sender = Guid{0x1122},
            .stamp = sample_time,
            .epoch = 0xe,
            .first = 7,
            .last = 9,
            .sm_restarted = 5,
            .heartbeat = 1000,
            .quiet = 2,
            .notices = {{65, Gid::of(link_local_prefix, Guid{0x42})}}};
}

std::string verdict(Bytes bytes, const Key& key = sample_key, std::uint64_t subnet = link_local_prefix,
                    Stamp now = sample_time)
{
    const auto verified = verify(bytes, key, subnet, now);
    return verified.index() == 0 ? "verified" : drop_names[raw(std::get<Drop>(verified))];
}

} // namespace

TEST_CASE("a datagram has the documented layout")
{
    auto bytes = encode(sample_news(), sample_key);
    bytes.resize(bytes.size() - 32);
    CHECK(test::to_hex(bytes) == "5341435201010001"
                                 "fe80000000000000"
                                 "0000000000001122"
                                 "00060a24181e4000"
                                 "000000000000000e"
                                 "0000000000000007"
                                 "0000000000000009"
                                 "0000000000000005"
                                 "000003e800000002"
                                 "0041fe800000000000000000000000000042");
}

TEST_CASE("the seal is HMAC-SHA-256, by the first test vector of RFC 4231")
{
    CHECK(test::to_hex(sign(test::from_hex("4869205468657265"), Key(20, 0x0b))) ==
          "4869205468657265b0344c61d8db38535ca8afceaf0bf12b881dc200c9833da726e9376c2e32cff7");
}

TEST_CASE("a datagram of another key, subnet or time is dropped for that reason")
{
    const auto bytes = encode(sample_news(), sample_key);
    CHECK(verdict(bytes) == "verified");
    CHECK(verdict(bytes, Key(32, 'x')) == "unauthenticated");
    CHECK(verdict(bytes, sample_key, link_local_prefix + 1) == "other_subnet");
    for (const int sign : {-1, 1}) {
        CHECK(verdict(bytes, sample_key, link_local_prefix, sample_time + sign * 30'000'000) == "verified");
        CHECK(verdict(bytes, sample_key, link_local_prefix, sample_time + sign * 30'000'001) == "outdated");
    }
}

TEST_CASE("a datagram that is cut, or has any one bit changed, is dropped")
{
    auto bytes = encode(sample_news(), sample_key);
    for (std::size_t size = 0; size < bytes.size(); ++size)
        CHECK(verdict(Bytes(bytes).first(size)) == "malformed");
    for (std::size_t bit = 0; bit < bytes.size() * 8; ++bit) {
        bytes[bit / 8] ^= 1 << bit % 8;
        CHECK(verdict(bytes) != "verified");
        bytes[bit / 8] ^= 1 << bit % 8;
    }
}

TEST_CASE("an authentic datagram that contradicts itself is malformed")
{
    void (*const faults[])(Datagram&) = {
        [](Datagram& news) { news.first = 0; },
        [](Datagram& news) { news.first = news.last + 1; },
        [](Datagram& news) { news.last = UINT64_MAX; },
        [](Datagram& news) { news.epoch = 0; },
        [](Datagram& news) { news.heartbeat = 0; },
        [](Datagram& news) { news.heartbeat = UINT32_MAX; },
        [](Datagram& news) { news.notices[0].trap = 128; },
        [](Datagram& news) { news.notices.resize(4, Notice{64}); },
        [](Datagram& news) { news.kind = Datagram::Kind::request; },
        [](Datagram& news) { news.kind = Datagram::Kind{3}; },
    };
    for (const auto fault : faults) {
        Datagram news = sample_news();
        fault(news);
        CHECK(verdict(encode(news, sample_key)) == "malformed");
    }
}

TEST_CASE("whatever the parser accepts is written back byte for byte")
{
    std::mt19937 random(8);
    const auto sample = encode(sample_news(), sample_key);
    int accepted = 0;
    for (int round = 0; round < 3'000; ++round) {
        std::vector body(sample.begin(), sample.end() - 32);
        if (random() % 4 == 0)
            body.resize(1 + random() % 130);
        for (unsigned changes = 1 + random() % 3; changes > 0; --changes)
            body[random() % body.size()] = random();
        if (const auto datagram = parse(body)) {
            ++accepted;
            REQUIRE(encode(*datagram, sample_key) == sign(body, sample_key));
        }
    }
    CHECK(accepted > 300);
}

} // namespace sacache::relay
