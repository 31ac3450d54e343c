// The tables in the run directory, read as clients read them. It needs no agent.
#pragma once

#include "agent/core/device.hpp"
#include "parser/command_line.hpp"
#include "proto/run_directory.hpp"
#include "table/cache.hpp"
#include "table/writer/mapped_file.hpp"

#include <list>
#include <nlohmann/json_fwd.hpp>

namespace sacache {

// One cached answer.
struct CacheEntry {
    QueryKey key;
    Millis asked_at = 0;
    bool replicated = false;
    std::vector<RecordWords> records;
    // In bytes, without the padding.
    std::size_t size = 0;
    // Of the published tables that it came from. Zero if the SA gave it to this host.
    std::uint64_t generation = 0;
};

class Tables {
public:
    // Those of the ports that `port` names: all if it is empty. Throws if a named port has none.
    explicit Tables(const std::string& port);
    Tables(const Tables&) = delete;
    Tables& operator=(const Tables&) = delete;

    // In the order of the ports' names.
    const std::list<MappedCache<MappedFile>>& caches() const { return caches_; }
    // Throws if there is no table, saying why.
    void require_any() const;
    bool is_any_live() const;
    const RunDirectory& directory() const { return directory_; }

private:
    RunDirectory directory_;
    std::list<MappedCache<MappedFile>> caches_;
    std::string problem_;
};

// In pieces of 64 bytes, the last one padded with zeros. Empty if they have been overwritten.
std::vector<RecordWords> records_of(const Cache& cache, const Answer& answer);

// CacheEntry::generation for the answer that the cache has found to `key`.
std::uint64_t generation_of(const Cache& cache, const QueryKey& key, const Answer& answer);
// {"source", "generation", "age_s"}
nlohmann::json source_json(std::uint64_t generation, Millis age);
std::string source_text(std::uint64_t generation, Millis age);

std::vector<CacheEntry> all_entries(const Cache& cache);
// Sorted by destination.
std::vector<CacheEntry> path_entries(const Cache& cache);

void port_option(CommandLine& line, std::string& port);

} // namespace sacache
