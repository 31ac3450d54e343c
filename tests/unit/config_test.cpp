#include "agent/config/config.hpp"
#include "agent/config/rule_warnings.hpp"
#include "base/text/text.hpp"
#include "support/files.hpp"

#include <algorithm>
#include <doctest/doctest.h>
#include <sstream>
#include <sys/stat.h>

namespace sacache::test {
namespace {

Config parsed(std::string_view text)
{
    return parse_config(text, "site.toml");
}

std::string complaint_about(std::string_view text)
{
    try {
        parsed(text);
    } catch (const InputError& error) {
        return error.what();
    }
    return "accepted";
}

PortState local_port(const char* device = "mlx5_0", std::uint8_t number = 1)
{
    PortState port{.guid = Guid{0xb8ce'f603'0000'0000 + number}, .number = number};
    copy_text(port.device, device);
    return port;
}

Decision decision_for(const Config& config, const PathQuery& query, const Caller& caller = {.program = "app"})
{
    const Policy policy = config.policy_for(local_port());
    return CallerPolicy(policy, caller).decide(key_of(query, UMAD_METHOD_GET, Route{PKey{0xffff}}));
}

PathQuery any_path()
{
    return PathQuery().from(Lid{1}).to(Lid{2});
}

} // namespace

TEST_CASE("an empty file and the shipped example both mean the defaults")
{
    for (const Config& config : {parsed(""), load_config(source_path("docs/examples/sacache.toml"))}) {
        CHECK(config.max_age == 900'000);
        CHECK(config.capacity == 65'536);
        CHECK(config.rules.size() == 6);
        CHECK(decision_for(config, any_path()).mode == Mode::cached);
    }
}

TEST_CASE("the example is valid with every setting uncommented")
{
    std::string text = read_file(source_path("docs/examples/sacache.toml"));
    for (std::size_t at = 0; (at = text.find("\n#", at)) != std::string::npos; ++at)
        if (text[at + 2] != ' ' && text[at + 2] != '\n')
            text.erase(at + 1, 1);
    CHECK(parsed(text).rules.size() > 6);
}

TEST_CASE("the manual states the true defaults")
{
    std::istringstream manual(read_file(source_path("docs/configuration.md")));
    std::string settings;
    for (std::string line; std::getline(manual, line) && line != "## Rules";)
        if (line.starts_with("- `"))
            settings += line.substr(3, line.find('`', 3) - 3) + "\n";
    REQUIRE(std::ranges::count(settings, '\n') > 20);
    const Config config = parsed(settings);
    const Config defaults;
    CHECK(config.max_age == defaults.max_age);
    CHECK(config.capacity == defaults.capacity);
    CHECK(config.audit_interval == defaults.audit_interval);
    CHECK(config.idle_exit == defaults.idle_exit);
    CHECK(config.max_outstanding == defaults.max_outstanding);
    CHECK(config.warm_after == defaults.warm_after);
    CHECK(config.replicas == defaults.replicas);
    CHECK(config.max_queries == defaults.max_queries);
    CHECK(config.max_holds == defaults.max_holds);
}

TEST_CASE("every top-level key reaches its setting")
{
    const Config config = parsed("max_age = 90\ncapacity = 1_000\naudit_interval = '500ms'\nnotices = false\n"
                                 "on_exit = 'keep'\nidle_exit = '2h'\nmax_outstanding = 7\nwarm_after = 40\n"
                                 "replicas = 2\nsnapshot = '/var/x'\nmax_connections = 11\nmax_queries = 12\n"
                                 "max_holds = 13\n");
    CHECK(config.max_age == 90'000);
    CHECK(config.capacity == 1'000);
    CHECK(config.audit_interval == 500);
    CHECK_FALSE(config.notices);
    CHECK(config.on_exit == Config::OnExit::keep);
    CHECK(config.idle_exit == 7'200'000);
    CHECK(config.max_outstanding == 7);
    CHECK(config.warm_after == 40U);
    CHECK(config.replicas == 2);
    CHECK(config.snapshot == "/var/x");
    CHECK(config.max_connections == 11);
    CHECK(config.max_queries == 12);
    CHECK(config.max_holds == 13);
    CHECK(parsed("warm_after = 'Never'").warm_after == 0U);
    CHECK_FALSE(parsed("warm_after = 'auto'").warm_after);
}

TEST_CASE("a duration is seconds, or has a unit")
{
    CHECK(parsed("max_age = 0.25").max_age == 250);
    CHECK(parsed("max_age = '15M'").max_age == 900'000);
    CHECK(parsed("max_age = ' 1.5 hours '").max_age == 5'400'000);
    for (const char* bad : {"", "s", "-1", "nan", "inf", "1e300", "5 weeks", "1m30s", "1,5"})
        CHECK_FALSE(parse_duration(bad));
    for (const Millis span : {0, 1, 1'500, 60'000, 90'000, 86'400'000})
        CHECK(parse_duration(duration_text(span)) == span);
}

TEST_CASE("storage and the kernel get fresh paths unless a rule says otherwise")
{
    const Config defaults = parsed("");
    for (const std::uint64_t id : {0x1060cbc, 0x1061144, 0x1064e51, 0x10603db}) {
        CHECK(decision_for(defaults, any_path().service_id(id)).mode == Mode::refresh);
        CHECK(decision_for(defaults, any_path().service_id(id + 1)).mode == Mode::cached);
    }
    CHECK(decision_for(defaults, any_path(), {.program = "srp_daemon"}).mode == Mode::refresh);
    CHECK(decision_for(defaults, any_path(), {.origin = Origin::kernel}).mode == Mode::refresh);

    const Config overridden = parsed("[[rule]]\nservice_id = 0x10603db\nmode = 'cached'");
    CHECK(decision_for(overridden, any_path().service_id(0x10603db)).mode == Mode::cached);
}

TEST_CASE("the first rule whose conditions all hold decides")
{
    const Config config = parsed("[[rule]]\nprogram = 'ib*'\nuser = 'root'\nmode = 'off'\n"
                                 "[[rule]]\npkey = 0x8012\nmax_age = 5\n"
                                 "[[rule]]\nservice_id = '0x10 - 0x1f'\nshared = false\n"
                                 "[[rule]]\nqos_class = 3\nmode = 'refresh'\nname = 'gold'\n"
                                 "[[rule]]\norigin = 'api'\nuser = 1000\nmax_age = '1s'\n");
    CHECK(decision_for(config, any_path().pkey(PKey{0x12}), {.program = "ibaddr"}).mode == Mode::off);
    CHECK(decision_for(config, any_path(), {.program = "ibaddr", .user = 1}).rule == Decision::no_rule);
    CHECK(decision_for(config, any_path().pkey(PKey{0x12}).service_id(0x10)).max_age == 5'000);
    CHECK_FALSE(decision_for(config, any_path().service_id(0x1f)).shared);
    CHECK(decision_for(config, any_path().service_id(0x20)).shared);
    CHECK(decision_for(config, any_path().qos_class(3)).rule == 3);
    CHECK(decision_for(config, any_path(), {.user = 1000, .origin = Origin::api}).max_age == 1'000);
    CHECK(std::string(config.rules[1].rule.name) == "line 5");
    CHECK(std::string(config.rules[3].rule.name) == "gold");
}

TEST_CASE("a port is given only the rules that name it")
{
    const Config config = parsed("[[rule]]\nport = 'mlx5_0'\n[[rule]]\nport = 'mlx5_0/2'\n"
                                 "[[rule]]\nport = 0xB8CEF60300000002\n");
    CHECK(config.policy_for(local_port("mlx5_1", 1)).rule_count == 6);
    CHECK(config.policy_for(local_port("mlx5_0", 1)).rule_count == 7);
    CHECK(config.policy_for(local_port("mlx5_0", 2)).rule_count == 9);
}

TEST_CASE("a file with a BOM, CRLF, stray spaces and capitals reads like a clean one")
{
    const Config config =
        parsed("\xef\xbb\xbf# site\r\n\r\n  notices\t=  FALSE # no\r\non_exit = \" Keep \"\r\n"
               "[[ rule ]]\r\npkey\xc2\xa0= 0X80Ab  \r\nservice_id = 0xFFFFFFFFFFFFFFFF\r\nmode = 'OFF'");
    CHECK_FALSE(config.notices);
    CHECK(config.on_exit == Config::OnExit::keep);
    CHECK(config.rules[0].rule.pkey == PKey{0x80ab});
    CHECK(config.rules[0].rule.first_service_id == UINT64_MAX);
    CHECK(config.rules[0].rule.mode == Mode::off);
}

TEST_CASE("a condition may be a list, a group or a pattern of ports")
{
    const Config config = parsed("[[rule]]\nprogram = ['longer_name', 'b*']\nservice_id = [1, '5-6']\nmode = 'off'\n"
                                 "[[rule]]\ngroup = ['root', 77]\nport = ['hfi*', 'MLX5_[0-3]/1']\nmode = 'refresh'\n");
    for (std::uint64_t id = 0; id < 8; ++id) {
        const Mode listed = id == 1 || id == 5 || id == 6 ? Mode::off : Mode::cached;
        CHECK(decision_for(config, any_path().service_id(id), {.program = "longer_name"}).mode == listed);
        CHECK(decision_for(config, any_path().service_id(id), {.program = "bt"}).mode == listed);
        CHECK(decision_for(config, any_path().service_id(id), {.program = "c"}).mode == Mode::cached);
    }
    CHECK(decision_for(config, any_path(), {.groups = std::vector<gid_t>{5, 77}}).mode == Mode::refresh);
    CHECK(decision_for(config, any_path(), {.groups = std::vector<gid_t>{0}}).mode == Mode::refresh);
    CHECK(decision_for(config, any_path(), {.groups = std::vector<gid_t>{5}}).mode == Mode::cached);

    const std::size_t on_any_port = config.policy_for(local_port("mlx4_0")).rule_count;
    CHECK(config.policy_for(local_port("mlx5_3")).rule_count == on_any_port + 2);
    CHECK(config.policy_for(local_port("hfi1_0", 2)).rule_count == on_any_port + 2);
    CHECK(config.policy_for(local_port("mlx5_4")).rule_count == on_any_port);
    CHECK(config.policy_for(local_port("mlx5_0", 2)).rule_count == on_any_port);
}

TEST_CASE("a rule that can never match, or that hides a storage rule, gets a warning")
{
    const auto warnings_for = [](const std::string& rules) {
        return fmt::format("{}", fmt::join(rule_warnings(parsed("[[rule]]\n" + rules), {local_port()}), "\n"));
    };
    const std::pair<const char*, const char*> suspect[] = {
        {"mode = 'off'\n[[rule]]\nname = 'x'\nuser = 5",
         R"(the rule "x" at line 3 can never match: the rule at line 1)"},
        {"program = 'ib*'\n[[rule]]\nprogram = 'iba*'\npkey = 1", "the rule at line 3 can never match"},
        {"service_id = '1-9'\n[[rule]]\nservice_id = [3, 12]", "a combination of the rule at line 3 can never"},
        {"port = 'mlx*'\nuser = 5\n[[rule]]\nport = 'mlx5_0/1'\nuser = 5", "the rule at line 4 can never match"},
        {"port = 'mlx5_1'", R"(this host has no port "mlx5_1")"},
        {"origin = 'kernel'\nprogram = 'app'", "the kernel does not say for which program"},
        {"max_age = '1h'",
         R"(hides "built-in: SRP", "built-in: iSER", "built-in: NVMe over Fabrics", "built-in: NFS")"},
        {"origin = 'kernel'", R"(hides "built-in: iSER")"},
        {"user = 'root'\npkey = 2", R"(hides "built-in: SRP", "built-in: iSER")"},
        {"program = 's*'", R"(hides "built-in: SRP", so)"},
        {"service_id = '0x1061000-0x1061fff'", R"(hides "built-in: NVMe over Fabrics", so)"},
    };
    for (const auto& [rules, part] : suspect)
        CHECK_MESSAGE(contains(warnings_for(rules), part), rules, " gave ", warnings_for(rules));

    for (const char* sound :
         {"mode = 'refresh'", "shared = false", "program = 'app'", "user = 5", "group = 5",
          "service_id = '0x1068000-0x106ffff'", "mode = 'observe'\n[[rule]]\nuser = 5",
          "program = 'iba*'\n[[rule]]\nprogram = 'ib*'", "service_id = '1-9'\n[[rule]]\nservice_id = '9-10'",
          "user = 5\npkey = 1\n[[rule]]\nuser = 5",
          "service_id = 0x1061144\nmode = 'refresh'\n[[rule]]\nservice_id = '0x1061000-0x1061fff'"})
        CHECK_MESSAGE(warnings_for(sound) == "", sound);
}

TEST_CASE("an error names the file, the line, the key and what was expected")
{
    const std::pair<const char*, const char*> cases[] = {
        {"\nmax_aeg = 5", "site.toml:2: max_aeg: unknown key; did you mean \"max_age\"?"},
        {"zzz = 5", "site.toml:1: zzz: unknown key; expected one of max_age, capacity,"},
        {"[[rules]]", "site.toml:1: rules: unknown key; did you mean \"rule\"?"},
        {"[[rule]]\r\n\r\nprogam = 'x'", "site.toml:3: rule.progam: unknown key; did you mean \"program\"?"},
        {"[[rule]]\ncapacity = 5", "site.toml:2: rule.capacity: this key belongs at the top of the file"},
        {"[rule]\nmode = 'off'", "site.toml:1: rule: expected tables that each start with [[rule]]"},
        {"capacity = -1", "site.toml:1: capacity: expected a whole number from 1 to 4194304, found -1"},
        {"capacity = 1.5", "site.toml:1: capacity: expected a whole number"},
        {"max_age = 'soon'", "site.toml:1: max_age: expected seconds or a duration"},
        {"max_age = 0", "site.toml:1: max_age: expected seconds or a duration"},
        {"max_age = 30s",
         "site.toml:1: max_age: expected a number, true, false or text in quotes, as in max_age = \"30s\""},
        {"max_age = 1\nmax_age = 2", "site.toml:2: max_age: Error while parsing key-value pair: cannot redefine"},
        {"notices = 'maybe'", "site.toml:1: notices: expected true or false, found \"maybe\""},
        {"snapshot = 'here'", "site.toml:1: snapshot: expected an absolute path"},
        {"[[rule]]\nmode = 'refesh'",
         R"(site.toml:2: rule.mode: expected one of "cached", "refresh", "off", "observe", found )"
         R"("refesh"; did you mean "refresh"?)"},
        {"[[rule]]\npkey = 0x10000", "site.toml:2: rule.pkey: expected a P_Key"},
        {"[[rule]]\nport = 4420", "site.toml:2: rule.port: expected a local port"},
        {"[[rule]]\nservice_id = '9-3'", "site.toml:2: rule.service_id: expected a ServiceID"},
        {"[[rule]]\nuser = 'no such user'", "site.toml:2: rule.user: expected the name of a user"},
        {"[[rule]]\ngroup = [0, 'no such group']", "site.toml:2: rule.group: expected the name of a group of this "
                                                   R"(host, or a group id, found "no such group")"},
        {"[[rule]]\nqos_class = []",
         "site.toml:2: rule.qos_class: expected a whole number from 0 to 4095, found an empty list"},
        {"[[rule]]\nuser = [1, 2, 3, 4, 5, 6, 7, 8]\npkey = [1, 2, 3, 4, 5, 6, 7, 8]",
         "site.toml:3: rule.pkey: expected at most 58 rules, where each combination"},
        {"[[rule]]\nprogram = '/bin/x'", "site.toml:2: rule.program: expected a program's name"},
        {"\"\\u001b[2J\" = 1", "site.toml:1: \\x1b[2J: unknown key"},
        {"\xff\xfem", "site.toml:1: the file is in UTF-16"},
    };
    for (const auto& [text, start] : cases)
        CHECK(complaint_about(text).substr(0, std::strlen(start)) == start);
}

TEST_CASE("more rules than a table holds are refused")
{
    std::string text;
    for (int i = 0; i < 58; ++i)
        text += "[[rule]]\n";
    CHECK(parsed(text).policy_for(local_port()).rule_count == Policy::max_rules);
    CHECK(complaint_about(text + "[[rule]]") == "site.toml:59: rule: expected at most 58 rules");
}

TEST_CASE("a config past a limit is refused with that limit, and one within them is read")
{
    const auto times = [](std::size_t count, const std::string& part) {
        std::string text;
        while (count-- > 0)
            text += part;
        return text;
    };
    const std::string too_long = "site.toml:1: the line is longer than the limit of 16 KiB";
    CHECK(complaint_about(times(400'000, "a.") + "a = 1") == too_long);
    CHECK(complaint_about(times(500'000, "\xc2\xa0")) == too_long);
    const std::string deep_key = times(17, "a.") + "a";
    for (const std::string& text :
         {deep_key + " = 1", '[' + deep_key + ']', times(17, "'a'.") + "a = 1", "a = " + times(17, "[\n"),
          "a = " + times(17, "{a = "), R"(a = {b = "\"", )" + deep_key + " = 1}",
          R"(a = {b = """x"""", )" + deep_key + " = 1}", R"(a = {b = '\', )" + deep_key + " = 1}"})
        CHECK_MESSAGE(contains(complaint_about(text), "nest deeper than the limit of 16"), text);
    CHECK(contains(complaint_about(times(5'000, "[[a]]\n")), "more keys and tables than the limit of 4096"));

    CHECK(parsed(times(60, times(8'000, "\xc2\xa0") + '\n') + "replicas = 2").replicas == 2);
    const std::string path = "/\xc2\xa0" + times(40, "[a.");
    for (const char* quote : {"'", "\"", "'''", R"(""")"})
        CHECK(parsed(std::string("snapshot = ").append(quote + path + quote).append(" # ").append(deep_key)).snapshot ==
              path);
}

TEST_CASE("a config may be in UTF-16")
{
    std::string text = "\xff\xfe";
    for (const char letter : std::string("replicas = 3\r\n"))
        text += {letter, '\0'};
    CHECK(parsed(text).replicas == 3);
}

TEST_CASE("a file that was asked for must be readable")
{
    const TempDir directory;
    CHECK_THROWS_WITH_AS(load_config(directory / "none"),
                         ("cannot read " + directory / "none" + ": No such file or directory").c_str(), InputError);
    CHECK_THROWS_AS(load_config(directory.path()), InputError);
    CHECK_THROWS_WITH(load_config("/dev/zero"), "cannot read /dev/zero: it is larger than the limit of 1 MiB");
    REQUIRE(mkfifo((directory / "pipe").c_str(), 0600) == 0);
    CHECK_THROWS_WITH(load_config(directory / "pipe"), doctest::Contains("not a regular file"));
}

TEST_CASE("printable text keeps letters and spells out whatever could steer a terminal")
{
    CHECK(printable("nœud \"7\"") == "nœud \"7\"");
    CHECK(printable("a\n\x1b[1m\x7f") == "a\\x0a\\x1b[1m\\x7f");
    CHECK(printable("\xc2\x9b \xff \xe2\x82 \xc0\xaf") == "\\xc2\\x9b \\xff \\xe2\\x82 \\xc0\\xaf");
}

} // namespace sacache::test
