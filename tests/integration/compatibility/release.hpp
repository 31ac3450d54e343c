// Release 0.1.0, as ./prepare builds it.
#pragma once

#include "support/fake/fake_fabric.hpp"
#include "support/skip.hpp"

#include <doctest/doctest.h>
#include <filesystem>

namespace sacache::test {

// Skips the case if the release is not built.
inline std::string released(const std::string& relative)
{
    if (!std::filesystem::exists(source_path("build-0.1.0/complete")))
        skip_and_exit("release 0.1.0 is not built; scripts/test builds it from git's history");
    return source_path("build-0.1.0/" + relative);
}

inline std::string output_of(const Command& command)
{
    const Outcome outcome = run(command);
    REQUIRE_MESSAGE(outcome.status == 0, command.arguments[0], ": ", outcome.out, outcome.err);
    return outcome.out;
}

// Starts that program's agent, and waits until it answers.
inline Process start_agent_of(const std::string& program, const Rig& rig)
{
    Process agent(rig.plain({program, "agent"}));
    REQUIRE(eventually([&] { return !agent.running() || run(rig.plain({program, "status"})).status == 0; }));
    REQUIRE_MESSAGE(agent.running(), agent.errors());
    return agent;
}

inline Request path_to(int host)
{
    return path_by_gid(rig_host(0).gid(), rig_host(host).gid());
}

inline Request join(unsigned group)
{
    return join_request(test_mgid(group), rig_host(0).gid());
}

inline Request leave(unsigned group)
{
    return leave_request(test_mgid(group), rig_host(0).gid());
}

} // namespace sacache::test
