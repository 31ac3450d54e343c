// The types of record that sacache caches, and all that differs between them. record_type.cpp has the table.
#pragma once

#include "mad/path_record.hpp"
#include "mad/port_state.hpp"

#include <bit>

namespace sacache {

struct QueryKey;

// A pair of traps that the agent subscribes to: 64 and 65, or 66 and 67.
enum class Topic { ports, groups };
inline constexpr std::array all_topics{Topic::ports, Topic::groups};

struct RecordType {
    // A run of bits in a record, counted from the first on the wire. A width of zero marks a reserved mask bit.
    struct Component {
        std::uint16_t offset;
        std::uint16_t width;
    };

    // Null for an attribute that is never cached.
    static const RecordType* of(std::uint16_t attribute);

    std::uint16_t attribute;
    // By bit of the component mask.
    std::span<const Component> components;
    // The traps that end a cached answer.
    Topic topic;
    // The mask bits of the GID and the LID that a record is about, and of its P_Key. Zero if there is none.
    std::uint64_t gid;
    std::uint64_t lid;
    std::uint64_t pkey;
    // The components that an SM's QoS and partition rules can tell apart.
    std::uint64_t qos;
    bool (*is_cacheable)(const QueryKey& key, const PortState& port);

    // The bits of a record that `mask` selects. Empty if it has a bit that we do not know.
    std::optional<RecordWords> selected_bits(std::uint64_t mask) const;

    Gid gid_in(const RecordWords& record) const { return field<Gid>(record, gid); }
    Lid lid_in(const RecordWords& record) const { return Lid{be16toh(field<__be16>(record, lid))}; }
    PKey pkey_in(const RecordWords& record) const { return PKey{be16toh(field<__be16>(record, pkey))}; }

    template <class T>
    T field(const RecordWords& record, std::uint64_t bit) const
    {
        return bit ? load<T>(&bytes_of(record)[components[std::countr_zero(bit)].offset / 8]) : T{};
    }
};

} // namespace sacache
