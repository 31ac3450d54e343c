// Collects the tables of a pass into the views of a generation. No I/O.
#pragma once

#include "publish/classes.hpp"

#include <map>

namespace sacache::publish {

// Hosts and ports are indexes into Subnet::ports.
class ViewBuilder {
public:
    // Refers to `subnet`. Throws Refusal if the views would not fit into memory.
    ViewBuilder(const Subnet& subnet, std::uint64_t prefix);

    // Learns the alias GUIDs at either end of the paths, since no NodeRecord lists them.
    void add_aliases(std::span<const RecordWords> paths);
    // `paths` are the SA's table for the donor. They need add_aliases() first.
    void add_table(std::uint32_t donor, const QueryKind& kind, std::span<const RecordWords> paths);
    bool has_tables(std::uint32_t donor) const { return tables_.contains(donor); }
    // The path to a port in the donor's table of that kind, without its ends. Null if there is none.
    const RecordWords* path(std::uint32_t donor, const QueryKind& kind, std::uint32_t destination) const;

    // Each class has the tables of its first host. Nothing that has changed is served.
    std::vector<View> take(std::span<const Members> classes, const Changes& changes) &&;

private:
    struct Draft {
        View view;
        // Into View::ports, for each of Subnet::ports.
        std::vector<std::uint32_t> positions;
        std::optional<TableMaker> maker;
    };

    void add_alias(const Gid& gid, Lid lid);

    const Subnet& subnet_;
    std::uint64_t prefix_;
    std::map<PKeySet, Draft> drafts_;
    std::vector<const Draft*> draft_of_;
    std::set<Guid> aliases_;
    std::map<std::uint32_t, HostClass> tables_;
};

// Whether the paths from the host may have changed.
bool is_withheld(const Subnet& subnet, std::uint32_t host, const Changes& changes);

} // namespace sacache::publish
