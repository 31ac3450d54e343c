#include "agent/agent.hpp"
#include "agent/config/config.hpp"
#include "agent/config/rule_warnings.hpp"
#include "agent/core/device.hpp"
#include "agent/qos/policy_watch.hpp"
#include "agent/warm/host_files.hpp"
#include "agent/warm/sa_trust.hpp"
#include "base/text/text_file.hpp"
#include "client/preloading.hpp"
#include "commands.hpp"

#include <filesystem>

namespace sacache {
namespace {

nlohmann::json rule_conditions(const PortRule& entry)
{
    const Rule& rule = entry.rule;
    nlohmann::json conditions = nlohmann::json::object();
    if (!entry.port.empty())
        conditions["port"] = entry.port;
    if (rule.conditions & Rule::on_program)
        conditions["program"] = std::string(rule.program);
    if (rule.conditions & Rule::on_user)
        conditions["user"] = rule.user;
    if (rule.conditions & Rule::on_group)
        conditions["group"] = rule.group;
    if (rule.conditions & Rule::on_origin)
        conditions["origin"] = origin_names.at(raw(rule.origin));
    if (rule.conditions & Rule::on_pkey)
        conditions["pkey"] = to_string(rule.pkey);
    if (rule.conditions & Rule::on_service_id)
        conditions["service_id"] =
            to_hex(rule.first_service_id, 1) +
            (rule.last_service_id == rule.first_service_id ? "" : '-' + to_hex(rule.last_service_id, 1));
    if (rule.conditions & Rule::on_qos_class)
        conditions["qos_class"] = rule.qos_class;
    if (rule.conditions & Rule::unless_ephemeral_port)
        conditions["unless_rdma_cm_port"] = "32768-65535";
    return conditions;
}

// Where programs look for it: an installed one lies under the library's directory.
std::filesystem::path plugin_path(const std::string& plugin)
{
    Preloading installation;
    if (plugin.starts_with('/') || installation.find() != 0)
        return plugin;
    return std::filesystem::path(installation.library()).parent_path() / "sacache" / (plugin + ".so");
}

// Of the files that the config names. The agent would start without them.
std::vector<std::string> file_warnings(const Config& config)
{
    std::vector<std::string> warnings;
    const auto need = [&](const char* effect, const std::string& path) {
        if (access(path.c_str(), F_OK) != 0)
            warnings.push_back(fmt::format("{}: {}: {}", effect, path, std::strerror(errno)));
    };
    for (const std::string& plugin : config.plugins)
        need("programs will skip a plug-in", plugin_path(plugin));
    if (!config.snapshot.empty())
        need("no snapshot will be saved", std::filesystem::path(config.snapshot).parent_path() / "");
    for (const RelaySettings& relay : config.relays)
        need("no notices will be relayed", relay.key_file);
    if (config.published)
        need("no published table will be used", config.published->public_key_file);
    if (config.published && !config.published->ca_file.empty())
        need("no https server will be trusted", config.published->ca_file);
    try {
        if (const std::string& map = config.node_name_map; !map.empty())
            parse_node_name_map(read_whole_file(map, max_node_name_map, FileCheck::no_wait), map,
                                [&](const std::string& problem) { warnings.push_back(problem); });
    } catch (const InputError& error) {
        warnings.push_back(fmt::format("node_name_map will not be used: {}", error.what()));
    }
    if (PolicyWatch policy; policy.refresh(config.qos_policy) && !policy.error().empty())
        warnings.push_back("keys will stay exact, since qos_policy cannot be used: " + policy.error());
    return warnings;
}

void check_config(const std::string& path, bool json)
{
    const Config config = load_config(path);
    if (!config.sa_key_file.empty())
        read_sa_key(config.sa_key_file);
    std::vector<std::string> warnings = file_warnings(config);
    std::ranges::move(rule_warnings(config, find_local_ports()), std::back_inserter(warnings));
    for (const std::string& warning : warnings)
        print_notice("warning: " + warning);
    const std::string file = config_file_name(path);
    const bool exists = access(file.c_str(), F_OK) == 0;

    TextTable table({"RULE", "MODE", ">MAX AGE", "SHARED", "CONDITIONS"});
    nlohmann::json rules = nlohmann::json::array();
    for (const PortRule& entry : config.rules) {
        const Rule& rule = entry.rule;
        const Millis max_age = rule.max_age ? rule.max_age : config.max_age;
        const nlohmann::json conditions = rule_conditions(entry);
        std::string listed;
        for (const auto& condition : conditions.items())
            listed += fmt::format("{}{}={}", listed.empty() ? "" : " ", condition.key(), plain_text(condition.value()));
        table.add_row(
            {rule.name, mode_names.at(raw(rule.mode)), duration_text(max_age), rule.shared ? "yes" : "no", listed});
        rules.push_back({{"name", std::string(rule.name)},
                         {"mode", mode_names.at(raw(rule.mode))},
                         {"max_age_s", static_cast<double>(max_age) / 1000},
                         {"shared", rule.shared != 0},
                         {"conditions", conditions}});
    }
    table.add_row({"otherwise", "cached", duration_text(config.max_age), "yes"});

    if (json)
        print_json({{"config", file},
                    {"exists", exists},
                    {"max_age_s", static_cast<double>(config.max_age) / 1000},
                    {"rules", rules},
                    {"warnings", warnings}});
    else
        fmt::print("{} {}\n\n{}", printable(file), exists ? "is valid." : "does not exist, so the defaults apply.",
                   table.text());
}

} // namespace

int agent_command(CommandLine& line)
{
    AgentOptions options{};
    bool check = false;
    bool json = false;
    line.text("-c,--config", "FILE", options.config_path, "Instead of $SACACHE_CONFIG or /etc/sacache/sacache.toml");
    line.flag("--check", check, "Only validate the config file, warn of likely mistakes, and list its rules");
    line.flag("--json", json, "With --check: print JSON");
    line.flag("--self-started", options.self_started, nullptr);
    line.footer("SIGHUP has it read the config file again. SIGTERM and SIGINT stop it.");
    line.parse();
    if (json && !check)
        throw UsageError("--json needs --check");

    if (check) {
        check_config(options.config_path, json);
        return 0;
    }
    // Under the preload the agent would otherwise be its own client.
    setenv("SACACHE_MODE", "off", 1);
    return run_agent(options);
}

} // namespace sacache
