#include "commands.hpp"

namespace sacache {

int stop_command(CommandLine& line)
{
    bool json = false;
    line.json_flag(json);
    line.footer("Returns once the agent is gone. It is no error if none was running.");
    line.parse();

    if (!Control::may_be_running()) {
        json ? print_json({{"stopped", false}})
             : print_notice(fmt::format("no agent is running in {}", RunDirectory().path()));
        return 0;
    }
    Control control;
    const nlohmann::json reply = control.ask({{"command", "stop"}});
    // It ends its subscriptions at the SA first, and keeps this connection open until it exits.
    constexpr Millis timeout = 30'000;
    if (!control.wait_for_hang_up(timeout))
        throw std::runtime_error(fmt::format("the agent, pid {}, has not ended (kill it)", reply.value("pid", 0)));
    json ? print_json(reply) : fmt::print("Stopped the agent.\n");
    return 0;
}

} // namespace sacache
