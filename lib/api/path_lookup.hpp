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
    return last.path.matches(&query.path, last.envelope.difference(&query));
}

[[gnu::noinline]] inline void remember_hit(Session& session, const sacache_query& query, const Client::Plan& plan)
{
    Session::LastHit& last = session.last_hit();
    if (last.path.holds(session.client()) && repeats_hit(last, query))
        return;
    last.envelope.learn(&query);
    last.path.learn(session.client(), plan, query.mask, &query.path, max_age_of(query));
}

// Needs the lock, and a last hit that holds. `query` is unchecked, but `place` is its own.
[[gnu::always_inline]] inline bool find_repeated(const Session::LastHit& last, const sacache_query& query,
                                                 CellReader::Place place, ibv_path_record& path)
{
    const PathSource& source = last.path.source();
    CompactPath found;
    if (!repeats_hit(last, query) || !source.find(&query.path, place, found)) [[unlikely]]
        return false;
    copy_fixed<offsetof(ibv_path_record, dlid)>(&path, source.common().data());
    found.write_to(&path);
    return true;
}

// False unless `query`, which is unchecked, repeats the last hit and is one too.
[[gnu::always_inline]] inline bool answer_repeated(Session& session, const sacache_query& query, ibv_path_record& path)
{
    const LockGuard held(session.lock(), LockGuard::WithoutWaiting{});
    Session::LastHit& last = session.last_hit();
    // A smaller struct may end early.
    if (!held || query.size != sizeof query || !last.path.holds(session.client())) [[unlikely]]
        return false;
    const auto place = last.path.source().prefetch(&query.path);
    if (!last.path.check_time(session.client()) || !find_repeated(last, query, place, path)) [[unlikely]]
        return false;
    session.count_hits(1);
    return true;
}

// The same for the first queries of an array, up to one that is not. Returns how many it has answered.
inline std::size_t answer_repeated(Session& session, std::span<const sacache_query> queries, ibv_path_record* paths)
{
    const LockGuard held(session.lock(), LockGuard::WithoutWaiting{});
    Session::LastHit& last = session.last_hit();
    if (!held || !last.path.holds(session.client()) || !last.path.check_time(session.client()))
        return 0;
    // The cells are fetched this many queries ahead.
    std::array<CellReader::Place, 8> places;
    const auto prefetch = [&](std::size_t i) {
        if (i < queries.size())
            places[i % places.size()] = last.path.source().prefetch(&queries[i].path);
    };
    for (std::size_t i = 0; i < places.size(); ++i)
        prefetch(i);
    std::size_t done = 0;
    for (; done < queries.size() && find_repeated(last, queries[done], places[done % places.size()], paths[done]);
         ++done)
        prefetch(done + places.size());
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
