#include "agent/relay/datagram.hpp"

#include "agent/config/relay_settings.hpp"

#include <algorithm>
#include <sodium.h>

namespace sacache::relay {
namespace {

constexpr std::array<char, 4> wire_magic{'S', 'A', 'C', 'R'};
constexpr std::uint8_t wire_version = 1;

struct WireHeader {
    std::array<char, 4> magic;
    std::uint8_t version;
    Datagram::Kind kind;
    __be16 count;
    __be64 subnet;
    __be64 sender;
    __be64 stamp;
    __be64 epoch;
    __be64 first;
    __be64 last;
    __be64 sm_restarted;
    __be32 heartbeat;
    __be32 quiet;
};
static_assert(sizeof(WireHeader) == 72);

struct WireNotice {
    __be16 trap;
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
    if (datagram.kind != Datagram::Kind::news || datagram.heartbeat < RelaySettings::min_heartbeat ||
        datagram.heartbeat > RelaySettings::max_heartbeat)
        return false;
    return datagram.notices.empty() || (has_range && datagram.notices.size() <= datagram.last - datagram.first + 1);
}

} // namespace

std::vector<std::uint8_t> seal(std::vector<std::uint8_t> body, const Key& key)
{
    const Hmac hmac = hmac_of(body, key);
    body.insert(body.end(), hmac.begin(), hmac.end());
    return body;
}

std::vector<std::uint8_t> encode(const Datagram& datagram, const Key& key)
{
    std::vector<std::uint8_t> body(sizeof(WireHeader) + datagram.notices.size() * sizeof(WireNotice));
    store(body.data(),
          WireHeader{wire_magic, wire_version, datagram.kind, htobe16(datagram.notices.size()),
                     htobe64(datagram.subnet), htobe64(raw(datagram.sender)), htobe64(datagram.stamp),
                     htobe64(datagram.epoch), htobe64(datagram.first), htobe64(datagram.last),
                     htobe64(datagram.sm_restarted), htobe32(datagram.heartbeat), htobe32(datagram.quiet)});
    std::uint8_t* next = body.data() + sizeof(WireHeader);
    for (const Notice& notice : datagram.notices) {
        store(next, WireNotice{htobe16(notice.trap), notice.gid});
        next += sizeof(WireNotice);
    }
    return seal(std::move(body), key);
}

std::optional<Datagram> parse(Bytes body)
{
    if (body.size() < sizeof(WireHeader))
        return {};
    const auto header = load<WireHeader>(body.data());
    const std::size_t count = be16toh(header.count);
    if (header.magic != wire_magic || header.version != wire_version || count > Datagram::max_notices ||
        body.size() != sizeof header + count * sizeof(WireNotice))
        return {};

    Datagram datagram{.kind = header.kind,
                      .subnet = be64toh(header.subnet),
                      .sender = Guid{be64toh(header.sender)},
                      .stamp = be64toh(header.stamp),
                      .epoch = be64toh(header.epoch),
                      .first = be64toh(header.first),
                      .last = be64toh(header.last),
                      .sm_restarted = be64toh(header.sm_restarted),
                      .heartbeat = be32toh(header.heartbeat),
                      .quiet = be32toh(header.quiet)};
    for (Bytes rest = body.subspan(sizeof header); !rest.empty(); rest = rest.subspan(sizeof(WireNotice))) {
        const auto notice = load<WireNotice>(rest.data());
        const std::uint16_t trap = be16toh(notice.trap);
        if (trap < UMAD_SM_GID_IN_SERVICE_TRAP || trap > UMAD_SM_MGID_DESTROYED_TRAP)
            return {};
        datagram.notices.push_back({trap, notice.gid});
    }
    return is_consistent(datagram) ? std::optional(std::move(datagram)) : std::nullopt;
}

std::variant<Datagram, Drop> admit(Bytes bytes, const Key& key, std::uint64_t subnet, Stamp now)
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

std::vector<std::uint8_t> Party::say(Datagram datagram, Clocks now)
{
    // After the clock has been set back further than is tolerated, its own time is the only one that is believed.
    const bool was_set_back = last_stamp_ > now.wall + clock_tolerance * 1000;
    datagram.stamp = last_stamp_ = was_set_back ? now.wall : std::max(last_stamp_ + 1, now.wall);
    datagram.subnet = subnet_;
    datagram.sender = self_;
    return encode(datagram, key_);
}

std::optional<Datagram> Party::hear(Bytes bytes, Datagram::Kind kind, Clocks now)
{
    auto admitted = admit(bytes, key_, subnet_, now.wall);
    auto* datagram = std::get_if<Datagram>(&admitted);
    if (datagram && datagram->kind == kind)
        return std::move(*datagram);
    count(datagram ? Drop::malformed : std::get<Drop>(admitted));
    return {};
}

} // namespace sacache::relay
