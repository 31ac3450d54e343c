#include "support/ibsim/host.hpp"

#include "support/ibsim/fabric.hpp"

#include <filesystem>

namespace sacache::test {

std::string sacache_program()
{
    return staged_bindir() + "/sacache";
}

std::string sacache_preload()
{
    return staged_libdir() + "/libsacache-preload.so";
}

Host::Host(Fabric& fabric, int index)
    : fabric_(fabric), index_(index), directory_(fabric.directory() + "/" + FatTree::name(index))
{
    std::filesystem::create_directory(directory_);
    configure("");
}

RawGid Host::gid() const
{
    return Fabric::gid(index_);
}

uint16_t Host::lid() const
{
    return fabric_.lid(index_);
}

std::string Host::run_file(const std::string& start) const
{
    for (const auto& entry : std::filesystem::directory_iterator(run_directory()))
        if (entry.path().filename().string().starts_with(start))
            return entry.path();
    throw std::runtime_error("there is no " + start + "* in " + run_directory());
}

void Host::configure(const std::string& toml) const
{
    write_file(config_file(), toml);
}

Command Host::plain(const Arguments& arguments) const
{
    return cached(arguments, "");
}

Command Host::cached(const Arguments& arguments, const std::string& preload) const
{
    // A sanitizer's runtime insists on being the first library.
    auto command = fabric_.on_node(FatTree::name(index_), SANITIZER_RUNTIME " " + preload);
    command.arguments = arguments;
    command.directory = directory_;
    // Stock tools leak. They are those that are found on PATH, or started by `sacache run`.
    if ((!arguments.empty() && !arguments[0].starts_with("/")) || (arguments.size() > 1 && arguments[1] == "run"))
        command.environment["LSAN_OPTIONS"] = "detect_leaks=0";
    return command.with("SACACHE_DIR", run_directory()).with("SACACHE_CONFIG", config_file());
}

Outcome Host::sacache(Arguments arguments) const
{
    arguments.insert(arguments.begin(), sacache_program());
    return run(plain(arguments));
}

Process& Host::start_agent(const Environment& extra)
{
    auto command = plain({sacache_program(), "agent"}).with("SIM_SET_ISSM", "1");
    for (const auto& [name, value] : extra)
        command.environment[name] = value;
    auto& agent = agent_.emplace(command);
    if (!eventually([&] { return !agent.running() || sacache({"status"}).status == 0; }) || !agent.running())
        throw std::runtime_error("the agent did not start: " + agent.errors());
    return agent;
}

bool Host::hears_notices() const
{
    return contains(sacache({"status", "--json"}).out, R"("notices": "live")");
}

pid_t Host::agent_pid() const
{
    const auto agents = agents_in(directory_);
    return agents.empty() ? 0 : agents.front();
}

void Host::kill_agent()
{
    if (agent_ && agent_->running())
        agent_->kill();
    else
        kill_descendant(agent_pid());
    fabric_.free_dead_slots();
}

void Host::stop_agent()
{
    const auto stop = sacache({"stop"});
    if (stop.status != 0 || !eventually([&] { return agent_pid() == 0; }))
        throw std::runtime_error("the agent did not stop: " + stop.err);
}

} // namespace sacache::test
