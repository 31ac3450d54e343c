#pragma once

#include "table/files.hpp"
#include "table/path_source.hpp"
#include "table/table_reader.hpp"

namespace sacache {

// All that is cached for one port, read-only: its table and the replicas that the table names.
// Clients, the agent and the inspector all read through this, and open it as a MappedCache.
class Cache {
public:
    bool is_open() const { return table_.is_open(); }

    // The rest needs an open cache.

    // The agent has changed the settings: call reload() before anything else.
    [[gnu::always_inline]] bool is_outdated() const { return table_.settings_version() != version_; }

    // A heartbeat in the future comes from another boot or time namespace, and does not count.
    [[gnu::always_inline]] bool is_live(Millis now) const
    {
        const auto silence = static_cast<std::uint64_t>(now) - static_cast<std::uint64_t>(table_.heartbeat());
        return silence + 1000 <= heartbeat_timeout + 1000;
    }
    Millis heartbeat() const { return table_.heartbeat(); }
    const Settings& settings() const { return settings_; }

    // What lookups of one shape have in common. It holds until the cache is reloaded.
    struct Prepared {
        std::uint64_t shape_hash = 0;
        std::uint64_t class_hash = 0;
        const Replica* replica = nullptr;
    };
    [[gnu::noinline]] Prepared prepare(const QueryKey& key) const
    {
        Prepared prepared{key.hash_shape(table_.seed()), audit_class_of(key).hash(table_.seed())};
        if (asks_for_one_path(key, settings_.port.lmc))
            for (const Replica& replica : replicas())
                if (replica.is_open() && replica.header().path_class == PathClass::of(key))
                    prepared.replica = &replica;
        return prepared;
    }

    // Empty unless answers to queries like `key` are kept in compact form. What it lacks, find() may still have.
    std::optional<PathSource> source_for(const Prepared& prepared, const QueryKey& key) const
    {
        if (prepared.replica && PathSource::can_serve(*prepared.replica, key))
            return PathSource(*prepared.replica, key);
        if (const PathShape* shape = settings_.cells.shape_of(key))
            return PathSource(table_.cells_of(settings_.cells, *shape), *shape);
        return {};
    }

    [[gnu::always_inline]] void prefetch(const Prepared& prepared, const QueryKey& key) const
    {
        if (!prepared.replica)
            table_.prefetch(key.finish_hash(prepared.shape_hash), settings_.index);
    }

    // An answer to `key` that the SA gave after `oldest`.
    [[gnu::always_inline]] bool find(const Prepared& prepared, const QueryKey& key, Millis oldest, Answer& answer) const
    {
        if (prepared.replica && prepared.replica->find(key, answer) && answer.asked_at > oldest)
            return true;
        return table_.find(key, key.finish_hash(prepared.shape_hash), settings_.index, answer) &&
               answer.asked_at > oldest;
    }
    bool find(const QueryKey& key, Millis oldest, Answer& answer) const
    {
        return find(prepare(key), key, oldest, answer);
    }

    // If so, the lookup must go to the agent, which makes it the audit of its class.
    [[gnu::always_inline]] bool is_audit_due(const Prepared& prepared, const Answer& answer, Millis now) const
    {
        return now - answer.asked_at >= settings_.policy.audit_age &&
               answer.asked_at < table_.confirmations().confirmed_since(prepared.class_hash, now);
    }
    // No audit is due for the class's answers that were asked for then or later.
    Millis audited_since(std::uint64_t class_hash, Millis now) const
    {
        return std::min(now - settings_.policy.audit_age + 1, table_.confirmations().confirmed_since(class_hash, now));
    }

    // Writes the answer's records to a buffer of at least 64 bytes. False if they are gone.
    [[gnu::always_inline]] bool copy_records(const Answer& answer, std::uint8_t* records) const
    {
        if (answer.is_spilled()) [[unlikely]]
            return table_.read_ring(answer, records);
        copy_fixed<sizeof answer.record, std::uint64_t>(records, answer.record.data());
        return true;
    }

    // Calls visit(const QueryKey&, const Answer&) for each exact answer, of any age.
    template <class Visit>
    void for_each_answer(Visit visit) const
    {
        QueryKey key;
        Answer answer;
        for (std::uint32_t number = 0; number < table_.capacity(); ++number)
            if (table_.read_slot(number, settings_.index.generation, key, answer))
                visit(key, answer);
    }

    // The same for each path of each replica, as the answer to a Get by SGID and DGID.
    template <class Visit>
    void for_each_replicated(Visit visit) const
    {
        for (const Replica& replica : replicas())
            replica.for_each([&](const Answer& path) {
                visit(key_for_path(replica.header().path_class, PathView(path.record)), path);
            });
    }

    std::span<const Replica> replicas() const { return {replicas_.data(), settings_.replica_count}; }

protected:
    TableReader table_;
    std::uint32_t version_ = 0;
    Settings settings_;
    std::array<Replica, max_replicas> replicas_;
};

// A Cache that owns the mappings of its files. map_trusted() says what `Map` is.
template <class Map>
class MappedCache : public Cache {
public:
    // `directory` must outlive the cache. False, with the cause in errno, if the port has no valid table there.
    bool open(const char* directory, Guid port)
    {
        close();
        directory_ = directory;
        table_file_ = map_trusted<Map>(directory, table_file.name(port));
        if (!table_file_)
            return false;
        if (table_.open(table_file_.bytes()) && reload() && settings_.port.guid == port)
            return true;
        close();
        errno = EBADMSG;
        return false;
    }

    void close()
    {
        table_.open({});
        settings_.replica_count = 0;
        table_file_ = {};
        for (std::size_t i = 0; i < max_replicas; ++i) {
            replicas_[i].open({}, 0);
            replica_files_[i] = {};
        }
    }

    // Closes the cache if it fails.
    bool reload()
    {
        // Writing the settings takes about as long as one try to read them.
        for (int tries_left = 4; !table_.read_settings(settings_, version_);)
            if (--tries_left == 0) {
                close();
                return false;
            }
        for (std::size_t i = 0; i < max_replicas; ++i) {
            const std::uint64_t id = settings_.replicas[i];
            const bool is_listed = i < settings_.replica_count;
            if (is_listed && replicas_[i].is_open() && replicas_[i].header().id == id)
                continue;
            replica_files_[i] = is_listed ? map_trusted<Map>(directory_, replica_name(settings_.port.guid, id)) : Map();
            replicas_[i].open(replica_files_[i].bytes(), id);
        }
        return true;
    }

private:
    const char* directory_ = nullptr;
    Map table_file_;
    std::array<Map, max_replicas> replica_files_;
};

} // namespace sacache
