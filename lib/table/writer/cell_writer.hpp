#pragma once

#include "table/layout.hpp"
#include "table/writer/mapped_file.hpp"
#include "table/writer/pilots.hpp"

#include <map>

namespace sacache {

// Keeps a compact copy of each of the table's answers that is one path to a DGID. An answer that does not fit is left
// out, and readers find it in its slot. It never reads the file, so damage cannot mislead it.
class CellWriter {
public:
    // `state` is part of the table's settings.
    CellWriter(const MappedFile& file, const Geometry& geometry, CellState& state);

    // `key` has no cell yet. True if the state has changed, and must be published.
    [[nodiscard]] bool put(const QueryKey& key, const Answer& answer);
    void erase(const QueryKey& key);
    // Changes the state. Once that is published, readers find no cell.
    void clear();

private:
    static constexpr std::uint32_t no_cell = UINT32_MAX;

    struct Occupant {
        std::uint64_t hash = 0;
        // The next of its group.
        std::uint32_t next = no_cell;
        PathCell cell{};
    };
    struct TupleUse {
        std::uint32_t number = 0;
        std::uint32_t cells = 0;
    };
    using Dictionary = std::map<PathTuple, TupleUse>;

    // The shape that can hold this answer, which is made if there is room. Sets `is_new` then.
    std::optional<unsigned> shape_for(const QueryKey& key, const Answer& answer, bool& is_new);
    std::optional<std::uint32_t> use_tuple(const PathTuple& tuple);
    // Ends a cell's use of its shape and its tuple.
    void release(CellValue value);
    void resize(std::uint32_t cells);
    void insert(const Occupant& occupant);
    void occupy(std::uint32_t number, const Occupant& occupant);
    void vacate(std::uint32_t number);

    const Geometry& geometry_;
    CellState& state_;
    PathCell* cells_;
    PathTuple* tuples_;
    PerfectHash::Pilot* shared_pilots_;

    std::size_t size_ = 0;
    std::array<std::size_t, CellState::max_shapes> shape_sizes_{};
    // By cell.
    std::vector<Occupant> occupants_;
    TakenCells taken_;
    // By group.
    std::vector<PerfectHash::Pilot> pilots_;
    std::vector<std::uint32_t> first_members_;

    Dictionary dictionary_;
    std::vector<Dictionary::iterator> tuples_by_number_;
    std::vector<std::uint32_t> free_tuples_;
};

} // namespace sacache
