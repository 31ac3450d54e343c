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

inline constexpr std::size_t sgid_word = offsetof(ibv_path_record, sgid) / sizeof(std::uint64_t);

// Needs the lock. False if the mask has a bit that a PathRecord does not.
inline bool make_key(Session& session, const sacache_query& query, QueryKey& key)
{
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

inline Submission submission_for(const QueryKey& key, int mode, Millis max_age)
{
    const bool refresh = mode == SACACHE_REFRESH;
    return {.mad = key.request(), .flags = refresh ? std::uint32_t{Submission::refresh} : 0, .max_age = max_age};
}

// False, with the last query kept, unless this one is cacheable.
[[gnu::noinline]] inline bool learn_query(Session& session, const sacache_query& query)
{
    QueryKey key;
    if (!make_key(session, query, key) || !key.is_cacheable(session.client().port()))
        return false;
    RecordWords selected = session.keys().selected();
    if (!(query.mask & path_mask::source))
        selected[sgid_word] = selected[sgid_word + 1] = 0;
    Session::LastQuery& last = session.last_query();
    last.mask = query.mask;
    last.plan = session.client().plan(key);
    last.shape.learn(key, selected, last.plan.key, last.plan.service_ids);
    return true;
}

[[gnu::noinline]] inline int path_missed(Session& session, const sacache_query& query, Client::Lookup lookup, Way& way)
{
    QueryKey key;
    if (!make_key(session, query, key))
        return -EINVAL;
    const bool uses_wire = lookup == Client::Lookup::wire || !key.is_cacheable(session.client().port());
    way = uses_wire ? Way::wire : Way::agent;
    return query.mode == SACACHE_CACHE_ONLY ? -ENODATA : SACACHE_PENDING;
}

[[gnu::always_inline]] inline bool repeats_hit(const Session::LastHit& last, const sacache_query& query)
{
    // The size comes first, since a smaller struct may end early.
    return query.size == sizeof query && last.path.matches(&query.path, last.envelope.difference(&query));
}

[[gnu::noinline]] inline void remember_hit(Session& session, const sacache_query& query, const Client::Plan& plan)
{
    Session::LastHit& last = session.last_hit();
    if (last.path.view() == plan.view && repeats_hit(last, query))
        return;
    last.envelope.learn(&query);
    last.path.learn(session.client(), plan, query.mask, &query.path, max_age_of(query));
}

// Answers the first of `count` unchecked queries, for as long as they repeat the last hit. Returns how many. No lookup
// depends on another, so the processor overlaps their waits for memory.
[[gnu::always_inline]] inline std::size_t answer_repeated(Session& session, const sacache_query* queries,
                                                          std::size_t count, ibv_path_record* paths)
{
    const LockGuard held(session.lock(), LockGuard::WithoutWaiting{});
    if (!held) [[unlikely]]
        return 0;
    const Millis now = coarse_now();
    const Session::LastHit& last = session.last_hit();
    const Cache* cache = last.path.cache(session.client(), now);
    if (!cache) [[unlikely]]
        return 0;
    std::size_t done = 0;
    for (CompactPath path; done < count; ++done) {
        if (!repeats_hit(last, queries[done]) || !last.path.find(*cache, &queries[done].path, now, path)) [[unlikely]]
            break;
        copy_fixed<offsetof(ibv_path_record, dlid)>(&paths[done], last.path.source().common().data());
        path.write_to(&paths[done]);
    }
    session.count_hits(done);
    return done;
}

// Needs the lock and a checked query. SACACHE_HIT, SACACHE_PENDING with `way` filled in, or a negative errno.
[[gnu::always_inline]] inline int look_up_path(Session& session, const sacache_query& query, ibv_path_record& path,
                                               Way& way)
{
    Client& client = session.client();
    if (client.mode() == Mode::off || query.mode == SACACHE_OFF) [[unlikely]]
        return path_missed(session, query, Client::Lookup::wire, way);
    Session::LastQuery& last = session.last_query();
    last.shape.take_destination(&query.path);
    client.prefetch(last.plan, last.shape.key());

    const Millis now = coarse_now();
    client.sync(now);
    if (!client.still_holds(last.plan) || ((query.mask ^ last.mask) | last.shape.difference(&query.path))) [[unlikely]]
        if (!learn_query(session, query))
            return path_missed(session, query, Client::Lookup::wire, way);

    Answer answer;
    if (query.mode == SACACHE_REFRESH) [[unlikely]]
        return path_missed(session, query, last.plan.at_best, way);
    const Client::Lookup lookup = client.look_up(last.plan, last.shape.key(), now, max_age_of(query), answer);
    if (lookup != Client::Lookup::hit || answer.is_spilled()) [[unlikely]]
        return path_missed(session, query, lookup, way);
    // First, since `path` may be the query's own.
    remember_hit(session, query, last.plan);
    copy_fixed<sizeof path, std::uint64_t>(&path, answer.record.data());
    session.count_hits(1);
    return SACACHE_HIT;
}

} // namespace sacache
