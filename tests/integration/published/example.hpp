// The generation that generation-1/ holds in format 1, and its key.
#pragma once

#include "publish/format.hpp"

namespace sacache::test {

inline publish::SigningKey example_key()
{
    return publish::SigningKey({1, 2, 3});
}

// Host n has GUID 0x100 + n and LID n. Host 4 has an alias GUID.
inline PortState example_host(unsigned n)
{
    return {
        .guid = Guid{0x100 + n}, .prefix = 0xfe80ULL << 48, .lid = Lid(n), .sm_lid = Lid{1}, .pkeys = {PKey{0xffff}}};
}

inline RecordWords example_path(unsigned from, Guid to, Lid lid, uint8_t mtu)
{
    const PortState source = example_host(from);
    const ibv_path_record attributes{.reversible_numpath = 0x80, .pkey = 0xffff, .mtu = mtu, .rate = 0x83};
    return publish::with_ends(load<RecordWords>(&attributes), source.gid(), source.lid, Gid::of(source.prefix, to),
                              lid);
}

inline publish::Generation example_generation()
{
    publish::View view{.pkeys = {PKey{0xffff}}, .classes = {{.donor = Guid{0x102}}}};
    for (unsigned n = 1; n <= 5; ++n) {
        view.ports.push_back({Guid{0x100 + n}, Lid(n), n == 1 ? publish::Port::no_class : uint16_t{0}});
        view.nodes.push_back({Lid(n), Guid{0x100 + n}, Guid{0x200 + n}, Guid{0x300 + n}, "h" + std::to_string(n)});
    }
    view.ports.push_back({Guid{0x904}, Lid{4}});

    const publish::Pass pass{
        .generation = 1'700'000'000'000,
        .confirmed_at = 1'700'000'005'000,
        .prefix = example_host(1).prefix,
        .sm_guid = Guid{0x101},
        .sm_lid = Lid{1},
        .framing = {.rmpp = {.rmpp_version = 1, .rmpp_type = 1, .rmpp_rtime_flags = 3}},
        .equivalence = {Equivalence::Basis::policy,
                        {3, {0, 0x1000, 0x2000}, {ValueClasses::like_absent, 1, ValueClasses::like_absent}},
                        ValueClasses::all_alike()}};
    const publish::TableMaker maker(pass.prefix, view.ports);
    for (const publish::QueryKind& kind : {publish::QueryKind{}, {PKey{0xffff}, 0x1000}}) {
        std::vector<RecordWords> paths;
        paths.reserve(view.ports.size());
        for (const publish::Port& port : view.ports)
            paths.push_back(example_path(2, port.guid, port.lid, 0x83 + (port.lid == Lid{5}) + kind.pkey.has_value()));
        maker.add(view.classes[0], kind, paths);
    }
    return {pass, {view}};
}

} // namespace sacache::test
