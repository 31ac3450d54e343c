#include "tables.hpp"

#include "control.hpp"
#include "mad/address.hpp"
#include "output.hpp"
#include "table/files.hpp"

#include <filesystem>
#include <fmt/format.h>

namespace sacache {
namespace {

std::string table_problem(const std::string& path, int cause)
{
    if (cause == EBADMSG || cause == EINVAL)
        return fmt::format(
            "cannot read {}: it is damaged, or of another version of sacache (the next agent replaces it)", path);
    return fmt::format("cannot read {}: {} (a table is open to those who may use the port's umad device)", path,
                       std::strerror(cause));
}

} // namespace

Tables::Tables(const std::string& port)
{
    if (!directory_.open()) {
        problem_ = run_directory_problem(directory_, errno);
        if (!port.empty())
            require_any();
        return;
    }
    std::vector<std::string> problems;
    for (const auto& file : std::filesystem::directory_iterator(directory_.path()))
        if (const auto guid = table_file.port_of(file.path().filename().c_str());
            guid && !caches_.emplace_back().open(directory_.path(), *guid)) {
            problems.push_back(table_problem(file.path(), errno));
            caches_.pop_back();
        }
    caches_.sort(
        [](const Cache& a, const Cache& b) { return name_of(a.settings().port) < name_of(b.settings().port); });

    problem_ = fmt::format("{} holds no cache (one is made by the first query under `sacache run`, or by "
                           "`sacache agent`)",
                           directory_.path());
    if (caches_.empty() && !problems.empty()) {
        problem_ = problems.back();
        problems.pop_back();
    }
    std::ranges::for_each(problems, print_notice);
    if (port.empty())
        return;

    require_any();
    std::vector<std::string> labels;
    for (const Cache& cache : caches_)
        labels.push_back(name_of(cache.settings().port));
    caches_.remove_if([&](const Cache& cache) { return !names_port(port, cache.settings().port); });
    if (caches_.empty())
        throw std::runtime_error(fmt::format("port {} has no cache (these have: {})", port, fmt::join(labels, ", ")));
}

void Tables::require_any() const
{
    if (caches_.empty())
        throw std::runtime_error(problem_);
}

bool Tables::is_any_live() const
{
    return std::ranges::any_of(caches_, [](const Cache& cache) { return cache.is_live(coarse_now()); });
}

std::vector<RecordWords> records_of(const Cache& cache, const Answer& answer)
{
    const std::size_t count = (answer.framing.records_size + sizeof(RecordWords) - 1) / sizeof(RecordWords);
    std::vector<RecordWords> records(std::max<std::size_t>(count, 1));
    if (!cache.copy_records(answer, reinterpret_cast<std::uint8_t*>(records.data())))
        records.clear();
    return records;
}

std::uint64_t generation_of(const Cache& cache, const QueryKey& key, const Answer& answer)
{
    Answer replicated;
    for (const Replica& replica : cache.replicas())
        if (replica.is_open() && replica.header().path_class == PathClass::of(key) &&
            asks_for_one_path(key, cache.settings().port.lmc) && replica.find(key, replicated) &&
            replicated.asked_at == answer.asked_at)
            return replica.header().generation;
    return 0;
}

nlohmann::json source_json(std::uint64_t generation, Millis age)
{
    return {{"source", generation ? "published" : "sa"},
            {"generation", generation ? nlohmann::json(generation) : nlohmann::json()},
            {"age_s", static_cast<double>(std::max<Millis>(age, 0)) / 1000}};
}

std::string source_text(std::uint64_t generation, Millis age)
{
    return fmt::format("{}, {} old", generation ? fmt::format("published in generation {}", generation) : "the SA",
                       age_text(std::max<Millis>(age, 0)));
}

std::vector<CacheEntry> all_entries(const Cache& cache)
{
    std::vector<CacheEntry> entries;
    const auto add = [&](const QueryKey& key, const Answer& answer, bool replicated) {
        if (auto records = records_of(cache, answer); !records.empty())
            entries.push_back({key, answer.asked_at, replicated, std::move(records), answer.framing.records_size,
                               replicated ? generation_of(cache, key, answer) : 0});
    };
    cache.for_each_answer([&](const QueryKey& key, const Answer& answer) { add(key, answer, false); });
    cache.for_each_replicated([&](const QueryKey& key, const Answer& answer) { add(key, answer, true); });
    return entries;
}

std::vector<CacheEntry> path_entries(const Cache& cache)
{
    std::vector<CacheEntry> entries = all_entries(cache);
    std::erase_if(entries, [](const CacheEntry& entry) { return !entry.key.is_path(); });
    const auto order = [](const CacheEntry& entry) {
        return std::tuple(PathView(entry.records[0]).dgid(), entry.key.mask, entry.key.envelope, entry.key.fields,
                          entry.replicated);
    };
    std::ranges::sort(entries, {}, order);
    return entries;
}

void port_option(CommandLine& line, std::string& port)
{
    line.option("-P,--port", "PORT", port_syntax(port), "Only this local port: mlx5_0, mlx5_0/1, mlx5_* or a GUID");
}

} // namespace sacache
