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

    // Comes before all of the rest. False once the client has reloaded its cache.
    [[gnu::always_inline]] bool holds(const Client& client) const { return client.still_holds(view_); }

    // False if the settings have changed, or the agent is gone. What depends on the time is worked out again only when
    // the coarse clock has moved.
    [[gnu::always_inline]] bool check_time(const Client& client)
    {
        timespec now;
        clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
        const Cache& cache = client.planned_cache();
        if (now.tv_nsec != checked_at_.tv_nsec || now.tv_sec != checked_at_.tv_sec || cache.heartbeat() != heartbeat_)
            [[unlikely]]
            if (!set_time(cache, now))
                return false;
        return !cache.is_outdated();
    }

    // `others` are the differences that the caller has found around the record.
    [[gnu::always_inline]] bool matches(const void* record, WordPair others) const
    {
        const auto* bytes = static_cast<const std::uint8_t*>(record);
        return (either_word(others | rest_.difference(record)) | (load<std::uint64_t>(bytes + 8) ^ prefix_)) == 0 &&
               be64toh(load<std::uint64_t>(bytes)) - first_service_id_ <= service_id_span_;
    }

    // Its find() needs check_time() and matches(). The caller counts the hit.
    const PathSource& source() const { return source_; }

private:
    bool set_time(const Cache& cache, timespec now);

    // The SGID, and all that follows the DLID.
    BytePattern<offsetof(ibv_path_record, sgid), offsetof(ibv_path_record, slid), sizeof(ibv_path_record) - 16> rest_;
    // Of the DGID.
    std::uint64_t prefix_ = 0;
    std::uint64_t first_service_id_ = 0;
    std::uint64_t service_id_span_ = 0;
    std::uint64_t view_ = 0;
    timespec checked_at_{};
    Millis heartbeat_ = 0;
    Millis max_age_ = 0;
    std::uint64_t class_hash_ = 0;
    PathSource source_;
};

} // namespace sacache
