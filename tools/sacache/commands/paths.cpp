#include "agent/warm/node_index.hpp"
#include "commands.hpp"
#include "path_text.hpp"
#include "tables.hpp"

namespace sacache {
namespace {

struct ListedPath {
    const Cache& cache;
    const CacheEntry& entry;
    const RecordWords& record;
    std::string name;
    Millis age;

    PathView path() const { return PathView(record); }
    bool is_expired() const { return age >= cache.settings().policy.max_served_age(); }
};

struct PathFilter {
    std::vector<std::string> destinations;
    std::optional<std::uint64_t> pkey;
    std::optional<std::uint64_t> service_id;
    std::optional<std::uint64_t> sl;
    Millis older_than = 0;

    static bool is_destination(const std::string& wanted, const ListedPath& listed)
    {
        const PathView path = listed.path();
        const auto address = parse_address(wanted);
        return address ? *address == Address(path.dlid()) || gid_of(*address, path.dgid().prefix()) == path.dgid()
                       : description_fits(wanted, listed.name);
    }

    bool needs_names() const
    {
        return std::ranges::any_of(destinations, [](const auto& text) { return !parse_address(text); });
    }

    bool admits(const ListedPath& listed) const
    {
        const QueryKey& key = listed.entry.key;
        const auto is_wanted = [&](const std::string& wanted) { return is_destination(wanted, listed); };
        return (destinations.empty() || std::ranges::any_of(destinations, is_wanted)) &&
               (!pkey || partition_of(PKey(*pkey)) == partition_of(listed.path().pkey())) &&
               (!service_id || ((key.mask & path_mask::service_id) && *service_id == key.path().service_id())) &&
               (!sl || *sl == listed.path().sl()) && listed.age >= older_than;
    }
};

nlohmann::json listed_path_json(const ListedPath& listed)
{
    nlohmann::json fields = path_json(listed.record);
    fields["port"] = name_of(listed.cache.settings().port);
    fields["name"] = listed.name.empty() ? nlohmann::json() : nlohmann::json(listed.name);
    fields.update(source_json(listed.entry.generation, listed.age));
    fields["expired"] = listed.is_expired();
    fields["replicated"] = listed.entry.replicated;
    fields["query"] = query_json(listed.entry.key);
    return fields;
}

std::vector<std::string> listed_path_row(const ListedPath& listed)
{
    const PathView path = listed.path();
    return {name_of(listed.cache.settings().port),
            to_string(path.dgid()),
            listed.name,
            std::to_string(raw(path.dlid())),
            to_string(path.pkey()),
            std::to_string(path.sl()),
            mtu_text(path.mtu()),
            rate_text(path.rate()),
            age_text(listed.age) + (listed.is_expired() ? " (expired)" : ""),
            query_text(listed.entry.key) + (listed.entry.generation   ? " (published)"
                                            : listed.entry.replicated ? " (replica)"
                                                                      : "")};
}

} // namespace

int paths_command(CommandLine& line)
{
    PathFilter filter;
    std::string port;
    bool numeric = false;
    bool json = false;
    line.operands("DESTINATION...", filter.destinations, "Only paths to these: a GID, a GUID, a LID or a name pattern");
    port_option(line, port);
    line.number("--pkey", "PKEY", filter.pkey, 0, 0xffff, "Only paths in this partition");
    line.number("--service-id", "ID", filter.service_id, 0, UINT64_MAX, "Only paths asked for with this ServiceID");
    line.number("--sl", "SL", filter.sl, 0, 15, "Only paths on this service level");
    line.option("--older-than", "TIME", duration_syntax(filter.older_than, 0, max_duration),
                "Only paths of at least this age");
    line.flag("-n,--numeric", numeric, "Do not look up node names");
    line.json_flag(json);
    line.footer("Example:\n  sacache paths --pkey 0x8012 'rack3-*'");
    line.parse();

    const Tables tables(port);
    tables.require_any();
    const bool live = tables.is_any_live();
    if (!live)
        print_notice("no agent keeps this cache alive, so none of it is served");

    TextTable table({"PORT", "DESTINATION", "NAME", ">DLID", "PKEY", ">SL", ">MTU", ">RATE", ">AGE", "QUERY"});
    nlohmann::json paths = nlohmann::json::array();
    for (const Cache& cache : tables.caches()) {
        const std::vector<CacheEntry> entries = path_entries(cache);
        const Millis now = coarse_now();
        const bool named = live && !numeric && !entries.empty();
        NodeNames names = named ? ask_node_names(cache.settings().port.guid) : NodeNames();
        if (names.empty() && !entries.empty() && filter.needs_names())
            throw std::runtime_error(
                "node names come from a running agent, and none are available (give a GID, a GUID or a LID)");
        for (const CacheEntry& entry : entries)
            for (const RecordWords& record : entry.records) {
                const ListedPath listed{cache, entry, record, names[PathView(record).dgid().guid()],
                                        std::max<Millis>(now - entry.asked_at, 0)};
                if (!filter.admits(listed))
                    continue;
                if (json)
                    paths.push_back(listed_path_json(listed));
                else
                    table.add_row(listed_path_row(listed));
            }
    }
    if (json)
        print_json({{"live", live}, {"paths", std::move(paths)}});
    else
        fmt::print("{}", table.text());
    return 0;
}

} // namespace sacache
