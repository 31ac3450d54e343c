// From a sacache_query to a key, and from there to a hit or to the way that the miss must take.
#pragma once

#include "api/arguments.hpp"
#include "api/session.hpp"

namespace sacache {

[[gnu::always_inline]] inline int check_query(const sacache_query* query)
{
    if (const int error = check_input(query)) [[unlikely]]
        return error;
    if (!(query->mask & path_mask::destination) || static_cast<unsigned>(query->mode) > SACACHE_CACHE_ONLY) [[unlikely]]
        return -EINVAL;
    return query->reserved ? -E2BIG : 0;
}

// Needs the lock. False if the mask has a bit that a PathRecord does not.
[[gnu::always_inline]] inline bool make_key(Session& session, const sacache_query& query, QueryKey& key)
{
    constexpr std::size_t sgid_word = offsetof(ibv_path_record, sgid) / sizeof key.fields[0];
    const PortState& port = session.client().port();
    const bool has_source = query.mask & path_mask::source;
    if (!session.keys().make(has_source ? query.mask : query.mask | path_mask::sgid,
                             QueryKey::pack(port.default_route(), UMAD_SA_ATTR_PATH_REC, UMAD_METHOD_GET), &query.path,
                             key))
        return false;
    if (!has_source) {
        key.fields[sgid_word] = htobe64(port.prefix);
        key.fields[sgid_word + 1] = htobe64(raw(port.guid));
    }
    return true;
}

inline Millis max_age_of(const sacache_query& query)
{
    return query.max_age_ms ? query.max_age_ms : forever;
}

inline Submission submission_for(Session& session, const QueryKey& key, int mode, Millis max_age)
{
    const bool refresh = mode == SACACHE_REFRESH || session.client().mode() == Mode::refresh;
    return {.mad = key.request(), .flags = refresh ? std::uint32_t{Submission::refresh} : 0, .max_age = max_age};
}

struct PathMiss {
    QueryKey key;
    Request::Way way;
};

// Needs the lock and a checked query. SACACHE_HIT, SACACHE_PENDING with `miss` filled in, or a negative errno.
[[gnu::always_inline]] inline int look_up_path(Session& session, const sacache_query& query, ibv_path_record& path,
                                               PathMiss& miss)
{
    Client& client = session.client();
    const bool is_off = client.mode() == Mode::off || query.mode == SACACHE_OFF;
    const Millis now = coarse_now();
    if (!is_off) [[likely]]
        client.sync(now);
    QueryKey key;
    if (!make_key(session, query, key)) [[unlikely]]
        return -EINVAL;

    Answer answer;
    const Client::Lookup lookup = is_off || !key.is_cacheable(client.port())
                                      ? Client::Lookup::wire
                                      : client.look_up(key, now, max_age_of(query), answer);
    if (lookup == Client::Lookup::hit && query.mode != SACACHE_REFRESH && !answer.is_spilled()) [[likely]] {
        copy_fixed<sizeof path, std::uint64_t>(&path, answer.record.data());
        session.count_hit();
        return SACACHE_HIT;
    }
    miss = {key, lookup == Client::Lookup::wire ? Request::Way::wire : Request::Way::agent};
    return query.mode == SACACHE_CACHE_ONLY ? -ENODATA : SACACHE_PENDING;
}

} // namespace sacache
