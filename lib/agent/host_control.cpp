// The part of Host that answers the command's requests, which are JSON objects with a "command".
#include "agent/host.hpp"

#include "agent/core/log.hpp"
#include "mad/address.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace sacache {
namespace {

struct UnknownPort : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// Parsing needs no recursion, but copying and printing a value do.
nlohmann::json parse_request(Bytes text)
{
    constexpr int deepest = 16;
    return nlohmann::json::parse(text.begin(), text.end(),
                                 [](int depth, nlohmann::json::parse_event_t, nlohmann::json&) {
                                     if (depth > deepest)
                                         throw std::runtime_error("the request is nested too deeply");
                                     return true;
                                 });
}

// Returns how many entries went.
std::size_t drop_destinations(Store& store, const nlohmann::json& gid_texts)
{
    std::vector<Gid> gids;
    for (const std::string& text : gid_texts.get<std::vector<std::string>>()) {
        const auto gid = parse_as<Gid>(text);
        if (!gid)
            throw std::runtime_error(quotation(text) + " is not a GID");
        gids.push_back(*gid);
    }
    if (gids.empty())
        return 0;
    const std::size_t before = store.entries();
    for (const Gid& gid : gids)
        store.drop(gid);
    store.drop_now(gids.back());
    return before - store.entries();
}

} // namespace

void Host::control(Connection& connection, const Message& message)
{
    try {
        // Before parsing, so that somebody who may use no port costs no time.
        ports_for(connection.peer(), nlohmann::json::object());
        run_command(connection, message.id, parse_request(message.body));
    } catch (const UnknownPort& error) {
        connection.send_json(message.id, {{"error", error.what()}, {"no_such_port", true}});
    } catch (const std::exception& error) {
        connection.send_json(message.id, {{"error", error.what()}});
    }
}

void Host::run_command(Connection& connection, std::uint64_t id, const nlohmann::json& request)
{
    const Peer& peer = connection.peer();
    const auto command = request.at("command").get<std::string>();
    if ((command == "stop" || command == "flush" || command == "drop" || command == "reload") && !peer.is_privileged())
        throw std::runtime_error(
            fmt::format("only root and the agent's owner may {} it", command == "drop" ? "flush" : command));

    if (command == "stop") {
        stop("it was asked to");
        // This copy closes with the process, which is how the command learns that the agent is gone.
        fcntl(connection.fd(), F_DUPFD_CLOEXEC, 0);
        return connection.send_json(id, {{"stopped", true}, {"pid", getpid()}});
    }
    if (command == "reload") {
        reload();
        return connection.send_json(id, {{"reloaded", true}, {"config", config_file_name(options_.config_path)}});
    }

    const std::vector<ServedPort*> ports = ports_for(peer, request);
    if (command == "status") {
        auto described = nlohmann::json::array();
        for (const ServedPort* port : ports)
            described.push_back(port->describe(peer));
        return connection.send_json(id, {{"agent", describe()}, {"ports", described}});
    }
    if (command == "flush") {
        std::size_t entries = 0;
        for (ServedPort* port : ports) {
            entries += port->store().entries();
            port->store().flush();
        }
        return connection.send_json(id, {{"flushed", entries}});
    }
    if (command == "drop") {
        std::size_t entries = 0;
        for (ServedPort* port : ports)
            entries += drop_destinations(port->store(), request.at("gids"));
        return connection.send_json(id, {{"flushed", entries}});
    }

    // A service's command goes to one port: the one that it names, or else the one that programs get by default.
    if (ports.empty() || stopping_)
        throw std::runtime_error(stopping_ ? "the agent is stopping" : why_no_port());
    const Guid usual = ports.size() > 1 ? read_port_state(nullptr, 0).value_or(PortState{}).guid : Guid{};
    const ServedPort* chosen = *std::ranges::max_element(ports, {}, [&](const ServedPort* port) {
        return std::pair(usual == port->state().guid, port->state().active);
    });
    if (chosen->rights_of(peer) != Rights::all && !is_open_to_path_readers(command))
        throw std::runtime_error(fmt::format("\"{}\" needs access to the umad device of {}", command, chosen->name()));
    last_used_ = loop_.now();
    for (const auto& service : chosen->services())
        if (service->control(connection, id, request))
            return;
    throw std::runtime_error(fmt::format("the agent knows no command \"{}\" (is it of an older version?)", command));
}

std::vector<ServedPort*> Host::ports_for(const Peer& peer, const nlohmann::json& request)
{
    const auto wanted = request.value("port", std::string());
    std::vector<ServedPort*> ports;
    for (const auto& [guid, port] : ports_)
        if (port->rights_of(peer) != Rights::none)
            ports.push_back(port.get());
    // With no port at all there is nothing to hide, and everybody should learn why.
    if (ports.empty() && !ports_.empty() && !peer.is_privileged())
        throw std::runtime_error("you may open the umad device of none of the agent's ports");
    std::ranges::sort(ports, {}, &ServedPort::name);
    if (wanted.empty())
        return ports;

    std::vector<std::string> names(ports.size());
    std::ranges::transform(ports, names.begin(), &ServedPort::name);
    std::erase_if(ports, [&](const ServedPort* port) { return !names_port(wanted, port->state()); });
    if (ports.empty())
        throw UnknownPort(names.empty() ? why_no_port()
                                        : fmt::format("the agent has no port {} that you may use (it has {})",
                                                      quotation(wanted), fmt::join(names, ", ")));
    return ports;
}

nlohmann::json Host::describe() const
{
    auto unserved = nlohmann::json::array();
    for (const auto& [guid, port] : unserved_ports_)
        unserved.push_back(
            {{"name", port.name}, {"guid", to_string(guid)}, {"cause", port.cause}, {"removed", port.was_removed}});
    return {{"running", true},
            {"pid", getpid()},
            {"version", SACACHE_VERSION},
            {"uptime_s", (loop_.now() - started_at_) / 1000},
            {"directory", run_dir_lock_.path()},
            {"config", config_file_name(options_.config_path)},
            {"config_error", config_error_.empty() ? nlohmann::json() : nlohmann::json(config_error_)},
            {"unserved_ports", unserved},
            {"netlink", kernel_listener_.describe()},
            {"self_started", options_.self_started}};
}

} // namespace sacache
