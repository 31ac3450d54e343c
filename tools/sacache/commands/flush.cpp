#include "agent/config/config.hpp"
#include "agent/warm/targets.hpp"
#include "commands.hpp"
#include "tables.hpp"

namespace sacache {
namespace {

std::shared_ptr<const NodeIndex> ask_node_index(Guid local_port)
{
    std::vector<NodeRecord> nodes;
    for (const auto& [guid, description] : ask_node_names(local_port))
        nodes.push_back({.port = guid, .description = description});
    return std::make_shared<NodeIndex>(std::move(nodes), NodeNameMap());
}

std::vector<std::string> configured_suffixes()
try {
    return load_config("").name_suffixes;
} catch (const InputError&) {
    // The agent goes on with its last config, and must still be flushed.
    return Config().name_suffixes;
}

struct Destinations {
    std::set<Gid> gids;
    // Of those that are no port of this subnet.
    std::vector<std::string> problems;
};

// Names cost the SA a query unless the agent has them, so they are fetched only if one is given.
Destinations find_destinations(const Hostlist& written, const Cache& cache)
{
    const PortState& port = cache.settings().port;
    std::optional<TargetFinder> finder(std::in_place, written, port, nullptr);
    while (finder->step()) {
    }
    if (finder->met_unknown_name()) {
        const auto nodes = ask_node_index(port.guid);
        finder.emplace(written, port, nodes, !nodes->nodes().empty(), configured_suffixes());
        while (finder->step()) {
        }
    }

    Destinations found{.problems = finder->outcome().problems};
    std::set<Lid> lids;
    for (const Target& target : finder->targets())
        target.gid.is_zero() ? void(lids.insert(target.lid)) : void(found.gids.insert(target.gid));
    // A LID stands for the ports that the cache believes to be there.
    if (!lids.empty())
        for (const CacheEntry& entry : path_entries(cache))
            for (const RecordWords& record : entry.records)
                if (const PathView path(record); lids.contains(base_lid(path.dlid(), port.lmc)))
                    found.gids.insert(path.dgid());
    return found;
}

nlohmann::json flush_destinations(const std::vector<std::string>& words, const std::string& port)
{
    Hostlist written;
    try {
        for (const std::string& word : words)
            written.add(word);
    } catch (const InputError& error) {
        throw UsageError(error.what());
    }
    if (written.size() == 0)
        throw UsageError("the destination is empty (to flush everything, give none)");

    Control control;
    const Tables tables(port);
    tables.require_any();
    std::uint64_t flushed = 0;
    // On a host with several subnets, a destination has to be in one of them.
    std::optional<std::vector<std::string>> problems;
    for (const Cache& cache : tables.caches()) {
        if (!cache.is_live(coarse_now()))
            continue;
        const Destinations found = find_destinations(written, cache);
        auto gids = nlohmann::json::array();
        for (const Gid& gid : found.gids)
            gids.push_back(to_string(gid));
        const std::string guid = to_string(cache.settings().port.guid);
        flushed += control.ask({{"command", "drop"}, {"port", guid}, {"gids", gids}}).value("flushed", 0U);
        problems = problems.value_or(found.problems);
        std::erase_if(*problems,
                      [&](const std::string& each) { return std::ranges::count(found.problems, each) == 0; });
    }
    if (!problems)
        throw std::runtime_error("no table is being served (`sacache health` says why)");
    return {{"flushed", flushed}, {"problems", *problems}};
}

} // namespace

int flush_command(CommandLine& line)
{
    std::vector<std::string> destinations;
    std::string port;
    bool json = false;
    line.operands("DESTINATION...", destinations,
                  "A GID, a port GUID, a LID, a node name or a Slurm hostlist; by default everything");
    port_option(line, port);
    line.json_flag(json);
    line.footer("Multicast groups stay joined. Exits with 1 if a destination is unknown, after dropping the others.");
    line.parse();

    const nlohmann::json reply = destinations.empty() ? Control().ask({{"command", "flush"}, {"port", port}})
                                                      : flush_destinations(destinations, port);
    for (const nlohmann::json& problem : field(reply, "problems"))
        print_notice(problem);
    json ? print_json(reply) : fmt::print("Dropped {}.\n", counted(reply.value("flushed", 0U), "entry", "entries"));
    return field(reply, "problems").empty() ? 0 : 1;
}

} // namespace sacache
