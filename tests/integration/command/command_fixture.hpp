// Runs the command in a run directory of its own, with no fabric.
#pragma once

#include "support/files.hpp"
#include "support/process.hpp"

#include <doctest/doctest.h>
#include <nlohmann/json.hpp>
#include <sstream>

namespace sacache::test {

using Json = nlohmann::json;

inline const std::string hostile_text = "a\"b\\c\nd\x1b[2J\xc2\x9b";
inline const std::string hostile_text_shown = R"(a"b\c\x0ad\x1b[2J\xc2\x9b)";

struct CommandFixture {
    TempDir directory;

    Command command(Arguments arguments) const
    {
        arguments.insert(arguments.begin(), staged_bindir() + "/sacache");
        return {arguments, {{"SACACHE_DIR", directory.path()}, {"SACACHE_CONFIG", "/dev/null"}}, directory.path()};
    }
    Outcome sacache(const Arguments& arguments) const { return run(command(arguments)); }
    Json json(Arguments arguments) const
    {
        arguments.emplace_back("--json");
        const Outcome outcome = sacache(arguments);
        REQUIRE_MESSAGE(outcome.status == 0, outcome.err);
        return Json::parse(outcome.out);
    }
};

inline std::vector<std::string> subcommand_names(const CommandFixture& place)
{
    const std::string help = place.sacache({"--help"}).out;
    std::istringstream lines(help.substr(help.find("Commands:\n") + 10));
    std::vector<std::string> names;
    for (std::string line; std::getline(lines, line) && !line.empty();)
        names.push_back(line.substr(2, line.find(' ', 2) - 2));
    return names;
}

inline bool is_installed(const std::string& program)
{
    return run({{"sh", "-c", "command -v \"$0\"", program}}).status == 0;
}

inline void check_failure(const Outcome& outcome, int status, const std::string& part)
{
    CHECK(outcome.status == status);
    CHECK_MESSAGE(contains(outcome.err, part), outcome.err);
}

inline void check_prints(const Outcome& outcome, const std::string& part)
{
    CHECK_MESSAGE(outcome.status == 0, outcome.err);
    CHECK_MESSAGE(contains(outcome.out, part), outcome.out);
}

} // namespace sacache::test
