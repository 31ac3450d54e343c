#pragma once

#include "base/random.hpp"
#include "mad/query_key.hpp"
#include "proto/trace_messages.hpp"

#include <unordered_map>
#include <utility>

namespace sacache {

// When the SA was last asked each of the latest queries, and whether it gave a record. It keeps hashes, not answers.
class AnswerHistory {
public:
    struct Entry {
        Millis asked_at = 0;
        bool has_record = false;
    };

    // At least `capacity` keys are remembered, up to max_capacity, and at most twice as many.
    void note(const QueryKey& key, Entry entry, std::size_t capacity)
    {
        const std::uint64_t hash = key.hash(seed_);
        if (newer_.size() >= std::min(capacity, max_capacity) && !newer_.contains(hash))
            older_ = std::exchange(newer_, {});
        newer_[hash] = entry;
    }

    const Entry* find(const QueryKey& key) const
    {
        for (const Entries* entries : {&newer_, &older_})
            if (const auto found = entries->find(key.hash(seed_)); found != entries->end())
                return &found->second;
        return nullptr;
    }

    // For a key that has no answer from after `oldest` in the cache.
    Reason why_missing(const QueryKey& key, Millis oldest) const
    {
        const Entry* entry = find(key);
        return !entry                      ? Reason::first_asked
               : !entry->has_record        ? Reason::failed_before
               : entry->asked_at <= oldest ? Reason::expired
                                           : Reason::dropped;
    }

private:
    using Entries = std::unordered_map<std::uint64_t, Entry>;
    static constexpr std::size_t max_capacity = 1 << 17;

    std::uint64_t seed_ = random_word();
    Entries newer_;
    Entries older_;
};

} // namespace sacache
