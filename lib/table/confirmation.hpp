// How the agent tells readers that older answers of a class have passed an audit.
#pragma once

#include "base/clock.hpp"
#include "mad/query_key.hpp"
#include "table/shared_words.hpp"

namespace sacache {

// What is left of a key when all is dropped that an SM's QoS and partition rules cannot tell apart.
inline QueryKey audit_class_of(const QueryKey& key)
{
    // The method's place marks the queries about the whole fabric, which no single answer confirms.
    const std::uint64_t envelope = QueryKey::pack({key.route().pkey}, key.attribute(), !key.names_destination());
    QueryKey audit_class;
    KeyMaker().make(key.mask & key.type().qos, envelope, key.fields.data(), audit_class);
    return audit_class;
}

// The answers of one class that were asked for at `since` or later may be served until `due`.
struct alignas(32) Confirmation {
    Millis since;
    Millis due;
    // Names the class, and shows a torn or damaged entry.
    std::uint64_t check;

    [[gnu::always_inline]] static std::uint64_t check_for(std::uint64_t class_hash, Millis since, Millis due)
    {
        return class_hash + since * golden_ratio + due;
    }

    // `forever` if it is another class's, or has ended.
    [[gnu::always_inline]] Millis start_for(std::uint64_t class_hash, Millis now) const
    {
        const Millis from = load_relaxed(since);
        const Millis until = load_relaxed(due);
        return load_relaxed(check) == check_for(class_hash, from, until) && now < until ? from : forever;
    }
};

// A class has a place in one pair, which is one cache line. One that has lost its place is answered by the agent.
class Confirmations {
public:
    // The class's answers that were asked for then or later are confirmed.
    [[gnu::always_inline]] Millis confirmed_since(std::uint64_t class_hash, Millis now) const
    {
        const auto& pair = pairs_[scale_hash(class_hash, pair_count)];
        return std::min(pair[0].start_for(class_hash, now), pair[1].start_for(class_hash, now));
    }

    // Replaces the class's own entry, or else the one that is due first.
    void put(std::uint64_t class_hash, Millis since, Millis due)
    {
        const auto is_own = [&](const Confirmation& entry) {
            return entry.check == Confirmation::check_for(class_hash, entry.since, entry.due);
        };
        auto& pair = pairs_[scale_hash(class_hash, pair_count)];
        Confirmation& entry = pair[!is_own(pair[0]) && (is_own(pair[1]) || pair[1].due < pair[0].due)];
        store_relaxed(entry.since, since);
        store_relaxed(entry.due, due);
        store_relaxed(entry.check, Confirmation::check_for(class_hash, since, due));
    }

private:
    static constexpr std::uint32_t pair_count = 64;

    alignas(64) Confirmation pairs_[pair_count][2];
};

} // namespace sacache
