#pragma once

#include "base/byte_pattern.hpp"
#include "client/client.hpp"

namespace sacache {

// The shortest way to a hit, for a path query that repeats an earlier hit byte for byte but for its destination and an
// equal ServiceID. It only ever says yes: whatever it does not answer takes the way through Client::look_up().
class RepeatedPath {
public:
    // `record` was a hit under `plan`, and `mask` is its own. False, and nothing is answered, unless the answers to
    // such queries are kept in compact form. `max_age` can only tighten the policy.
    bool learn(const Client& client, const Client::Plan& plan, std::uint64_t mask, const void* record, Millis max_age);

    // The cache, unless it has changed since learn() or its agent is gone.
    [[gnu::always_inline]] const Cache* cache(const Client& client, Millis now) const
    {
        return client.unchanged_cache(view_, now);
    }

    // `others` are the differences that the caller has found around the record.
    [[gnu::always_inline]] bool matches(const void* record, WordPair others) const
    {
        const auto* bytes = static_cast<const std::uint8_t*>(record);
        return (either_word(others | rest_.difference(record)) | (load<std::uint64_t>(bytes + 8) ^ prefix_)) == 0 &&
               be64toh(load<std::uint64_t>(bytes)) - first_service_id_ <= service_id_span_;
    }

    // Needs cache() and matches(). The caller counts the hit.
    [[gnu::always_inline]] bool find(const Cache& cache, const void* record, Millis now, CompactPath& path) const
    {
        return source_.find(record, path) && now - path.asked_at < max_age_ &&
               !cache.is_audit_due(class_hash_, path.asked_at, now);
    }

    std::uint64_t view() const { return view_; }
    const PathSource& source() const { return source_; }

private:
    // The SGID, and all that follows the DLID.
    BytePattern<offsetof(ibv_path_record, sgid), offsetof(ibv_path_record, slid), sizeof(ibv_path_record) - 16> rest_;
    // Of the DGID.
    std::uint64_t prefix_ = 0;
    std::uint64_t first_service_id_ = 0;
    std::uint64_t service_id_span_ = 0;
    std::uint64_t view_ = 0;
    Millis max_age_ = 0;
    std::uint64_t class_hash_ = 0;
    PathSource source_;
};

} // namespace sacache
