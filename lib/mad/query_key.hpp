// What makes two SA queries the same question, and which questions may be cached.
#pragma once

#include "base/hash.hpp"
#include "mad/record_type.hpp"

#include <infiniband/umad_sa_mcm.h>

namespace sacache {

struct QueryKey {
    std::uint64_t mask = 0;
    // The route, attribute, method and RMPP version in one word.
    std::uint64_t envelope = 0;
    // The record, with every field outside the mask zeroed.
    RecordWords fields{};

    static constexpr std::uint64_t pack(Route route, std::uint16_t attribute, std::uint8_t method,
                                        std::uint8_t rmpp_version = 0)
    {
        return std::uint64_t{raw(route.pkey)} | std::uint64_t{route.sl} << 16 | std::uint64_t{route.path_bits} << 24 |
               std::uint64_t{attribute} << 32 | std::uint64_t{method} << 48 | std::uint64_t{rmpp_version} << 56;
    }
    Route route() const { return {PKey(envelope), std::uint8_t(envelope >> 16), std::uint8_t(envelope >> 24)}; }
    std::uint16_t attribute() const { return envelope >> 32; }
    std::uint8_t method() const { return envelope >> 48; }
    std::uint8_t rmpp_version() const { return envelope >> 56; }

    // KeyMaker makes keys of known types only. One that was read from a file needs is_cacheable() first.
    const RecordType& type() const { return *RecordType::of(attribute()); }
    bool is_cacheable(const PortState& port) const
    {
        const RecordType* known = RecordType::of(attribute());
        return known && known->is_cacheable(*this, port);
    }
    // The port or group that is asked about. Zero if the query names none by GID.
    Gid gid() const { return type().gid_in(fields); }
    // False of a query about the whole fabric.
    bool names_destination() const { return mask & (type().gid | type().lid); }

    bool is_path() const { return attribute() == UMAD_SA_ATTR_PATH_REC; }
    PathView path() const { return PathView(fields); }

    // The request for this key, with every other field zero.
    SaPacket request() const;

    // A program asks for path after path, and only these two words change: the DGID's GUID, and the one with the DLID.
    static constexpr std::size_t guid_word = 2;
    static constexpr std::size_t lid_word = 5;
    static std::uint64_t dlid_bits() { return htobe64(0xffff'0000'0000'0000); }

    // The hash is made in two steps, so that keys of one shape share the first.
    std::uint64_t hash_shape(std::uint64_t seed) const
    {
        return hash_words(std::array{mask, envelope, fields[0], fields[1], fields[3], fields[4], fields[6], fields[7]},
                          seed);
    }
    [[gnu::always_inline]] std::uint64_t finish_hash(std::uint64_t of_shape) const
    {
        return fold_multiply(of_shape ^ fields[guid_word], golden_ratio ^ fields[lid_word]) * golden_ratio;
    }
    std::uint64_t hash(std::uint64_t seed) const { return finish_hash(hash_shape(seed)); }
    auto operator<=>(const QueryKey&) const = default;
};

// Makes keys, and remembers the last mask, because a program repeats one shape of query.
class KeyMaker {
public:
    // False unless `request` is a plain Get or GetTable of a known RecordType.
    [[gnu::always_inline]] bool make(MadView request, Route route, QueryKey& key)
    {
        if (!request.is_plain_sa_request() ||
            (request.method() != UMAD_METHOD_GET && request.method() != UMAD_SA_METHOD_GET_TABLE))
            return false;
        return make(request.component_mask(),
                    QueryKey::pack(route, request.attribute(), request.method(), request.rmpp_version()),
                    request.data().data(), key);
    }

    // From the parts of a query. `record` has 64 bytes.
    [[gnu::always_inline]] bool make(std::uint64_t mask, std::uint64_t envelope, const void* record, QueryKey& key)
    {
        key.mask = mask;
        key.envelope = envelope;
        if (mask != mask_ || key.attribute() != attribute_) [[unlikely]]
            learn(key.attribute(), mask);
        if (!bits_)
            return false;
#pragma GCC unroll 8
        for (std::size_t i = 0; i < key.fields.size(); ++i)
            key.fields[i] = load<std::uint64_t>(static_cast<const std::uint8_t*>(record) + 8 * i) & (*bits_)[i];
        return true;
    }

    // The bits that the last key took from its record.
    const RecordWords& selected() const
    {
        return *bits_;
    }

private:
    void learn(std::uint16_t attribute, std::uint64_t mask);

    std::uint64_t mask_ = 0;
    std::uint16_t attribute_ = 0;
    std::optional<RecordWords> bits_;
};

// The key of a path query that we build ourselves.
QueryKey key_of(const PathQuery& query, std::uint8_t method, Route route);

} // namespace sacache
