// The relay's datagram, version 1. Numbers are big-endian.
//
//   Offset  Bytes    Field
//   0       4        "SACR"
//   4       1        Version
//   5       1        Kind: 1 for a relay's update, 2 for a listener's request
//   6       2        The count of notices, at most 60. An update with none is a heartbeat; a request has none
//   8       8        The subnet prefix
//   16      8        The sender's port GUID
//   24      8        Stamp: microseconds since 1970, higher in each datagram of a sender
//   32      8        The relay's epoch: random, or 0 while it is not subscribed
//   40      8        Update: the number of its first notice, counted from 1 in each epoch. Request: the first wanted
//                    Heartbeat: with the top bit set, the rest is a generation of published tables
//   48      8        Update: the epoch's latest number. Request: the last wanted
//   56      8        Update: when the relay last saw the SM restart, as a stamp, or 0. An increase announces a restart
//   64      4        Update: the heartbeat in milliseconds, from 50 to 60,000
//   68      4        Update: milliseconds since the epoch's last notice, or since its start
//   72      18 each  Notices: the trap number, 64 to 67, in two bytes, and the GID
//   last    32       HMAC-SHA-256 of all before it
//
// A relay counts a change of its own port as an SM restart if the port is active before and after it.
#include "agent/relay/datagram.hpp"

#include "agent/config/relay_settings.hpp"

#include <algorithm>
#include <boost/endian/arithmetic.hpp>
#include <sodium.h>

namespace sacache::relay {
namespace {

using boost::endian::big_uint16_t, boost::endian::big_uint32_t, boost::endian::big_uint64_t;

constexpr std::array<char, 4> wire_magic{'S', 'A', 'C', 'R'};
constexpr std::uint8_t wire_version = 1;
// A heartbeat has no use for `first`, and release 0.1.0 ignores it there. With this bit it holds a generation.
constexpr std::uint64_t generation_flag = std::uint64_t{1} << 63;

struct WireHeader {
    std::array<char, 4> magic;
    std::uint8_t version;
    Datagram::Kind kind;
    big_uint16_t count;
    big_uint64_t subnet;
    big_uint64_t sender;
    big_uint64_t stamp;
    big_uint64_t epoch;
    big_uint64_t first;
    big_uint64_t last;
    big_uint64_t sm_restarted;
    big_uint32_t heartbeat;
    big_uint32_t quiet;
};
static_assert(sizeof(WireHeader) == 72);

struct WireNotice {
    big_uint16_t trap;
    Gid gid;
};
static_assert(sizeof(WireNotice) == 18);

using Hmac = std::array<std::uint8_t, crypto_auth_hmacsha256_BYTES>;

Hmac hmac_of(Bytes body, const Key& key)
{
    Hmac hmac;
    crypto_auth_hmacsha256_state state;
    crypto_auth_hmacsha256_init(&state, key.data(), key.size());
    crypto_auth_hmacsha256_update(&state, body.data(), body.size());
    crypto_auth_hmacsha256_final(&state, hmac.data());
    return hmac;
}

bool is_consistent(const Datagram& datagram)
{
    // Sequence numbers stay far from overflow.
    if (datagram.last > INT64_MAX)
        return false;
    const bool has_range = datagram.epoch != 0 && datagram.first >= 1 && datagram.first <= datagram.last;
    if (datagram.kind == Datagram::Kind::request)
        return has_range && datagram.notices.empty();
    if (datagram.kind != Datagram::Kind::update || datagram.heartbeat < RelaySettings::min_heartbeat ||
        datagram.heartbeat > RelaySettings::max_heartbeat)
        return false;
    return datagram.notices.empty() || (has_range && datagram.notices.size() <= datagram.last - datagram.first + 1);
}

} // namespace

std::vector<std::uint8_t> sign(std::vector<std::uint8_t> body, const Key& key)
{
    const Hmac hmac = hmac_of(body, key);
    body.insert(body.end(), hmac.begin(), hmac.end());
    return body;
}

std::vector<std::uint8_t> encode(const Datagram& datagram, const Key& key)
{
    std::vector<std::uint8_t> body(sizeof(WireHeader) + datagram.notices.size() * sizeof(WireNotice));
    const bool has_generation = datagram.generation != 0 && datagram.notices.empty();
    const std::uint64_t first = has_generation ? generation_flag | datagram.generation : datagram.first;
    store(body.data(),
          WireHeader{wire_magic, wire_version, datagram.kind, static_cast<std::uint16_t>(datagram.notices.size()),
                     datagram.subnet, raw(datagram.sender), datagram.stamp, datagram.epoch, first, datagram.last,
                     datagram.sm_restarted, datagram.heartbeat, datagram.quiet});
    std::uint8_t* next = body.data() + sizeof(WireHeader);
    for (const Notice& notice : datagram.notices) {
        store(next, WireNotice{notice.trap, notice.gid});
        next += sizeof(WireNotice);
    }
    return sign(std::move(body), key);
}

std::optional<Datagram> parse(Bytes body)
{
    if (body.size() < sizeof(WireHeader))
        return {};
    const auto header = load<WireHeader>(body.data());
    const std::size_t count = header.count;
    if (header.magic != wire_magic || header.version != wire_version || count > Datagram::max_notices ||
        body.size() != sizeof header + count * sizeof(WireNotice))
        return {};

    Datagram datagram{.kind = header.kind,
                      .subnet = header.subnet,
                      .sender = Guid{header.sender.value()},
                      .stamp = header.stamp,
                      .epoch = header.epoch,
                      .first = header.first,
                      .last = header.last,
                      .sm_restarted = header.sm_restarted,
                      .heartbeat = header.heartbeat,
                      .quiet = header.quiet};
    if (datagram.kind == Datagram::Kind::update && count == 0 && datagram.first > generation_flag) {
        datagram.generation = datagram.first - generation_flag;
        datagram.first = datagram.last + 1;
    }
    for (Bytes rest = body.subspan(sizeof header); !rest.empty(); rest = rest.subspan(sizeof(WireNotice))) {
        const auto notice = load<WireNotice>(rest.data());
        const std::uint16_t trap = notice.trap;
        if (trap < UMAD_SM_GID_IN_SERVICE_TRAP || trap > UMAD_SM_MGID_DESTROYED_TRAP)
            return {};
        datagram.notices.push_back({trap, notice.gid});
    }
    return is_consistent(datagram) ? std::optional(std::move(datagram)) : std::nullopt;
}

std::variant<Datagram, Drop> verify(Bytes bytes, const Key& key, std::uint64_t subnet, Stamp now)
{
    if (bytes.size() < sizeof(Hmac))
        return Drop::malformed;
    const Bytes body = bytes.first(bytes.size() - sizeof(Hmac));
    auto datagram = parse(body);
    if (!datagram)
        return Drop::malformed;
    if (crypto_verify_32(hmac_of(body, key).data(), bytes.data() + body.size()) != 0)
        return Drop::unauthenticated;
    if (datagram->subnet != subnet)
        return Drop::other_subnet;
    if (std::max(now, datagram->stamp) - std::min(now, datagram->stamp) > clock_tolerance * 1000)
        return Drop::outdated;
    return std::move(*datagram);
}

std::vector<std::uint8_t> Endpoint::encode_next(Datagram datagram, Clocks now)
{
    // After the clock has been set back further than is tolerated, listeners accept only the new time.
    const bool was_set_back = last_stamp_ > now.wall + clock_tolerance * 1000;
    datagram.stamp = last_stamp_ = was_set_back ? now.wall : std::max(last_stamp_ + 1, now.wall);
    datagram.subnet = subnet_;
    datagram.sender = self_;
    return encode(datagram, key_);
}

std::optional<Datagram> Endpoint::accept(Bytes bytes, Datagram::Kind kind, Clocks now)
{
    auto verified = verify(bytes, key_, subnet_, now.wall);
    auto* datagram = std::get_if<Datagram>(&verified);
    if (datagram && datagram->kind == kind)
        return std::move(*datagram);
    count(datagram ? Drop::malformed : std::get<Drop>(verified));
    return {};
}

} // namespace sacache::relay
