#include "agent/config/config.hpp"
#include "agent/config/section.hpp"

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

void read_conditions(Section& section, PortRule& entry)
{
    Rule& rule = entry.rule;
    const auto require = [&](Rule::Condition condition, bool present) { rule.conditions |= present ? condition : 0; };

    std::string program;
    require(Rule::on_program, section.text("program", program, sizeof rule.program - 1));
    if (program.find('/') != std::string::npos)
        section.fail("program", "expected a program's name or a pattern for it, without its directory");
    copy_text(rule.program, program.c_str());

    require(Rule::on_user, section.value("user", user_syntax(rule.user)));
    section.value("port", port_syntax(entry.port));
    const auto accept_pkey = [&](const std::string& text) {
        return number_syntax(rule.pkey, 0, 0xffff).accept(text) && partition_of(rule.pkey) != PKey{};
    };
    require(Rule::on_pkey, section.value("pkey", {"a P_Key from 0x0001 to 0xffff, other than 0x8000", accept_pkey}));
    require(Rule::on_service_id,
            section.value("service_id", {R"(a ServiceID, or a range from low to high as in "0x1060000-0x106ffff")",
                                         [&](auto& text) { return parse_service_ids(text, rule); }}));
    require(Rule::on_qos_class, section.number("qos_class", rule.qos_class, 0, 0xfff));
    require(Rule::on_origin, section.choice("origin", rule.origin, origin_names));
}

PortRule read_rule(Section& section)
{
    PortRule entry;
    Rule& rule = entry.rule;
    std::string name = fmt::format("line {}", section.line());
    section.text("name", name, sizeof rule.name - 1);
    copy_text(rule.name, name.c_str());

    read_conditions(section, entry);

    section.choice("mode", rule.mode, mode_names);
    section.duration("max_age", rule.max_age, 1, max_duration);
    bool shared = true;
    section.flag("shared", shared);
    rule.shared = shared;
    return entry;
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

void read_rules(Section& file, Config& config)
{
    const std::vector<PortRule> built_in = built_in_rules();
    const std::size_t room = Policy::max_rules - built_in.size();
    file.tables("rule", [&](Section& section) {
        if (config.rules.size() == room)
            section.fail("", fmt::format("expected at most {} rules", room));
        config.rules.push_back(read_rule(section));
    });
    config.rules.insert(config.rules.end(), built_in.begin(), built_in.end());
}

} // namespace sacache
