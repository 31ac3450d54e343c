#include "agent/config/config.hpp"
#include "integration/command/command_fixture.hpp"
#include "support/skip.hpp"

namespace sacache::test {
namespace {

// What bash offers for the last word.
std::string completions(const Arguments& words)
{
    Arguments arguments{
        "bash", "-c",
        R"(source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _sacache; printf %s "${COMPREPLY[*]}")",
        source_path("packaging/sacache.bash"), staged_bindir() + "/sacache"};
    arguments.insert(arguments.end(), words.begin(), words.end());
    const Outcome outcome = run({arguments});
    CHECK(outcome.err == "");
    return outcome.out;
}

// The parser lists them when it meets a key that resembles none.
std::vector<std::string> keys_known_after(const std::string& text)
{
    std::vector<std::string> keys;
    try {
        parse_config(text + "\nzzzzzzzzzzzz = 1", "");
    } catch (const InputError& error) {
        const std::string message = error.what();
        std::istringstream list(message.substr(message.find("one of ") + 6));
        for (std::string key; std::getline(list >> std::ws, key, ',');)
            keys.push_back(key);
    }
    return keys;
}

} // namespace

TEST_CASE("systemd-analyze accepts the units without a remark, and finds the service well confined")
{
    if (!is_installed("systemd-analyze"))
        return skip("systemd is not installed");
    const TempDir units;
    for (const std::string name : {"sacache.service", "sacache-metrics.service", "sacache-publish.service"}) {
        std::string service = read_file(source_path("packaging/systemd/" + name + ".in"));
        for (std::size_t at = 0; (at = service.find("@bindir@")) != std::string::npos;)
            service.replace(at, std::strlen("@bindir@"), staged_bindir());
        write_file(units / name, service);
    }
    for (const std::string name : {"sacache.socket", "sacache-metrics.timer"})
        write_file(units / name, read_file(source_path("packaging/systemd/" + name)));

    std::filesystem::create_directory(units / "sacache.service.d");
    std::filesystem::copy(source_path("packaging/systemd/netlink.conf"), units / "sacache.service.d");

    const Outcome verdict =
        run({{"systemd-analyze", "verify", "--man=no", units / "sacache.service", units / "sacache.socket",
              units / "sacache-metrics.service", units / "sacache-metrics.timer", units / "sacache-publish.service"}});
    CHECK(verdict.status == 0);
    CHECK_MESSAGE(!contains(verdict.out + verdict.err, "sacache"), verdict.out, verdict.err);
    for (const char* name : {"sacache.service", "sacache-publish.service"}) {
        const Outcome exposure =
            run({{"systemd-analyze", "security", "--offline=yes", "--threshold=30", units / name}});
        if (!contains(exposure.err, "unrecognized option"))
            CHECK_MESSAGE(exposure.status == 0, exposure.out, exposure.err);
    }
}

TEST_CASE("bash completes commands, options and their values")
{
    CHECK(completions({"st"}) == "stop status");
    CHECK(completions({"--json", "ver"}) == "verify");
    CHECK(completions({"paths", "--p"}) == "--port --pkey");
    CHECK(completions({"explain", "--origin", "k"}) == "kernel");
    CHECK(completions({"explain", "--mode", "=", "re"}) == "refresh");
    CHECK(completions({"paths", "--sl", ""}) == "");
    CHECK(completions({"metrics", "-o", source_path("meson.b")}) == source_path("meson.build"));
    CHECK(contains(completions({"run", "--", "mkdi"}), "mkdir"));
}

TEST_CASE("the man pages format without a warning, and the command's has every subcommand")
{
    if (!is_installed("groff") || !is_installed("go-md2man"))
        return skip("groff or go-md2man is not installed");
    const auto formatted = [](const std::string& page) {
        Outcome outcome = run({{"groff", "-man", "-ww", "-Tascii", "-P-cbou", page}});
        CHECK(outcome.err == "");
        return outcome;
    };
    check_prints(formatted(build_path("packaging/sacache.toml.5")), "max_age = \"15m\"");
    check_prints(formatted(build_path("packaging/sacache.3")), "sacache_resolve");
    check_prints(formatted(build_path("packaging/sacache-plugin.3")), "SACACHE_TAKEN");
    const Outcome page = formatted(build_path("packaging/sacache.1"));
    for (const std::string& name : subcommand_names(CommandFixture()))
        check_prints(page, "sacache " + name + " [OPTIONS]");
    check_prints(page, "-o, --output FILE");
}

TEST_CASE("every key of the config file is in the manual")
{
    const auto settings = keys_known_after("");
    const auto rule_keys = keys_known_after("[[rule]]");
    REQUIRE(settings.size() > 10);
    REQUIRE(rule_keys.size() > 10);
    const std::string manual = read_file(source_path("docs/configuration.md"));
    for (const auto& keys : {settings, rule_keys})
        for (const std::string& key : keys)
            CHECK_MESSAGE(contains(manual, key), "the manual lacks ", key);
}

} // namespace sacache::test
