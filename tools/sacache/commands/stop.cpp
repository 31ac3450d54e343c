#include "commands.hpp"
#include "control.hpp"
#include "output.hpp"
#include "status_report.hpp"

#include <fmt/core.h>
#include <fstream>
#include <thread>

namespace sacache {
namespace {

// It leaves the SA's subscriptions first.
constexpr Millis stop_patience = 30'000;

// False for a zombie, and for whatever has that number here if the agent is in another pid namespace.
bool is_living_agent(pid_t pid)
{
    std::ifstream command_line(fmt::format("/proc/{}/cmdline", pid));
    std::string program;
    std::string subcommand;
    return std::getline(command_line, program, '\0') && std::getline(command_line, subcommand, '\0') &&
           subcommand == "agent";
}

bool is_locked(const RunDirectory& directory)
{
    const Fd opened = directory.open();
    return opened && !RunDirectory::lock(opened.get()) && errno == EWOULDBLOCK;
}

void stop_agent()
{
    Control control;
    const auto pid = static_cast<pid_t>(figure(field(control.ask({{"command", "status"}}), "agent"), "pid"));
    const bool visible = is_living_agent(pid);
    control.ask({{"command", "stop"}}, stop_patience);

    // The lock is second best, since a busy program starts the next agent as soon as it is free.
    const Millis deadline = precise_now() + stop_patience;
    while (visible ? is_living_agent(pid) : is_locked(control.directory())) {
        if (precise_now() > deadline)
            throw std::runtime_error(fmt::format("the agent, pid {}, has not ended (kill it)", pid));
        std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
}

} // namespace

int stop_command(CommandLine& line)
{
    bool json = false;
    line.json_flag(json);
    line.footer("Returns once the agent is gone. It is no error if none was running.");
    line.parse();

    const bool running = Control::may_be_running();
    if (running)
        stop_agent();
    if (json)
        print_json({{"stopped", running}});
    else if (running)
        fmt::print("Stopped the agent.\n");
    else
        print_notice(fmt::format("no agent is running in {}", RunDirectory().path()));
    return 0;
}

} // namespace sacache
