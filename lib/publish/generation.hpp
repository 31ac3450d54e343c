// What a publisher hands to hosts: the result of one pass over the SA. No I/O.
#pragma once

#include "base/clock.hpp"
#include "mad/equivalence.hpp"
#include "mad/framing.hpp"
#include "mad/node_record.hpp"

#include <unordered_map>

namespace sacache::publish {

// Milliseconds since 1970.
using WallTime = Millis;

inline WallTime wall_now()
{
    return read_clock(CLOCK_REALTIME);
}

// What holds for all hosts.
struct Pass {
    // When the first query of the pass was sent. It is also the generation's number, so that two publishers need no
    // agreement on which is newer.
    WallTime generation = 0;
    // The publisher knows of no sweep, notice or restart of the SM from `generation` until then.
    WallTime confirmed_at = 0;

    std::uint64_t prefix = 0;
    Guid sm_guid{};
    Lid sm_lid{};
    // Of the hosts' ports.
    std::uint8_t lmc = 0;
    // Of any whole table of paths, from Framing::of().
    Framing framing{};
    // The QoS ranges. A QueryKind names the lowest value of its class, as Equivalence::shared_key() does.
    Equivalence equivalence;
    // Why the generation has no views, if the publisher has refused. Hosts then stop serving the earlier ones.
    std::string refusal;
};

// One GID of the fabric. An alias GUID is an entry of its own, with its port's LID.
struct Port {
    static constexpr std::uint16_t no_class = 0xffff;

    Guid guid{};
    // The base LID.
    Lid lid{};
    // An index into View::classes, for the hosts that have the view's P_Keys.
    std::uint16_t host_class = no_class;

    bool operator==(const Port&) const = default;
};

// The components of a path query besides its ends.
struct QueryKind {
    std::optional<PKey> pkey;
    std::optional<std::uint64_t> service_id;
    std::optional<std::uint16_t> qos_class;

    // Names neither end yet.
    PathQuery query() const;
    PathClass path_class(Route route) const { return PathClass::of(key_of(query(), UMAD_METHOD_GET, route)); }
    auto operator<=>(const QueryKind&) const = default;
};

// A byte for each of View::ports: 0 for no path, or else one more than an index into Table::attributes.
using Column = std::vector<std::uint8_t>;

struct Table {
    static constexpr std::size_t max_attributes = 255;

    QueryKind kind;
    // The distinct records, with their GIDs and LIDs zeroed.
    std::vector<RecordWords> attributes;
    // An index into HostClass::columns. The tables of a class mostly differ in their attributes alone.
    std::uint16_t column = 0;

    bool operator==(const Table&) const = default;
};

// Hosts whose tables are the same but for the source. One without tables is withheld.
struct HostClass {
    // The host whose tables these are.
    Guid donor{};
    std::vector<Column> columns;
    std::vector<Table> tables;

    bool operator==(const HostClass&) const = default;
};

// Ascending, with the membership bit, and without empty places or repeats.
using PKeySet = std::vector<PKey>;
PKeySet pkey_set_of(std::span<const PKey> pkey_table);

// The fabric as the SA shows it to the hosts of one set of P_Keys. Each view has a directory of its own, so that a
// server can restrict it. It must list nothing that the SA hides from those hosts.
struct View {
    PKeySet pkeys;
    std::vector<Port> ports;
    std::vector<NodeRecord> nodes;
    std::vector<HostClass> classes;
};

struct Generation {
    Pass pass;
    std::vector<View> views;
};

// Turns the SA's tables into those of one view. `ports` must outlive it.
class TableMaker {
public:
    TableMaker(std::uint64_t prefix, std::span<const Port> ports);

    // `paths` answer a GetTable from the class's donor, by SGID, for one path to each destination.
    // Returns how many were left out, and so will be misses: those that are not between the base LIDs of two of
    // `ports`, and those past max_attributes.
    std::size_t add(HostClass& host_class, const QueryKind& kind, std::span<const RecordWords> paths) const;

private:
    std::uint64_t prefix_;
    std::span<const Port> ports_;
    std::unordered_map<Guid, std::size_t> positions_;
};

RecordWords with_ends(const RecordWords& path, const Gid& sgid, Lid slid, const Gid& dgid, Lid dlid);

} // namespace sacache::publish
