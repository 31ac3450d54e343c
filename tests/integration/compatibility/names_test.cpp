// The flags, JSON fields and metrics that scripts rely on. The lists beside this file are those of release 0.1.0.
#include "integration/compatibility/release.hpp"
#include "integration/relay/network.hpp"

#include <nlohmann/json.hpp>
#include <regex>
#include <set>

namespace sacache::test {
namespace {

using Names = std::set<std::string>;

std::vector<std::string> matches(const std::string& text, const std::string& pattern)
{
    const std::regex expression(pattern, std::regex::multiline);
    return {std::sregex_token_iterator(text.begin(), text.end(), expression, 1), {}};
}

// Runs one sacache program, and gathers the names in what it prints.
struct NameCollector {
    std::string output(Arguments arguments) const
    {
        arguments.insert(arguments.begin(), program);
        return run(rig.plain(arguments)).out;
    }

    void add_flags()
    {
        const std::string overview = output({"--help"});
        for (const std::string& name : matches(overview, R"((SACACHE_\w+|--[\w-]+))"))
            names.insert("help " + name);
        for (const std::string& command : matches(overview, R"(^  ([a-z]+)  )")) {
            const std::string help = output({command, "--help"});
            for (const std::string& flags : matches(help, R"(^ +(-\S+))"))
                for (const std::string& flag : matches(flags, "([^,]+)"))
                    names.insert(std::string("flag ").append(command).append(" ").append(flag));
        }
    }

    void add_fields(const std::string& path, const nlohmann::json& value)
    {
        if (value.is_object())
            for (const auto& [key, member] : value.items())
                add_fields(std::string(path).append(".").append(key), member);
        else if (value.is_array())
            for (const auto& element : value)
                add_fields(path + "[]", element);
        names.insert(path);
        if (value.is_primitive() && !value.is_null())
            names.insert(path + " " + value.type_name());
    }

    void add_json(Arguments arguments)
    {
        arguments.emplace_back("--json");
        INFO(arguments[0]);
        add_fields("json " + arguments[0] + " ", nlohmann::json::parse(output(arguments)));
    }

    void add_metrics()
    {
        const std::string text = output({"metrics"});
        for (const std::string& name_and_type : matches(text, "^# TYPE (.*)"))
            names.insert("metric " + name_and_type);
        for (const std::string& sample : matches(text, R"(^(\w+\{.*)\})"))
            for (const std::string& label : matches(sample, R"([{,](\w+)=")"))
                names.insert("label " + sample.substr(0, sample.find('{')) + " " + label);
    }

    std::string program;
    FakeFabric rig{{.hosts = 16}};
    Names names = {};
};

// Gives every command something to show: hits, a replica, a group, a CM listener, a rule and a stale path.
Names names_of_commands(const std::string& program, const std::string& libdir)
{
    NameCollector collector{program};
    FakeFabric& rig = collector.rig;
    collector.add_flags();
    collector.add_json({"agent", "--check", "-c", source_path("tests/integration/compatibility/sacache-0.1.0.toml")});
    rig.configure("audit_interval = '1h'\nwarm_after = 'never'\n[[rule]]\nprogram = 'special'\nmode = 'off'\n");
    Process agent = start_agent_of(program, rig);
    const Command cached = rig.cached({}, libdir + "/libsacache-preload.so");

    Client client(cached);
    for (const Request& request : {path_to(3), path_to(3), join(1)})
        REQUIRE(client.ask(request).ok());
    Command rank = cached.with("LD_LIBRARY_PATH", libdir);
    const bool is_todays = program == sacache_program();
    rank.arguments = {is_todays ? build_path("tests/support/client/cm-rank") : released("programs/cm-rank")};
    Process listener(rank);
    // The release's program opens its port unasked.
    if (is_todays) {
        listener.write_line("open");
        REQUIRE(listener.read_line() == "0");
    }
    for (const auto* line : {"register", "listen 4660 0 00ab ffff"}) {
        listener.write_line(line);
        REQUIRE(std::stoi(listener.read_line()) >= 0);
    }
    const std::string cached_gid = gid_text(rig_host(3).gid());
    collector.add_json({"explain", cached_gid});
    collector.add_json({"explain", cached_gid, "--program", "special"});
    collector.add_json({"explain", cached_gid, "--service-id", "9"});
    collector.add_json({"warm", "h4", "nonesuch"});
    collector.add_json({"warm"});
    collector.add_json({"top", "--count", "1", "--interval", "100ms"});
    for (const auto* command : {"status", "paths", "groups", "listeners", "metrics"})
        collector.add_json({command});
    collector.add_metrics();
    rig.with_sa([](ModelSa& sa) { sa.set_sl(3, 15); });
    for (const auto* command : {"verify", "flush", "reload", "stop"})
        collector.add_json({command});
    return collector.names;
}

Names names_of_relay(const std::string& program)
{
    if (const auto obstacle = enter_private_network(); !obstacle.empty())
        skip_and_exit(obstacle);
    NameCollector collector{program};
    const std::string key = collector.rig.directory() + "/key";
    write_file(key, std::string(32, 'k'));
    std::filesystem::permissions(key, std::filesystem::perms::owner_read);
    for (const std::string role : {"relay", "listener"}) {
        collector.rig.configure(
            ("[[relay]]\ninterface = 'lo'\nkey_file = '" + key).append("'\nrole = '").append(role).append("'\n"));
        Process agent = start_agent_of(program, collector.rig);
        collector.add_json({"status"});
        collector.add_metrics();
        agent.kill(SIGTERM);
    }
    std::erase_if(collector.names, [](const std::string& name) { return !contains(name, "relay"); });
    return collector.names;
}

Names listed_in(const std::string& file)
{
    const auto lines = matches(read_file(source_path("tests/integration/compatibility/" + file)), "^(.+)$");
    return {lines.begin(), lines.end()};
}

// One on a line.
std::string missing_from(const Names& all, const Names& wanted)
{
    REQUIRE(!wanted.empty());
    std::string missing;
    for (const std::string& name : wanted)
        if (!all.contains(name))
            missing += "\n" + name;
    return missing;
}

} // namespace

TEST_CASE("the command has every flag, JSON field and metric of 0.1.0")
{
    CHECK(missing_from(names_of_commands(sacache_program(), staged_libdir()), listed_in("names-0.1.0.txt")) == "");
}

TEST_CASE("a relay and its listeners have every JSON field and metric of 0.1.0")
{
    CHECK(missing_from(names_of_relay(sacache_program()), listed_in("relay-names-0.1.0.txt")) == "");
}

TEST_CASE("the stored lists have every name that 0.1.0 prints")
{
    const std::string program = released("usr/bin/sacache");
    CHECK(missing_from(listed_in("names-0.1.0.txt"), names_of_commands(program, released("usr/lib"))) == "");
    CHECK(missing_from(listed_in("relay-names-0.1.0.txt"), names_of_relay(program)) == "");
}

} // namespace sacache::test
