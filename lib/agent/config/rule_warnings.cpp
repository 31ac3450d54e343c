#include "agent/config/rule_warnings.hpp"

#include "mad/address.hpp"

#include <fnmatch.h>

namespace sacache {
namespace {

bool is_pattern(std::string_view text)
{
    return text.find_first_of("*?[\\") != std::string_view::npos;
}

// Whether `pattern` matches every name that `other` does. False if that is hard to tell.
bool pattern_covers(const std::string& pattern, const std::string& other)
{
    if (!is_pattern(other))
        return fnmatch(pattern.c_str(), other.c_str(), 0) == 0;
    const std::string start = pattern.substr(0, pattern.size() - 1);
    return pattern == other || (pattern.ends_with('*') && !is_pattern(start) && other.starts_with(start));
}

bool port_covers(const std::string& name, const std::string& other_name)
{
    const auto port = PortName::parse(name);
    const auto other = PortName::parse(other_name);
    if (!port || !other)
        return !port;
    if (port->guid || other->guid)
        return port->guid == other->guid;
    return pattern_covers(port->device, other->device) && (!port->number || port->number == other->number);
}

// Whether `first` matches every request that `second` does.
bool covers(const PortRule& first, const PortRule& second)
{
    const Rule& a = first.rule;
    const Rule& b = second.rule;
    const auto allows = [&](Rule::Condition condition, bool is_as_wide) {
        return !(a.conditions & condition) || ((b.conditions & condition) && is_as_wide);
    };
    const bool takes_any_program = std::string_view(a.program) == "*";
    return port_covers(first.port, second.port) &&
           (takes_any_program || allows(Rule::on_program, pattern_covers(a.program, b.program))) &&
           allows(Rule::on_user, a.user == b.user) && allows(Rule::on_group, a.group == b.group) &&
           allows(Rule::on_origin, a.origin == b.origin) &&
           allows(Rule::on_pkey, partition_of(a.pkey) == partition_of(b.pkey)) &&
           allows(Rule::on_qos_class, a.qos_class == b.qos_class) &&
           allows(Rule::on_service_id,
                  a.first_service_id <= b.first_service_id && a.last_service_id >= b.last_service_id);
}

std::string label_of(const PortRule& entry)
{
    const std::string line = fmt::format("line {}", entry.line);
    return line == entry.rule.name ? "the rule at " + line
                                   : fmt::format("the rule {} at {}", quotation(entry.rule.name), line);
}

// Empty if it can match. `earlier` are the rules before it.
std::string why_it_never_matches(const PortRule& entry, std::span<const PortRule> earlier,
                                 const std::vector<PortState>& local_ports)
{
    const Rule& rule = entry.rule;
    constexpr gid_t root_group[] = {0};
    const Caller by_netlink{.origin = Origin::kernel};
    const Caller by_ibacm{.program = "ibacm", .origin = Origin::kernel, .groups = root_group};
    if ((rule.conditions & Rule::on_origin) && rule.origin == Origin::kernel && !rule.applies_to(by_netlink) &&
        !rule.applies_to(by_ibacm))
        return "the kernel does not say for which program, user or group it asks";
    if (!local_ports.empty() &&
        std::ranges::none_of(local_ports, [&](const PortState& port) { return names_port(entry.port, port); }))
        return "this host has no port " + quotation(entry.port);
    // The rules after one that observes still decide what it forecasts.
    for (const PortRule& other : earlier)
        if (other.line != entry.line && other.rule.mode != Mode::observe && covers(other, entry))
            return label_of(other) + " comes first and takes all of its requests";
    return "";
}

// The request that a built-in storage rule is for, on the port, partition and QoS class that `entry` names.
PortRule storage_request(const Rule& built_in, const PortRule& entry)
{
    constexpr std::uint8_t adopted = Rule::on_pkey | Rule::on_qos_class | Rule::on_origin | Rule::on_service_id;
    PortRule request = entry;
    Rule& rule = request.rule;
    rule.conditions = (rule.conditions & adopted) | built_in.conditions | Rule::on_user;
    rule.user = 0;
    std::ranges::copy(built_in.program, rule.program);
    if (built_in.conditions & Rule::on_service_id) {
        rule.first_service_id = built_in.first_service_id;
        rule.last_service_id = built_in.last_service_id;
    } else {
        // srp_daemon uses libibumad, and names no ServiceID.
        rule.conditions = (rule.conditions & ~Rule::on_service_id) | Rule::on_origin;
        rule.origin = Origin::umad;
    }
    return request;
}

// The names of the built-in storage rules whose requests it would answer from the cache.
std::vector<std::string> hidden_storage_rules(const PortRule& entry, std::span<const PortRule> earlier,
                                              const std::vector<PortRule>& all)
{
    std::vector<std::string> hidden;
    if (entry.rule.mode != Mode::cached || !entry.rule.shared)
        return hidden;
    for (const PortRule& built_in : all) {
        if (built_in.line != 0 || !(built_in.rule.conditions & (Rule::on_program | Rule::on_service_id)))
            continue;
        const PortRule request = storage_request(built_in.rule, entry);
        const auto takes_it = [&](const PortRule& other) { return covers(other, request); };
        if (takes_it(entry) && std::ranges::none_of(earlier, takes_it))
            hidden.push_back(quotation(built_in.rule.name));
    }
    return hidden;
}

} // namespace

std::vector<std::string> rule_warnings(const Config& config, const std::vector<PortState>& local_ports)
{
    std::vector<std::string> warnings;
    const auto warn = [&](const std::string& text) {
        if (std::ranges::count(warnings, text) == 0)
            warnings.push_back(text);
    };
    for (std::size_t i = 0; i < config.rules.size() && config.rules[i].line != 0; ++i) {
        const PortRule& entry = config.rules[i];
        const auto earlier = std::span(config.rules).first(i);
        const bool has_lists = std::ranges::count(config.rules, entry.line, &PortRule::line) > 1;
        if (const std::string why = why_it_never_matches(entry, earlier, local_ports); !why.empty())
            warn(fmt::format("{}{} can never match: {}", has_lists ? "a combination of " : "", label_of(entry), why));
        else if (const auto hidden = hidden_storage_rules(entry, earlier, config.rules); !hidden.empty())
            warn(fmt::format("{} hides {}, so storage may connect on an old path (narrow it, or put a rule with "
                             "mode = \"refresh\" before it)",
                             label_of(entry), fmt::join(hidden, ", ")));
    }
    return warnings;
}

} // namespace sacache
