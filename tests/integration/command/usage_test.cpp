#include "integration/command/scripted_agent.hpp"

#include <filesystem>

namespace sacache::test {

TEST_CASE("every subcommand has help, and refuses an option that it does not know")
{
    const CommandFixture place;
    const auto names = subcommand_names(place);
    CHECK(names.size() >= 10);
    for (const std::string& name : names) {
        check_prints(place.sacache({name, "--help"}), "Usage: sacache " + name);
        CHECK_MESSAGE(!contains(place.sacache({name, "--help"}).out, "\n  --port "), name, " lacks -P");
        check_failure(place.sacache({name, "--hlep"}), 2, "did you mean \"--help\"?");
    }
    CHECK(place.sacache({"--version"}).out ==
          "sacache " + place.json({"--version"})["version"].get<std::string>() + "\n");
}

TEST_CASE("a mistyped command, option or value is named, with a suggestion")
{
    const CommandFixture place;
    check_failure(place.sacache({}), 2, "Usage:");
    check_failure(place.sacache({"stauts"}), 2, "did you mean \"status\"?");
    check_failure(place.sacache({"--verison"}), 2, "did you mean \"--version\"?");
    check_failure(place.sacache({"paths", "--service_id=1"}), 2, "did you mean \"--service-id\"?");
    check_failure(place.sacache({"status", "-json"}), 2, "did you mean \"--json\"?");
    check_failure(place.sacache({"status", "now"}), 2, "unexpected argument \"now\"");
    check_failure(place.sacache({"paths", "--sl"}), 2, "--sl needs a value");
    check_failure(place.sacache({"paths", "--sl", "16"}), 2, "--sl: expected a whole number from 0 to 15");
    check_failure(place.sacache({"explain", "1", "--origin", "moon"}), 2, R"(one of "umad", "api", "ibacm", "kernel")");
    check_failure(place.sacache({hostile_text}), 2, hostile_text_shown);
}

TEST_CASE("with no agent, a command that needs one fails and says how to start one")
{
    const CommandFixture place;
    for (const char* name : {"status", "flush", "reload", "top", "paths", "verify"})
        check_failure(place.sacache({name}), 1, "`sacache agent`");
    const Outcome status = place.sacache({"--json", "status"});
    CHECK(status.status == 1);
    CHECK(Json::parse(status.out)["agent"]["running"] == false);
    CHECK(place.json({"stop"})["stopped"] == false);
    CHECK(std::filesystem::is_empty(place.directory.path()));
}

TEST_CASE("a run directory that others may write to is not trusted")
{
    const CommandFixture place;
    chmod(place.directory.path().c_str(), 0777);
    for (const char* name : {"status", "stop", "paths"})
        check_failure(place.sacache({name}), 1, "cannot trust " + place.directory.path());
}

TEST_CASE("the agent's error, or its nonsense, becomes the command's")
{
    const CommandFixture place;
    const ScriptedAgent agent(place, [](const Json& request) {
        return request["command"] == "flush" ? Json{{"error", hostile_text}}.dump() : "[1, ";
    });
    check_failure(place.sacache({"flush"}), 1, "sacache: " + hostile_text_shown + "\n");
    check_failure(place.sacache({"status"}), 1, "invalid reply");
}

TEST_CASE("output that cannot be written is an error")
{
    const CommandFixture place;
    Command command = place.command({"metrics"});
    command.arguments.insert(command.arguments.begin(), {"sh", "-c", "\"$@\" >/dev/full", "sh"});
    check_failure(run(command), 1, "No space left");
}

TEST_CASE("agent --check lists the rules of a good file, and names the line of a bad one")
{
    const CommandFixture place;
    write_file(place.directory / "good.toml", "max_age = 90\n[[rule]]\nservice_id = '1-0x10'\nshared = false\n");
    check_prints(place.sacache({"agent", "--check", "--config", "good.toml"}), "90s  no      service_id=0x1-0x10\n");
    CHECK(place.json({"agent", "--check", "-c", "good.toml"})["rules"][1]["conditions"]["program"] == "srp_daemon");
    write_file(place.directory / "bad.toml", "\ncapacty = 1");
    check_failure(run(place.command({"agent", "--check"}).with("SACACHE_CONFIG", "bad.toml")), 1,
                  "bad.toml:2: capacty");
    check_failure(place.sacache({"agent", "--check", "-c", "none.toml"}), 1, "cannot read none.toml");
}

TEST_CASE("agent --check warns of each missing file and of a doubtful rule, and still succeeds")
{
    const CommandFixture place;
    const std::string none = place.directory / "none";
    write_file(place.directory / "a.toml",
               "plugins = ['absent', '" + none + ".so']\nnode_name_map = '" + none + ".map'\nsnapshot = '" + none +
                   "/snapshot'\n[[rule]]\nmax_age = 1\n[published]\nurls = 'file:///t'\npublic_key_file = '" + none +
                   ".pub'");
    const Outcome outcome = place.sacache({"agent", "--check", "-c", "a.toml"});
    for (const std::string& part :
         {std::string("/sacache/absent.so: No such"), none + ".so: No such", none + ".map: No such",
          none + "/: No such", none + ".pub: No such", std::string("line 4 hides")})
        check_failure(outcome, 0, part);
    CHECK(place.json({"agent", "--check", "-c", "a.toml"})["warnings"].size() == 6);

    const std::string here = place.directory / "here";
    write_file(here, "");
    write_file(place.directory / "b.toml",
               "plugins = ['" + here + "']\nnode_name_map = '" + here + "'\nsnapshot = '" + here + ".snapshot'");
    CHECK(place.sacache({"agent", "--check", "-c", "b.toml"}).err == "");
}

} // namespace sacache::test
