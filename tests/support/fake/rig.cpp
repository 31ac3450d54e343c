#include "support/fake/rig.hpp"

#include "support/fake/protocol.h"

#include <filesystem>
#include <sys/prctl.h>
#include <sys/resource.h>

namespace sacache::test {

Rig::Rig(std::string library, Environment environment)
    : library_(std::move(library)), environment_(std::move(environment))
{
    // Agents that start themselves and detach become our children, so that we can find and end them.
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    // Each of hundreds of clients costs us several fds.
    rlimit files{};
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = std::max(files.rlim_cur, std::min<rlim_t>(files.rlim_max, 4096));
    setrlimit(RLIMIT_NOFILE, &files);
    configure("audit_interval = \"1h\"\n");
    std::filesystem::create_directory(directory_ / "var");
}

Rig::~Rig()
{
    agent_.reset();
    try {
        for (auto left = children_in(directory()); !left.empty(); left = children_in(directory()))
            std::ranges::for_each(left, kill_descendant);
    } catch (const std::exception& error) {
        std::fprintf(stderr, "cannot end the rig's processes: %s\n", error.what());
    }
}

Command Rig::cached(const Arguments& arguments, const std::string& preload) const
{
    // A sanitizer's runtime insists on being the first library.
    auto libraries = SANITIZER_RUNTIME " " + preload + " " + library_;
    libraries.erase(0, libraries.find_first_not_of(' '));
    Command command{arguments,
                    {{"LD_PRELOAD", libraries},
                     {FAKE_UMAD_ROOT_VARIABLE, directory()},
                     {"SACACHE_DIR", run_directory()},
                     {"SACACHE_CONFIG", directory_ / "sacache.toml"}},
                    directory()};
    command.environment.insert(environment_.begin(), environment_.end());
    return command;
}

Outcome Rig::sacache(Arguments arguments) const
{
    arguments.insert(arguments.begin(), sacache_program());
    return run(plain(arguments));
}

Process& Rig::start_agent()
{
    auto& agent = agent_.emplace(plain({sacache_program(), "agent"}));
    if (!eventually([&] { return !agent.running() || sacache({"status"}).status == 0; }) || !agent.running())
        throw std::runtime_error("the agent did not start: " + agent.errors());
    return agent;
}

pid_t Rig::agent_pid() const
{
    const auto agents = agents_in(directory());
    return agents.empty() ? 0 : agents.front();
}

} // namespace sacache::test
