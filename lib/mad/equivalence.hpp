// Which path queries get the same answer although their ServiceID, QoS class or traffic class differs.
#pragma once

#include "mad/path_class.hpp"

namespace sacache {

struct ValueRange {
    std::uint64_t first = 0;
    std::uint64_t last = UINT64_MAX;

    constexpr bool contains(std::uint64_t value) const { return value >= first && value <= last; }
    bool operator==(const ValueRange&) const = default;
};

// The values of one component, cut into consecutive ranges. The SA cannot tell the values of one class apart, and a
// class has one or more ranges.
struct ValueClasses {
    static constexpr std::size_t max_ranges = 255;
    // The class that is answered like a query without the component.
    static constexpr std::uint8_t like_absent = max_ranges;

    // Zero if every value is a class of its own.
    std::uint64_t count = 0;
    // Ascending from zero.
    std::array<std::uint64_t, max_ranges + 1> starts{};
    // The index of the first range of each range's class, or like_absent.
    std::array<std::uint8_t, max_ranges + 1> classes{};

    static constexpr ValueClasses all_alike() { return {1, {}, {like_absent}}; }

    // The values around `value` that are in its class.
    ValueRange range_of(std::uint64_t value) const;
    // The lowest value of its class. Empty for like_absent.
    std::optional<std::uint64_t> representative_of(std::uint64_t value) const;
    bool operator==(const ValueClasses&) const = default;

private:
    std::size_t index_of(std::uint64_t value) const;
};

// By default nothing is shared.
struct Equivalence {
    // Why it is as it is. Only the last two share anything.
    enum class Basis : std::uint64_t { unconfirmed, qos_without_policy, bad_policy, echoed, mismatch, no_qos, policy };

    Basis basis = Basis::unconfirmed;
    ValueClasses service_ids;
    ValueClasses qos_classes;

    static constexpr Equivalence without_qos()
    {
        return {Basis::no_qos, ValueClasses::all_alike(), ValueClasses::all_alike()};
    }

    bool is_exact() const { return service_ids.count == 0; }
    bool is_sound() const
    {
        return basis <= Basis::policy && std::max(service_ids.count, qos_classes.count) <= ValueClasses::max_ranges;
    }

    // The key under which the answer to `asked` is stored. It is a query too, and the SA gives it the same answer.
    QueryKey shared_key(const QueryKey& asked) const;
    PathClass shared_class(const PathClass& asked) const;

    bool operator==(const Equivalence&) const = default;
};

// By the response to a Get of ClassPortInfo. An SA that refuses to say may have it.
bool sa_may_have_qos(MadView class_port_info);

// False also if the mask selects only half of it, which the SA refuses.
inline bool names_service_id(const QueryKey& key)
{
    return key.is_path() && (key.mask & path_mask::service_id) == path_mask::service_id;
}

// All in which a path query can differ from its shared key.
struct QosFields {
    static constexpr std::uint16_t components = path_mask::service_id | path_mask::qos_class | path_mask::traffic_class;

    std::uint64_t service_id = 0;
    std::uint16_t mask = 0;
    std::uint16_t qos_class = 0;
    std::uint8_t traffic_class = 0;

    static QosFields of(PathView path, std::uint64_t mask);
    static QosFields of(const QueryKey& key) { return of(key.path(), key.mask); }
    bool are_zero() const { return (service_id | qos_class | traffic_class) == 0; }
    // `key` with these in place of its own.
    QueryKey applied_to(const QueryKey& key) const;
};

} // namespace sacache
