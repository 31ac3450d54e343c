#pragma once

#include "base/sorted_by.hpp"
#include "table/writer/cell_writer.hpp"
#include "table/writer/published_file.hpp"

#include <boost/dynamic_bitset.hpp>
#include <boost/intrusive/list.hpp>
#include <deque>
#include <functional>
#include <vector>

namespace sacache {

// The port or group that an answer is about, so that a notice can find it.
struct Subject {
    // A port's GID or a group's. Zero if the answer covers the whole fabric.
    Gid gid;
    Lid lid{};
    // Set if the SA gave it to another query than its key, which had these fields.
    std::optional<QosFields> borrowed_from;
};

// The agent's side of a table. It keeps its own copy of the index, so damage to the file cannot mislead it.
class TableWriter {
public:
    // Replaces and retires any table that the port had. Throws std::system_error.
    TableWriter(const FileAccess& file_access, std::uint32_t capacity, const Settings& settings);
    ~TableWriter();

    void beat(Millis now) { store_relaxed(header_.heartbeat, now); }
    void confirm(const QueryKey& audit_class, Millis since, Millis due)
    {
        header_.confirmations.put(audit_class.hash(geometry_.seed), since, due);
    }

    const Settings& settings() const { return settings_; }
    // Keeps the state of the index and of the cells.
    void publish(const Settings& settings);

    // Replaces an older answer to `key`. A full table evicts its oldest. False if the answer is too large.
    bool put(const QueryKey& key, const Framing& framing, Bytes records, Millis asked_at, const Subject& subject);
    void erase(const QueryKey& key);
    // These two cost only what they drop. `gid` is a group's, or a port's under any prefix; zero drops the answers
    // about the whole fabric. Returns the LIDs that the answers named.
    std::vector<Lid> erase_about(const Gid& gid);
    void erase_at(Lid lid);
    void erase_if(const std::function<bool(const QueryKey&, const Subject&)>& matches);
    void erase_older_than(Millis oldest);
    void clear();

    // Null if it has no answer to `key`.
    const Subject* subject_of(const QueryKey& key);
    // Oldest first.
    void for_each(const std::function<void(const QueryKey&, const Subject&)>& visit) const;
    std::size_t size() const { return by_age_.size(); }
    std::size_t size(Topic topic) const { return sizes_[raw(topic)]; }
    std::uint32_t capacity() const { return geometry_.capacity; }

    // False once somebody has removed, cut or overwritten the file.
    bool is_intact() const;

private:
    using Hook = boost::intrusive::list_member_hook<>;
    struct Entry {
        QueryKey key;
        Subject subject;
        std::uint64_t hash = 0;
        Millis asked_at = 0;
        std::uint32_t number = 0;
        std::uint32_t ring_offset = 0;
        // In by_age_ or in free_.
        Hook link;
        Hook ring_link;
        // The subject's GID without a port's prefix, and its LID.
        std::pair<std::uint64_t, Guid> identity;
        Lid lid{};
        SetHook identity_link;
        SetHook lid_link;
    };
    template <Hook Entry::*hook>
    using List = boost::intrusive::list<Entry, boost::intrusive::member_hook<Entry, Hook, hook>>;

    void write_settings();
    Entry& entry_at(IndexCell cell) { return *occupants_[(cell & index_slot_bits) - 1]; }
    Slot& slot_of(const Entry& entry) { return file_.at<Slot>(geometry_.slots_offset())[entry.number]; }
    std::size_t home_of(std::uint64_t hash) const { return scale_hash(hash, settings_.index.homes); }
    // The cell that holds `key`, or else the free one where it would go. Empty if neither is within reach.
    std::optional<std::size_t> cell_for(const QueryKey& key, std::uint64_t hash);
    void resize_index(std::uint32_t homes);
    void set_cell(std::size_t cell, IndexCell value);
    void vacate_cell(std::size_t cell);
    void spread_slots();
    void occupy_slot(Entry& entry, const Answer& answer, std::uint64_t checksum);
    void vacate_slot(const Entry& entry);
    Entry& take_free_entry();
    std::uint32_t spill(Bytes records);
    void remove(Entry& entry);
    // Frees an entry that has left the index.
    void release(Entry& entry);

    Geometry geometry_;
    Settings settings_;
    PublishedFile file_;
    TableHeader& header_;
    CellWriter cells_;
    std::vector<IndexCell> index_;
    // Both by slot number.
    std::vector<Entry*> occupants_;
    boost::dynamic_bitset<> free_slots_;
    // It grows on demand, and never moves an entry.
    std::deque<Entry> entries_;
    List<&Entry::link> by_age_;
    List<&Entry::link> free_;
    List<&Entry::ring_link> in_ring_;
    SortedBy<Entry, &Entry::identity_link, &Entry::identity> by_identity_;
    SortedBy<Entry, &Entry::lid_link, &Entry::lid> by_lid_;
    std::uint32_t ring_head_ = 0;
    std::array<std::size_t, all_topics.size()> sizes_{};
};

} // namespace sacache
