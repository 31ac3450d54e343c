#include "agent/config/config.hpp"
#include "agent/warm/node_index.hpp"
#include "client/client.hpp"
#include "commands.hpp"
#include "inspect/explanation.hpp"
#include "path_text.hpp"
#include "qos/basis_text.hpp"
#include "tables.hpp"

namespace sacache {
namespace {

using PathEnd = std::variant<Gid, Lid>;

PathEnd path_end_of(const std::string& text, const PortState& port)
{
    if (const auto lid = parse_as<Lid>(text))
        return *lid;
    if (const auto address = parse_address(text))
        return gid_of(*address, port.prefix);
    NodeNames named = ask_node_names(port.guid);
    std::erase_if(named, [&](const auto& node) { return !description_fits(text, node.second); });
    if (named.size() != 1)
        throw std::runtime_error(fmt::format("\"{}\" {} (give a GID, a GUID or a LID)", text,
                                             named.empty() ? "is no node name that the agent knows"
                                                           : fmt::format("names {} ports", named.size())));
    return Gid::of(port.prefix, named.begin()->first);
}

struct QueryOptions {
    std::vector<std::string> destination;
    std::string source;
    std::optional<std::uint64_t> pkey;
    std::optional<std::uint64_t> service_id;
    std::optional<std::uint64_t> qos_class;
    std::optional<std::uint64_t> traffic_class;
    std::optional<std::uint64_t> paths;
    bool reversible = false;
    bool table = false;

    void declare(CommandLine& line)
    {
        line.operands("DESTINATION", destination, "A GID, a GUID, a LID or a node name");
        line.text("--source", "ADDRESS", source, "Instead of the local port, in the destination's form");
        line.number("--pkey", "PKEY", pkey, 0, 0xffff, "The query names this P_Key");
        line.number("--service-id", "ID", service_id, 0, UINT64_MAX, "The query names this ServiceID");
        line.number("--qos-class", "N", qos_class, 0, 0xfff, "The query names this QoS class");
        line.number("--traffic-class", "N", traffic_class, 0, 0xff, "The query names this traffic class");
        line.number("--paths", "N", paths, 0, 0x7f, "The query names this number of paths");
        line.flag("--reversible", reversible, "The query asks for a reversible path");
        line.flag("--table", table, "The query is a GetTable, not a Get");
    }

    QueryKey key_on(const PortState& port) const
    {
        PathQuery query;
        const PathEnd to = path_end_of(destination[0], port);
        const PathEnd own = std::holds_alternative<Lid>(to) ? PathEnd(port.lid) : PathEnd(port.gid());
        std::visit([&](auto end) { query.to(end); }, to);
        std::visit([&](auto end) { query.from(end); }, source.empty() ? own : path_end_of(source, port));
        if (pkey)
            query.pkey(PKey(*pkey));
        if (service_id)
            query.service_id(*service_id);
        if (qos_class)
            query.qos_class(*qos_class);
        if (traffic_class)
            query.traffic_class(*traffic_class);
        if (paths)
            query.path_count(*paths);
        if (reversible)
            query.reversible();
        return key_of(query, table ? std::uint8_t{UMAD_SA_METHOD_GET_TABLE} : std::uint8_t{UMAD_METHOD_GET},
                      port.default_route());
    }
};

// A second query, which is the first with other QoS fields.
struct VersusOptions {
    std::optional<std::uint64_t> service_id;
    std::optional<std::uint64_t> qos_class;
    std::optional<std::uint64_t> traffic_class;

    void declare(CommandLine& line)
    {
        line.number("--versus-service-id", "ID", service_id, 0, UINT64_MAX,
                    "Say whether the query with this ServiceID shares the answer");
        line.number("--versus-qos-class", "N", qos_class, 0, 0xfff, "The same for a QoS class");
        line.number("--versus-traffic-class", "N", traffic_class, 0, 0xff, "The same for a traffic class");
    }

    std::optional<QueryKey> key_on(const PortState& port, QueryOptions query) const
    {
        query.service_id = service_id ? service_id : query.service_id;
        query.qos_class = qos_class ? qos_class : query.qos_class;
        query.traffic_class = traffic_class ? traffic_class : query.traffic_class;
        return service_id || qos_class || traffic_class ? std::optional(query.key_on(port)) : std::nullopt;
    }
};

// That of the port which libibumad gives to a program that names none.
const Cache& default_cache(const Tables& tables)
{
    const auto& caches = tables.caches();
    if (caches.size() == 1)
        return caches.front();
    setenv("SACACHE_MODE", "off", 1);
    const auto usual = read_port_state(nullptr, 0);
    return *std::ranges::max_element(caches, {}, [&](const Cache& cache) {
        const PortState& port = cache.settings().port;
        return std::pair(usual && usual->guid == port.guid, port.active);
    });
}

// A miss is often a cached destination that is asked for in other words.
std::vector<std::string> other_cached_queries(const Cache& cache, const QueryKey& key)
{
    std::vector<std::string> others;
    for (const CacheEntry& entry : path_entries(cache)) {
        const PathView path(entry.records[0]);
        if (entry.key != key &&
            ((key.mask & path_mask::dgid) ? path.dgid() == key.path().dgid() : path.dlid() == key.path().dlid()))
            others.push_back(query_text(entry.key));
    }
    return others;
}

} // namespace

int explain_command(CommandLine& line)
{
    QueryOptions query;
    VersusOptions versus;
    Caller caller{.user = geteuid()};
    std::string port;
    std::string program;
    std::optional<std::size_t> origin;
    std::optional<std::size_t> mode;
    bool json = false;
    query.declare(line);
    versus.declare(line);
    port_option(line, port);
    line.text("--program", "NAME", program, "The program that asks");
    line.option("--user", "USER", user_syntax(caller.user), "The user who asks, instead of you");
    line.choice("--origin", {origin_names.begin(), origin_names.end()}, origin, "How it arrives");
    line.choice("--mode", {mode_names.begin(), mode_names.end()}, mode, "The asker's SACACHE_MODE");
    line.json_flag(json);
    line.footer("Examples:\n  sacache explain fe80::2:c903:0:7 --service-id 0x1061144\n"
                "  sacache explain 12 --service-id 0x1069c40 --versus-service-id 0x1069c41\n"
                "  sacache explain 12 --table --paths 127 --program saquery");
    line.parse();
    if (query.destination.size() != 1)
        throw UsageError("name one destination: a GID, a GUID, a LID or a node name");
    copy_text(caller.program, program.substr(program.rfind('/') + 1).c_str());
    const std::vector<gid_t> groups = groups_of_user(caller.user);
    caller.groups = groups;
    caller.is_this_process = caller.user == geteuid();
    caller.origin = Origin(origin.value_or(0));
    const Mode asker_mode = mode ? Mode(*mode) : mode_from_environment();

    const Tables tables(port);
    tables.require_any();
    const Cache& cache = default_cache(tables);
    const Settings& settings = cache.settings();
    const QueryKey key = query.key_on(settings.port);
    const Explanation found = explain(cache, key, caller, asker_mode, coarse_now());
    const Decision& decision = found.decision;
    const std::string rule = rule_name(settings.policy, decision);
    const QueryKey shared_key = settings.equivalence.shared_key(key);
    const auto other_key = versus.key_on(settings.port, query);
    const SharingVerdict sharing = explain_sharing(settings, caller, key, other_key.value_or(key));
    const auto others = found.outcome == Explanation::Outcome::miss ? other_cached_queries(cache, shared_key)
                                                                    : std::vector<std::string>();
    const char* outcome = std::array{"hit", "miss", "passed"}.at(raw(found.outcome));

    if (json) {
        print_json({{"outcome", outcome},
                    {"reason", found.reason},
                    {"port", name_of(settings.port)},
                    {"query", query_json(key)},
                    {"key", query_json(shared_key)},
                    {"versus", other_key ? nlohmann::json{{"query", query_json(*other_key)},
                                                          {"shared", sharing.shared},
                                                          {"reason", sharing.reason}}
                                         : nlohmann::json()},
                    {"origin", origin_names.at(raw(caller.origin))},
                    {"rule", rule.empty() ? nlohmann::json() : nlohmann::json(rule)},
                    {"mode", mode_names.at(raw(decision.mode))},
                    {"shared", decision.shared},
                    {"max_age_s", static_cast<double>(decision.max_age) / 1000},
                    {"path", found.record ? path_json(*found.record) : nlohmann::json()},
                    {"cached", found.record ? source_json(found.generation, found.age) : nlohmann::json()},
                    {"other_cached_queries", others}});
        return 0;
    }
    const auto detail = [](const char* label, const std::string& text) {
        fmt::print("  {:<8}{}\n", label, printable(text));
    };
    fmt::print("{}: {}\n", outcome, found.reason);
    detail("query", fmt::format("{} (mask {:#x}) on {}, origin {}", query_text(key), key.mask, name_of(settings.port),
                                origin_names.at(raw(caller.origin))));
    if (QosFields::of(key).mask)
        detail("key", settings.equivalence.is_exact()
                          ? fmt::format("exact, since {}", qos::text_of(settings.equivalence.basis).reason)
                          : query_text(shared_key));
    if (other_key)
        detail("versus", fmt::format("{}: {}", sharing.shared ? "shared" : "not shared", sharing.reason));
    detail("rule", fmt::format("{}: mode {}, max_age {}{}", rule.empty() ? "none applies" : '"' + rule + '"',
                               mode_names.at(raw(decision.mode)), duration_text(decision.max_age),
                               decision.shared ? "" : ", not shared"));
    if (found.record) {
        const PathView path(*found.record);
        detail("path",
               fmt::format("{}, DLID {}, P_Key {}, SL {}, MTU {}, rate {}", to_string(path.dgid()), raw(path.dlid()),
                           to_string(path.pkey()), path.sl(), mtu_text(path.mtu()), rate_text(path.rate())));
        detail("source", source_text(found.generation, found.age));
    }
    for (const std::string& other : others)
        detail("cached", other);
    return 0;
}

} // namespace sacache
