#include "agent/config/config.hpp"

#include "agent/config/section.hpp"
#include "agent/features.hpp"
#include "base/text/text_file.hpp"

#include <unistd.h>

namespace sacache {
namespace {

constexpr const char* default_config_file = "/etc/sacache/sacache.toml";
constexpr std::size_t max_config_file = 1 << 20;

void refuse_left_out_features(const Section& file, const Config& config)
{
    if (!has_netlink && (config.netlink || config.watch_neighbours))
        file.fail(config.netlink ? "netlink" : "watch_neighbours", left_out("netlink"));
    if (!has_relay && !config.relays.empty())
        file.fail("relay", left_out("relay"));
    if (!has_published && config.published)
        file.fail("published", left_out("published"));
}

// A new setting is a member of Config, a line here, and an entry in docs/configuration.md.
void read_settings(Section& file, Config& config)
{
    file.duration("max_age", config.max_age, 1, max_duration);
    file.number("capacity", config.capacity, 1, 1 << 22);
    file.duration("audit_interval", config.audit_interval, 10, max_duration);
    file.flag("notices", config.notices);
    file.flag("watch_neighbours", config.watch_neighbours);
    file.flag("netlink", config.netlink);
    file.choice("on_exit", config.on_exit, std::array{"leave", "keep"});
    file.duration("idle_exit", config.idle_exit, 1, max_duration);
    file.number("max_outstanding", config.max_outstanding, 1, 4'096);

    const auto accept_misses = [&](const std::string& text) {
        const std::string word = lower_case(text);
        const auto count = word == "never" ? 0 : parse_number(word);
        config.warm_after = count;
        return word == "auto" || (count && *count <= UINT32_MAX);
    };
    file.value("warm_after", {R"(a number of misses, "auto" or "never")", accept_misses});
    file.number("replicas", config.replicas, 0, 16);
    file.absolute_path("snapshot", config.snapshot);
    file.texts("plugins", config.plugins);
    for (const std::string& plugin : config.plugins)
        if (plugin.empty() || plugin.find_first_of(plugin.starts_with('/') ? ":" : ":/") != std::string::npos)
            file.fail("plugins",
                      fmt::format("\"{}\" is not a name or an absolute path without a colon", printable(plugin)));
    file.absolute_path("node_name_map", config.node_name_map);
    file.texts("name_suffixes", config.name_suffixes);
    file.absolute_path("sa_key_file", config.sa_key_file);
    file.absolute_path("qos_policy", config.qos_policy);

    file.choice("path_readers", config.path_readers, std::array{"umad", "rdma_cm"});
    file.number("max_connections", config.max_connections, 1, 1 << 20);
    file.number("max_queries", config.max_queries, 1, 1 << 24);
    file.number("max_holds", config.max_holds, 1, 1 << 20);
    file.number("max_listens", config.max_listens, 0, 1 << 16);

    // Tables come last, so that a top-level key written inside one is recognised as misplaced.
    read_rules(file, config);
    read_relay_settings(file, config);
    read_published_settings(file, config);
    refuse_left_out_features(file, config);
}

} // namespace

Policy Config::policy_for(const PortState& port) const
{
    Policy policy{.max_age = max_age};
    for (const PortRule& entry : rules)
        if (names_port(entry.port, port) && policy.rule_count < Policy::max_rules)
            policy.rules[policy.rule_count++] = entry.rule;
    return policy;
}

std::string config_file_name(const std::string& path)
{
    if (!path.empty())
        return path;
    const char* named = secure_getenv("SACACHE_CONFIG");
    return named && *named ? named : default_config_file;
}

Config parse_config(std::string_view text, const std::string& file_name)
{
    Config config;
    Section::read_file(text, printable(file_name), [&](Section& file) { read_settings(file, config); });
    return config;
}

Config load_config(const std::string& path)
{
    const std::string name = config_file_name(path);
    if (name == default_config_file && access(name.c_str(), F_OK) != 0 && errno == ENOENT)
        return parse_config("", name);
    // A shell's <(...) is a pipe that has a writer. Any other pipe could hang a reload.
    const FileCheck check = name.starts_with("/dev/") ? FileCheck::none : FileCheck::no_wait;
    return parse_config(read_whole_file(name, max_config_file, check), name);
}

} // namespace sacache
