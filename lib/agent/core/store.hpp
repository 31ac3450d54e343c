#pragma once

#include "agent/core/event_loop.hpp"
#include "agent/core/invalidations.hpp"
#include "table/cache.hpp"
#include "table/writer/replica_writer.hpp"
#include "table/writer/table_writer.hpp"

#include <list>
#include <set>
#include <unordered_set>

namespace sacache {

inline bool is_published(const ReplicaHeader& replica)
{
    return replica.generation != 0;
}

// What the agent has cached for one port: the table and the replicas, kept in agreement.
class Store {
public:
    using Epoch = Invalidations::Epoch;

    // `directory` is the path of file_access.directory, and must outlive the store. Throws std::system_error.
    Store(EventLoop& loop, const char* directory, const FileAccess& file_access, std::uint32_t capacity,
          const Settings& settings);
    ~Store();

    void publish(const PortState& port, const Policy& policy);
    void publish(const Equivalence& equivalence);
    const Equivalence& equivalence() const { return table_->settings().equivalence; }
    const Policy& policy() const { return table_->settings().policy; }
    void beat();
    // Lets clients serve the answers of that class that were asked for at `since` or later, until `due`.
    void confirm(const QueryKey& audit_class, Millis since, Millis due) { table_->confirm(audit_class, since, due); }

    // Replaces the table by an empty one if the capacity differs. Throws std::system_error, and keeps the old one then.
    void resize(std::uint32_t capacity);
    // Every second: drops what has expired, and replaces the table if it is damaged or its permissions are outdated.
    // Throws std::system_error if it cannot, and the store must then be destroyed.
    void maintain(const FileAccess& file_access);
    // While it is set, answers about groups are not stored.
    void keep_only_paths(bool only_paths) { keeps_only_paths_ = only_paths; }

    // What clients see. Null if it cannot be read back.
    const Cache* cache();
    // The answer to `request`, which has that key, if the SA gave it after `oldest`. Empty if there is none.
    std::vector<std::uint8_t> render(const QueryKey& key, MadView request, Millis oldest, Answer& answer);

    // How a response of the SA relates to the cached answer.
    struct Comparison {
        enum class Result {
            // Nothing is cached, or the SA is BUSY.
            unknown,
            same,
            // The same paths, but for their SLs.
            other_sl,
            different,
            // An error status, or an empty table.
            refused,
        };

        Result result = Result::unknown;
        // Of the cached answer. The GID is zero if it covers the whole fabric.
        Millis asked_at = -forever;
        Gid gid;
    };
    Comparison compare(const QueryKey& key, MadView response);
    // Until then, on the coarse clock, paths that differ only in their SL are the same.
    void ignore_sl_until(Millis until) { ignore_sl_until_ = until; }

    // Note the epoch before asking the SA, and pass it with the answer.
    Epoch epoch() const { return invalidations_.epoch(); }
    const Invalidations& invalidations() const { return invalidations_; }

    // Stores a response to key.request(), if it is one that may be stored, and drops what it contradicts.
    // Without `keep` it only drops.
    void learn(const QueryKey& key, MadView response, const ib_mad_addr_t& from, Millis asked_at, Epoch asked_in,
               bool keep = true, std::optional<QosFields> borrowed_from = {});
    // The query to which the SA gave the exact answer that is stored under `key`; `key` itself if there is none.
    QueryKey query_behind(const QueryKey& key);
    // Stores the answer to shared_path_key(key), with its age, as that to `key`. False unless it is one that the SA
    // gave after `oldest`. `pads_plain_responses` is the transport's trait.
    bool learn_from_shared(const QueryKey& key, Millis oldest, bool pads_plain_responses);

    // Replaces the class's replica, or with `merge` adds to it, or beside a published one. Beyond `max_count` replicas
    // the oldest go. Returns how many paths the replica has. Throws std::system_error.
    std::size_t install(ReplicaContents contents, Epoch asked_in, bool merge, std::size_t max_count);
    // Swaps in the replicas of a generation, built with file_access() since `begun_in`, for those of the last.
    // Returns all that are no longer used, so that the caller can free them on another thread.
    std::list<ReplicaWriter> replace_published(std::list<ReplicaWriter> fresh, Lid highest_lid, Epoch begun_in,
                                               std::size_t max_count);
    const FileAccess& file_access() const { return file_access_; }
    // Oldest first.
    const std::list<ReplicaWriter>& replicas() const { return replicas_; }
    const ReplicaWriter* replica_of(const PathClass& path_class) const;
    const TableWriter& table() const { return *table_; }

    // Drops all that is about a port or a group, at the end of this round of the event loop.
    void drop(const Gid& gid);
    // The same, before returning.
    void drop_now(const Gid& gid);
    void drop_answers(const std::function<bool(const QueryKey&, const Subject&)>& matches)
    {
        table_->erase_if(matches);
    }
    // Both leave the published replicas alone, and tell the listener of on_dropped().
    void drop_own_paths(const std::unordered_set<Guid>& destinations);
    void drop_own_answers_before(Millis oldest);
    void flush();
    // For one listener, after each pass of drop() with its GIDs, and after a flush with none. Ports have no prefix.
    void on_dropped(std::function<void(const std::set<Gid>&)> listener) { on_dropped_ = std::move(listener); }

    std::size_t entries(Topic topic) const;
    std::size_t entries() const { return entries(Topic::ports) + entries(Topic::groups); }
    // The highest unicast LID that an answer has named.
    Lid highest_lid() const { return highest_lid_; }
    // When the newest answer that was ever stored was asked for.
    Millis latest_asked_at() const { return latest_asked_at_; }

private:
    void replace_table(std::uint32_t capacity, Settings settings);
    void add_beside_published(const ReplicaContents& contents);
    void apply_drops();
    void erase_port(const Gid& gid);
    void publish_replicas();
    void remove_replicas_if(const std::function<bool(const ReplicaWriter&)>& matches);

    const char* directory_;
    FileAccess file_access_;
    bool keeps_only_paths_ = false;
    std::unique_ptr<TableWriter> table_;
    std::list<ReplicaWriter> replicas_;
    MappedCache<MappedFile> cache_;
    Invalidations invalidations_;
    std::set<Gid> to_drop_;
    Timer dropping_;
    std::function<void(const std::set<Gid>&)> on_dropped_;
    Millis last_beat_ = 0;
    Millis ignore_sl_until_ = 0;
    Lid highest_lid_{};
    Millis latest_asked_at_ = -forever;
};

} // namespace sacache
