#include "agent/host.hpp"

#include "agent/core/log.hpp"
#include "agent/core/signals.hpp"
#include "agent/services.hpp"
#include "mad/text.hpp"

#include <csignal>
#include <fmt/format.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>

namespace sacache {
namespace {

constexpr Millis tick_interval = 1'000;
constexpr Millis max_shutdown_time = 1'000;

// Keeps the connection where the protocol has a way to say no, since the client may need it for its lookups.
void deny(Connection& connection, const Message& message)
{
    if (message.type == MessageType::query || message.type == MessageType::membership)
        connection.send(MessageType::declined, message.id);
    else if (message.type == MessageType::invalidate)
        connection.send(MessageType::invalidate, message.id, bytes_of(InvalidateResult{EACCES}));
    else
        connection.refuse("without access to the umad device you may only look up and warm paths");
}

} // namespace

Host::Host(const AgentOptions& options, RunDirLock& run_dir_lock, ServiceManager& manager)
    : options_(options), run_dir_lock_(run_dir_lock), manager_(manager), config_(load_config(options.config_path)),
      signals_(block_signals()),
      signal_watch_(loop_, signals_.get(), EPOLLIN, [this](std::uint32_t) { read_signal(); }),
      server_(loop_, config_, *this), tick_(loop_, [this] { tick(); }), started_at_(loop_.now()),
      last_used_(loop_.now())
{
    open_new_ports();
    if (ports_.empty() && !manager_.is_present())
        throw std::runtime_error(why_no_port());
    if (ports_.empty())
        log_warning("{}; waiting for a port", why_no_port());
}

Host::~Host()
{
    while (!ports_.empty())
        close_port(ports_.begin()->first);
    server_.stop_listening();
    run_dir_lock_.stop_listening();
}

void Host::run()
{
    server_.listen(run_dir_lock_.listening_socket());
    kernel_listener_.reconfigure(config_, options_.self_started);
    run_dir_lock_.announce_ready();
    publish_status();
    // Even with no port, so that a late adapter does not hold up the boot.
    manager_.announce_ready();
    tick_.start_in(tick_interval);
    loop_.run_until([this] { return stopping_; });

    manager_.announce_stopping();
    tick_.cancel();
    server_.stop_listening();
    run_dir_lock_.stop_listening();
    for (const auto& [guid, port] : ports_) {
        disconnect_from(*port);
        port->tell_services(&Service::stopping);
    }
    bool is_late = false;
    Timer shutdown_timer(loop_, [&] { is_late = true; });
    shutdown_timer.start_in(max_shutdown_time);
    loop_.run_until([&] {
        return is_late || std::ranges::all_of(ports_, [](const auto& entry) { return entry.second->sa().is_idle(); });
    });
}

void Host::open_new_ports()
{
    scanned_at_ = loop_.now();
    // A port has no GUID until its device has come up.
    const auto is_new = [this](Guid guid) { return guid != Guid{} && !ports_.contains(guid); };
    for (const PortState& state : find_local_ports(is_new)) {
        if (!is_new(state.guid))
            continue;
        try {
            auto port = std::make_unique<ServedPort>(
                AgentContext{loop_, config_, run_dir_lock_.directory(), run_dir_lock_.path()}, state);
            add_services(*port);
            log("serving {} ({}) in {}", port->name(), to_string(state.gid()), run_dir_lock_.path());
            ports_.emplace(state.guid, std::move(port));
            unserved_ports_.erase(state.guid);
        } catch (const std::runtime_error& error) {
            if (std::exchange(unserved_ports_[state.guid], {name_of(state), error.what()}).cause != error.what())
                log_error("{}", error.what());
        }
    }
}

// Looking for a port is cheap, but each try to open one reads all of its state.
Millis Host::scan_interval() const
{
    const auto failed_to_open = [](const auto& entry) { return !entry.second.was_removed; };
    return !ports_.empty() ? 30'000 : std::ranges::any_of(unserved_ports_, failed_to_open) ? 5'000 : 0;
}

std::string Host::why_no_port() const
{
    return unserved_ports_.empty()
               ? no_port_message
               : "none of this host's ports can be served: " + unserved_ports_.begin()->second.cause;
}

void Host::publish_status()
{
    std::set<std::string> names;
    for (const auto& [guid, port] : ports_)
        names.insert(port->name());
    manager_.set_status(
        (names.empty() ? "Waiting for a port: " + why_no_port() : fmt::format("Serving {}", fmt::join(names, ", "))) +
        (config_error_.empty() ? "" : "; the last reload failed: " + config_error_));
}

ServedPort* Host::find_port(Guid guid)
{
    if (!ports_.contains(guid) && loop_.now() - scanned_at_ >= tick_interval)
        open_new_ports();
    const auto found = ports_.find(guid);
    return found == ports_.end() ? nullptr : found->second.get();
}

void Host::disconnect_from(const ServedPort& port)
{
    while (!port.connections().empty())
        ended(**port.connections().begin());
}

void Host::close_port(Guid guid)
{
    disconnect_from(*ports_.at(guid));
    ports_.erase(guid);
}

void Host::give_up_port(ServedPort& port, const std::string& cause)
{
    log_error("{}: {}; closing the port", port.name(), cause);
    PortState state = port.state();
    const bool was_removed = port.device().has_failed();
    unserved_ports_[state.guid] = {port.name(), cause, was_removed};
    if (was_removed) {
        // The table stays in the run directory, where the inspector reads it.
        state.active = 0;
        port.store().flush();
        port.store().publish(state, port.store().policy());
    }
    if (!port.transport().traits().can_reopen)
        stop("the port cannot be opened again");
    close_port(state.guid);
}

void Host::tick()
{
    tick_.start_in(tick_interval);
    manager_.feed_watchdog(loop_.now());
    kernel_listener_.tick();
    check_run_directory();
    if (stopping_)
        return;

    std::uint64_t lookups = 0;
    for (auto next = ports_.begin(); next != ports_.end();) {
        ServedPort& port = *next++->second;
        try {
            if (port.device().has_failed())
                throw std::runtime_error("the device has failed or is gone");
            port.tick();
            lookups += port.lookups();
        } catch (const std::runtime_error& error) {
            give_up_port(port, error.what());
        }
    }
    if (!stopping_ && loop_.now() - scanned_at_ >= scan_interval())
        open_new_ports();
    publish_status();

    if (std::exchange(lookups_, lookups) != lookups || has_duties())
        last_used_ = loop_.now();
    if (options_.self_started && ports_.empty())
        stop("no port is left");
    else if (options_.self_started && loop_.now() - last_used_ >= config_.idle_exit)
        stop("it has been idle");
}

void Host::check_run_directory()
{
    if (run_dir_lock_.is_intact())
        return;
    if (options_.self_started && !has_duties())
        return stop("its run directory was removed");
    try {
        server_.stop_listening();
        run_dir_lock_.restore();
        server_.listen(run_dir_lock_.listening_socket());
        log_warning("{} was removed or damaged, and has been made again", run_dir_lock_.path());
    } catch (const std::runtime_error& error) {
        stop(error.what());
    }
}

bool Host::has_duties() const
{
    return std::ranges::any_of(ports_, [](const auto& entry) { return entry.second->has_duties(); });
}

void Host::read_signal()
{
    signalfd_siginfo signal{};
    if (read(signals_.get(), &signal, sizeof signal) != sizeof signal)
        return;
    if (signal.ssi_signo != SIGHUP)
        return stop(strsignal(static_cast<int>(signal.ssi_signo)));
    try {
        reload();
    } catch (const std::runtime_error&) {
        // It has been logged, and a signal has nobody to answer to.
    }
}

void Host::reload()
{
    Config config;
    try {
        config = load_config(options_.config_path);
        for (const auto& [guid, port] : ports_)
            port->store().resize(config.capacity);
    } catch (const std::runtime_error& error) {
        config_error_ = error.what();
        log_error("{}; the old configuration stays in force", error.what());
        throw;
    }
    config_error_.clear();
    config_ = std::move(config);
    for (const auto& [guid, port] : ports_)
        port->reconfigure();
    kernel_listener_.reconfigure(config_, options_.self_started);
    // This is how an administrator accepts that a device has gone for good.
    unserved_ports_.clear();
    if (!stopping_)
        open_new_ports();
    log("the configuration has been reloaded");
}

void Host::stop(const std::string& cause)
{
    if (!std::exchange(stopping_, true))
        log("stopping: {}", cause);
}

void Host::received(Connection& connection, const Message& message, Fd attached)
{
    ServedPort* port = connection.port();
    if (message.type == MessageType::ping)
        return connection.send(MessageType::ping, message.id);
    if (message.type == MessageType::control)
        return control(connection, message);
    if (!port)
        return accept_hello(connection, message, attached);
    if (connection.rights() != Rights::all && !is_open_to_path_readers(message))
        return deny(connection, message);

    last_used_ = loop_.now();
    port->store().beat();
    for (const auto& service : port->services())
        if (service->handle(connection, message))
            return;
    connection.refuse(fmt::format("a message of the unknown type {}", raw(message.type)));
}

void Host::accept_hello(Connection& connection, const Message& message, const Fd& counters)
{
    Hello hello;
    if (message.type != MessageType::hello || !decode(message.body, hello) || raw(hello.origin) >= origin_names.size())
        return connection.refuse("the first message must be a hello");
    if (connection.account()->connections > config_.max_connections)
        return connection.refuse(fmt::format("there are {} connections already", config_.max_connections));
    ServedPort* port = stopping_ ? nullptr : find_port(hello.port);
    const Rights rights = port ? port->rights_of(connection.peer()) : Rights::none;
    if (rights == Rights::none)
        return connection.refuse(
            fmt::format("there is no port {} whose umad device you may open", to_string(hello.port)));
    connection.introduce(*port, rights, hello, counters);
    port->attach(connection);
    port->store().beat();
}

void Host::ended(Connection& connection)
{
    if (connection.port())
        connection.port()->detach(connection);
    server_.remove(connection);
}

} // namespace sacache
