// The fabric's addresses. Values are in host order, except for a Gid's bytes.
#pragma once

#include "base/bytes.hpp"

#include <array>
#include <compare>
#include <endian.h>

namespace sacache {

enum class Lid : std::uint16_t {};
enum class PKey : std::uint16_t {};
enum class Guid : std::uint64_t {};

template <class Enum>
constexpr auto raw(Enum value)
{
    return static_cast<std::underlying_type_t<Enum>>(value);
}

inline constexpr Lid first_multicast_lid{0xc000};
inline constexpr std::uint64_t link_local_prefix = 0xfe80'0000'0000'0000;

constexpr bool is_unicast(Lid lid)
{
    return lid != Lid{} && lid < first_multicast_lid;
}

// The first LID of the port that owns `lid`.
constexpr Lid base_lid(Lid lid, unsigned lmc)
{
    return Lid(raw(lid) >> lmc << lmc);
}

// Without the bit that tells full from limited membership.
constexpr PKey partition_of(PKey pkey)
{
    return PKey(raw(pkey) & 0x7fff);
}

struct Gid {
    std::array<std::uint8_t, 16> bytes{};

    static Gid of(std::uint64_t prefix, Guid guid)
    {
        const std::uint64_t halves[] = {htobe64(prefix), htobe64(raw(guid))};
        return load<Gid>(halves);
    }

    std::uint64_t prefix() const { return be64toh(load<std::uint64_t>(bytes.data())); }
    Guid guid() const { return Guid{be64toh(load<std::uint64_t>(bytes.data() + 8))}; }
    bool is_multicast() const { return bytes[0] == 0xff; }
    bool is_zero() const { return prefix() == 0 && guid() == Guid{}; }

    friend bool operator==(const Gid& a, const Gid& b) { return a.prefix() == b.prefix() && a.guid() == b.guid(); }
    friend std::strong_ordering operator<=>(const Gid& a, const Gid& b)
    {
        return std::memcmp(a.bytes.data(), b.bytes.data(), sizeof a.bytes) <=> 0;
    }
};

} // namespace sacache
