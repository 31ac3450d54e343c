#include "agent/config/config.hpp"
#include "agent/config/section.hpp"

#include <climits>
#include <grp.h>
#include <pwd.h>

namespace sacache {
namespace {

PortRule refreshing_rule(const char* name, Rule::Condition condition)
{
    PortRule built_in{.rule = {.conditions = condition, .mode = Mode::refresh}};
    copy_text(built_in.rule.name, name);
    return built_in;
}

// Storage has few connections, which live long and must not fail on an old path.
std::vector<PortRule> built_in_rules()
{
    // RDMA CM makes a ServiceID of its port space, here TCP's, and the port number.
    constexpr std::uint64_t tcp_port_space = 0x0106'0000;
    constexpr std::pair<const char*, std::uint16_t> services[] = {
        {"built-in: iSER", 3260},
        {"built-in: NVMe over Fabrics", 4420},
        {"built-in: NFS", 20049},
        {"built-in: Lustre", 987},
    };

    std::vector<PortRule> rules{refreshing_rule("built-in: SRP", Rule::on_program)};
    copy_text(rules.back().rule.program, "srp_daemon");
    for (const auto& [name, port] : services) {
        Rule& rule = rules.emplace_back(refreshing_rule(name, Rule::on_service_id)).rule;
        rule.first_service_id = rule.last_service_id = tcp_port_space | port;
    }
    Rule& kernel = rules.emplace_back(refreshing_rule("built-in: kernel", Rule::on_origin)).rule;
    kernel.origin = Origin::kernel;
    kernel.conditions |= Rule::unless_ephemeral_port;
    return rules;
}

bool parse_service_ids(std::string_view text, Rule& rule)
{
    std::size_t gap = text.find("..");
    const std::size_t gap_size = gap == std::string_view::npos ? 1 : 2;
    gap = std::min(gap, text.find('-'));
    const auto first = parse_number(text.substr(0, gap));
    const auto last = gap == std::string_view::npos ? first : parse_number(text.substr(gap + gap_size));
    if (!first || !last)
        return false;
    rule.first_service_id = *first;
    rule.last_service_id = *last;
    return *first <= *last;
}

Syntax group_syntax(gid_t& id)
{
    return {"the name of a group of this host, or a group id", [&id](const std::string& text) {
                if (parse_number(text))
                    return number_syntax(id, 0, gid_t(-2)).accept(text);
                // Not getgrnam_r(), whose buffer would have to hold every member. Only the main thread reads configs.
                const group* found = getgrnam(text.c_str());
                id = found ? found->gr_gid : 0;
                return found != nullptr;
            }};
}

Syntax program_syntax(Rule& rule)
{
    return {fmt::format("a program's name or a pattern for it, without its directory, of 1 to {} bytes",
                        sizeof rule.program - 1),
            [&rule](const std::string& text) {
                std::ranges::fill(rule.program, 0);
                copy_text(rule.program, text.c_str());
                return !text.empty() && text.size() < sizeof rule.program && text.find('/') == std::string::npos;
            }};
}

// One rule for each combination of the conditions' values. Of `max_rules`, `used` are taken already.
std::vector<PortRule> read_conditions(Section& section, std::size_t used, std::size_t max_rules)
{
    std::vector<PortRule> combinations(1);
    PortRule entry;
    Rule& rule = entry.rule;
    const auto read = [&](const char* key, std::uint8_t condition, const Syntax& syntax) {
        std::vector<PortRule> extended;
        const auto extend = [&](const std::string& text) {
            for (const PortRule& combination : combinations) {
                if (used + extended.size() == max_rules)
                    section.fail(key, fmt::format("expected at most {} rules, where each combination of a rule's "
                                                  "lists counts as one (a pattern or a group needs only one)",
                                                  max_rules));
                entry = combination;
                if (!syntax.accept(text))
                    return false;
                rule.conditions |= condition;
                extended.push_back(entry);
            }
            return true;
        };
        if (section.values(key, {syntax.expected, extend, syntax.words}))
            combinations = std::move(extended);
    };

    const auto accept_pkey = [&](const std::string& text) {
        return number_syntax(rule.pkey, 0, 0xffff).accept(text) && partition_of(rule.pkey) != PKey{};
    };
    read("program", Rule::on_program, program_syntax(rule));
    read("user", Rule::on_user, user_syntax(rule.user));
    read("group", Rule::on_group, group_syntax(rule.group));
    read("port", 0, port_syntax(entry.port));
    read("pkey", Rule::on_pkey, {"a P_Key from 0x0001 to 0xffff, other than 0x8000", accept_pkey});
    read("service_id", Rule::on_service_id,
         {R"(a ServiceID, or a range from low to high as in "0x1060000-0x106ffff")",
          [&](const std::string& text) { return parse_service_ids(text, rule); }});
    read("qos_class", Rule::on_qos_class, number_syntax(rule.qos_class, 0, 0xfff));
    read("origin", Rule::on_origin, choice_syntax(rule.origin, {origin_names.begin(), origin_names.end()}));
    return combinations;
}

void read_rule(Section& section, std::vector<PortRule>& rules, std::size_t max_rules)
{
    if (rules.size() == max_rules)
        section.fail("", fmt::format("expected at most {} rules", max_rules));
    std::string name = fmt::format("line {}", section.line());
    section.text("name", name, sizeof Rule::name - 1);
    const std::vector<PortRule> combinations = read_conditions(section, rules.size(), max_rules);

    Mode mode = Mode::cached;
    Millis max_age = 0;
    bool shared = true;
    section.choice("mode", mode, mode_names);
    section.duration("max_age", max_age, 1, max_duration);
    section.flag("shared", shared);
    for (PortRule entry : combinations) {
        entry.line = section.line();
        copy_text(entry.rule.name, name.c_str());
        entry.rule.mode = mode;
        entry.rule.max_age = max_age;
        entry.rule.shared = shared;
        rules.push_back(std::move(entry));
    }
}

} // namespace

Syntax user_syntax(uid_t& user)
{
    return {"the name of a user of this host, or a user id", [&user](const std::string& text) {
                if (parse_number(text))
                    return number_syntax(user, 0, uid_t(-2)).accept(text);
                passwd entry;
                passwd* found = nullptr;
                std::vector<char> strings(16'384);
                getpwnam_r(text.c_str(), &entry, strings.data(), strings.size(), &found);
                user = found ? found->pw_uid : 0;
                return found != nullptr;
            }};
}

std::vector<gid_t> groups_of_user(uid_t user)
{
    const passwd* entry = getpwuid(user);
    if (!entry)
        return {};
    const std::string name = entry->pw_name;
    int count = NGROUPS_MAX;
    std::vector<gid_t> groups(count);
    groups.resize(std::max(getgrouplist(name.c_str(), entry->pw_gid, groups.data(), &count), 0));
    return groups;
}

void read_rules(Section& file, Config& config)
{
    const std::vector<PortRule> built_in = built_in_rules();
    file.tables("rule",
                [&](Section& section) { read_rule(section, config.rules, Policy::max_rules - built_in.size()); });
    config.rules.insert(config.rules.end(), built_in.begin(), built_in.end());
}

} // namespace sacache
