#include "control.hpp"

#include "agent/agent.hpp"
#include "agent/core/device.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace sacache {

std::string run_directory_problem(const RunDirectory& directory, int cause)
{
    if (!*directory.path())
        return "the path of the run directory is too long (set SACACHE_DIR to a shorter one)";
    if (cause == ENOENT || cause == ECONNREFUSED)
        return fmt::format("no agent is running in {} (one starts with the first query under `sacache run`, or by "
                           "`sacache agent`)",
                           directory.path());
    if (cause == EPERM)
        return fmt::format("cannot trust {}: it and its agent must belong to you or to root, and nobody else may write "
                           "to it (fix that, or set SACACHE_DIR to another directory)",
                           directory.path());
    if (cause == ECANCELED && find_local_ports().empty())
        return std::string(start_failure_prefix) + no_port_message;
    if (cause == ECANCELED || cause == ECHILD)
        return fmt::format("the agent in {} failed to start (run `sacache agent` to see why)", directory.path());
    if (cause == EWOULDBLOCK)
        return fmt::format("the agent in {} takes no connection (is it stopped, or still starting?)", directory.path());
    return fmt::format("cannot use the run directory {}: {} (fix that, or set SACACHE_DIR to another directory)",
                       directory.path(), std::strerror(cause));
}

Control::Control(IfAbsent if_absent, Millis timeout)
{
    if (!link_.connect(directory_, if_absent == IfAbsent::start, precise_now() + timeout))
        throw NoAgent(run_directory_problem(directory_, errno));
}

bool Control::may_be_running()
{
    const RunDirectory directory;
    return AgentLink().connect(directory, false) != AgentLink::Reach::unavailable || !*directory.path() ||
           (errno != ENOENT && errno != ECONNREFUSED);
}

void Control::send(const nlohmann::json& request)
{
    const std::string text = request.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    const Bytes body(reinterpret_cast<const std::uint8_t*>(text.data()), text.size());
    if (!link_.send_until({MessageType::control, ++last_id_, body}, precise_now() + default_timeout))
        throw NoAgent(fmt::format("the agent in {} takes no request (see its log)", directory_.path()));
}

nlohmann::json Control::receive(Millis timeout)
{
    const Millis deadline = precise_now() + timeout;
    Message message;
    do {
        const Transfer result = link_.receive_until(message, deadline);
        if (result == Transfer::would_block)
            throw NoAgent(fmt::format("the agent in {} does not answer (if it is stopped or stuck, kill it: programs "
                                      "ask the SA themselves meanwhile)",
                                      directory_.path()));
        if (result == Transfer::broken)
            throw NoAgent(fmt::format("the agent in {} hung up (it has ended, or is of another version of sacache and "
                                      "needs a restart)",
                                      directory_.path()));
        if (message.type == MessageType::refused) {
            const std::string reason(message.body.begin(), message.body.end());
            if (reason.starts_with(start_failure_prefix))
                throw NoAgent(reason);
            throw std::runtime_error("the agent refuses: " + reason);
        }
    } while (message.type != MessageType::control);

    nlohmann::json reply = nlohmann::json::parse(message.body.begin(), message.body.end(), nullptr, false);
    if (!reply.is_object())
        throw std::runtime_error(fmt::format("the agent in {} sent an invalid reply (restart it)", directory_.path()));
    if (reply.contains("no_such_port"))
        throw NoSuchPort(reply.at("error").get<std::string>());
    if (reply.contains("error"))
        throw std::runtime_error(reply["error"].get<std::string>());
    return reply;
}

bool Control::wait_for_hang_up(Millis timeout)
{
    const Millis deadline = precise_now() + timeout;
    Message message;
    Transfer result = Transfer::done;
    while (result == Transfer::done)
        result = link_.receive_until(message, deadline);
    return result == Transfer::broken;
}

nlohmann::json Control::ask(const nlohmann::json& request, Millis timeout)
{
    send(request);
    return receive(timeout);
}

} // namespace sacache
