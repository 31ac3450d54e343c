#pragma once

#include "table/replica.hpp"
#include "table/table_reader.hpp"

namespace sacache {

// All that is cached for one port, read-only: its table and the replicas that the table names.
// Clients, the agent and the inspector all read through this.
class Cache {
public:
    // `directory` must outlive the cache. False, with the cause in errno, if the port has no sound table there.
    bool open(const char* directory, Guid port);
    void close();
    bool is_open() const { return table_.is_open(); }

    // The rest needs an open cache.

    // The agent has changed the settings: call reload() before anything else.
    [[gnu::always_inline]] bool is_outdated() const { return table_.settings_version() != version_; }
    // Closes the cache if it fails.
    bool reload();

    // A heartbeat from the future is another boot's, or another time namespace's.
    [[gnu::always_inline]] bool is_live(Millis now) const
    {
        const auto silence = static_cast<std::uint64_t>(now) - static_cast<std::uint64_t>(table_.heartbeat());
        return silence + 1000 <= heartbeat_timeout + 1000;
    }
    Millis audit_due() const { return table_.audit_due(); }
    const Settings& settings() const { return settings_; }

    // What lookups of one shape have in common. It holds until the cache is reloaded.
    struct Prepared {
        std::uint64_t shape_hash = 0;
        const Replica* replica = nullptr;
    };
    Prepared prepare(const QueryKey& key) const;

    [[gnu::always_inline]] void prefetch(const Prepared& prepared, const QueryKey& key) const
    {
        if (prepared.replica)
            prepared.replica->prefetch(key);
        else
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
    bool find(const QueryKey& key, Millis oldest, Answer& answer) const;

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
        Answer answer;
        for (const Replica& replica : replicas())
            for (std::size_t number = 0; replica.is_open() && number < replica.header().cells(); ++number)
                if (replica.read_entry(number, answer)) {
                    answer.framing = replica.header().get_framing;
                    visit(key_for_path(replica.header().path_class, PathView(answer.record)), answer);
                }
    }

    std::span<const Replica> replicas() const { return {replicas_.data(), settings_.replica_count}; }

private:
    TableReader table_;
    std::uint32_t version_ = 0;
    const char* directory_ = nullptr;
    Settings settings_;
    std::array<Replica, max_replicas> replicas_;
};

} // namespace sacache
