// The relay's datagrams, as datagram.cpp lays them out. Pure functions of bytes.
#pragma once

#include "base/clock.hpp"
#include "mad/notice.hpp"

#include <variant>
#include <vector>

namespace sacache::relay {

// Microseconds since 1970 on the sender's clock. No two datagrams of one sender have the same.
using Stamp = std::uint64_t;
using Sequence = std::uint64_t;

// How far the clocks of relays and listeners may differ, and so how old a datagram can be and still be accepted.
inline constexpr Millis clock_tolerance = 30'000;

// The injected clock. Spans are measured on `steady`; `wall` only stamps datagrams.
struct Clocks {
    Millis steady = 0;
    Stamp wall = 0;
};

struct Datagram {
    enum class Kind : std::uint8_t { update = 1, request = 2 };
    // So that a datagram fits the smallest MTU of IPv6.
    static constexpr std::size_t max_notices = 60;

    Kind kind = Kind::update;
    std::uint64_t subnet = 0;
    Guid sender{};
    Stamp stamp = 0;
    // Names one unbroken subscription of a relay. Zero while it has none, and listeners then do not rely on it.
    std::uint64_t epoch = 0;
    // An update: the number of its first notice, and of the epoch's latest. A request: the range that is wanted.
    Sequence first = 0;
    Sequence last = 0;

    // The rest is for updates alone. Without notices it is a heartbeat.
    Stamp sm_restarted = 0;
    std::uint32_t heartbeat = 0;
    // For how many milliseconds the epoch has had no notice.
    std::uint32_t quiet = 0;
    // In a heartbeat: the newest generation of published tables that the relay has seen, or zero.
    std::uint64_t generation = 0;
    std::vector<Notice> notices;
};

// Why a datagram was dropped.
enum class Drop { malformed, unauthenticated, other_subnet, outdated, replayed };
inline constexpr std::array drop_names{"malformed", "unauthenticated", "other_subnet", "outdated", "replayed"};
using DropCounts = std::array<std::uint64_t, drop_names.size()>;

using Key = std::vector<std::uint8_t>;

// Appends the HMAC of `body`.
std::vector<std::uint8_t> sign(std::vector<std::uint8_t> body, const Key& key);
std::vector<std::uint8_t> encode(const Datagram& datagram, const Key& key);

// The fields of a datagram without its HMAC. Empty if they are malformed.
std::optional<Datagram> parse(Bytes body);
// A datagram that is authentic, well formed, of this subnet and recent. The caller checks for replays.
std::variant<Datagram, Drop> verify(Bytes bytes, const Key& key, std::uint64_t subnet, Stamp now);

// A relay's or a listener's end of the protocol: it stamps and signs what is sent, and counts what is dropped.
class Endpoint {
public:
    Endpoint(Key key, Guid self, std::uint64_t subnet) : key_(std::move(key)), self_(self), subnet_(subnet) {}

    std::vector<std::uint8_t> encode_next(Datagram datagram, Clocks now);
    std::optional<Datagram> accept(Bytes bytes, Datagram::Kind kind, Clocks now);

    void set_subnet(std::uint64_t subnet) { subnet_ = subnet; }
    void count(Drop reason) { ++dropped_[raw(reason)]; }
    const DropCounts& dropped() const { return dropped_; }

private:
    Key key_;
    Guid self_;
    std::uint64_t subnet_;
    Stamp last_stamp_ = 0;
    DropCounts dropped_{};
};

} // namespace sacache::relay
