// A replica holds one path to each destination, for one class of query. This says what a class is, and when one
// record of a table by source is all that the SA would answer.
#pragma once

#include "mad/query_key.hpp"

namespace sacache {

// A path query without its ends: its route and its further components, such as P_Key and ServiceID.
struct PathClass {
    // These pick among the paths of a class and change none of them.
    static constexpr std::uint64_t selecting =
        path_mask::source | path_mask::destination | path_mask::reversible | path_mask::path_count;

    std::uint64_t mask = 0;
    std::uint64_t envelope = 0;
    // The words of the record that hold further components.
    std::array<std::uint64_t, 4> fields{};

    [[gnu::always_inline]] static PathClass of(const QueryKey& key)
    {
        constexpr std::uint64_t method_bits = QueryKey::pack({}, 0, 0xff);
        const std::uint64_t lid_bits = htobe64(0xffff'ffff'0000'0000);
        const std::uint64_t count_bits = htobe64(0x00ff'0000'0000'0000);
        return {key.mask & ~selecting,
                key.envelope & ~method_bits,
                {key.fields[0], key.fields[5] & ~lid_bits, key.fields[6] & ~count_bits, key.fields[7]}};
    }

    Route route() const { return QueryKey{.envelope = envelope}.route(); }

    // A query of this class that names neither end yet.
    PathQuery query() const
    {
        const RecordWords words{fields[0], 0, 0, 0, 0, fields[1], fields[2], fields[3]};
        return {mask, load<ibv_path_record>(words.data())};
    }

    auto operator<=>(const PathClass&) const = default;
};

// The Get by GIDs that `path` answers.
inline QueryKey key_for_path(const PathClass& path_class, PathView path)
{
    return key_of(path_class.query().from(path.sgid()).to(path.dgid()), UMAD_METHOD_GET, path_class.route());
}

// The query names a destination, and its answer cannot have more than one record for it.
[[gnu::always_inline]] inline bool asks_for_one_path(const QueryKey& key, unsigned lmc)
{
    if (!key.is_path() || !(key.mask & path_mask::destination) || key.rmpp_version() != 0)
        return false;
    if (key.method() == UMAD_METHOD_GET)
        return true;
    if ((key.mask & path_mask::path_count) && key.path().path_count() <= 1)
        return key.path().path_count() == 1;
    return lmc == 0 || ((key.mask & path_mask::slid) && (key.mask & path_mask::dlid));
}

// The same ends and class, as a table of one path. Its answer serves any query for one path, because a Get's
// response can be built from a table's, but not the other way round.
inline QueryKey shared_path_key(const QueryKey& key)
{
    PathQuery query(key.mask & ~path_mask::reversible, load<ibv_path_record>(key.fields.data()));
    return key_of(query.path_count(1), UMAD_SA_METHOD_GET_TABLE, key.route());
}

// `best` is the SA's first choice to its destination. It is also the first choice of a query that it satisfies,
// unless the SA had to pass over others, which shows in its Preference.
[[gnu::always_inline]] inline bool is_answer_to(const QueryKey& key, PathView best)
{
    const PathView asked = key.path();
    return (!(key.mask & path_mask::dgid) || asked.dgid() == best.dgid()) &&
           (!(key.mask & path_mask::sgid) || asked.sgid() == best.sgid()) &&
           (!(key.mask & path_mask::dlid) || asked.dlid() == best.dlid()) &&
           (!(key.mask & path_mask::slid) || asked.slid() == best.slid()) &&
           (!asked.reversible() || best.reversible()) && best.preference() == 0;
}

} // namespace sacache
