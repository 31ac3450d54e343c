#pragma once

#include "agent/agent.hpp"
#include "agent/core/served_port.hpp"
#include "agent/features.hpp"
#include "agent/netlink/kernel_listener.hpp"
#include "agent/run_dir_lock.hpp"
#include "agent/server.hpp"
#include "agent/service_manager.hpp"

namespace sacache {

// The running agent: it opens and closes the host's ports, and routes each message to its port.
// host_control.cpp has the part that answers the command.
class Host final : Connection::Handler {
public:
    // Throws InputError if the configuration is bad. Under systemd it waits for a port; otherwise it throws
    // std::runtime_error if none can be served.
    Host(const AgentOptions& options, RunDirLock& run_dir_lock, ServiceManager& manager);
    Host(const Host&) = delete;
    Host& operator=(const Host&) = delete;
    ~Host();

    void run();

private:
    // A port that could not be opened, or had to be closed.
    struct UnservedPort {
        std::string name;
        std::string cause;
        bool was_removed = false;
    };

    void open_new_ports();
    Millis scan_interval() const;
    std::string why_no_port() const;
    void publish_status();
    ServedPort* find_port(Guid guid);
    // It destroys the port's connections, so it must not be called while handling a message.
    void disconnect_from(const ServedPort& port);
    void close_port(Guid guid);
    void give_up_port(ServedPort& port, const std::string& cause);
    void tick();
    void check_run_directory();
    bool has_duties() const;
    void read_signal();
    // Throws std::runtime_error, and then keeps the old configuration.
    void reload();
    void stop(const std::string& cause);

    void received(Connection& connection, const Message& message, Fd attached) override;
    void ended(Connection& connection) override;
    void accept_hello(Connection& connection, const Message& message, const Fd& counters);

    void control(Connection& connection, const Message& message);
    void run_command(Connection& connection, std::uint64_t id, const nlohmann::json& request);
    std::vector<ServedPort*> ports_for(const Peer& peer, const nlohmann::json& request);
    nlohmann::json describe() const;

    AgentOptions options_;
    RunDirLock& run_dir_lock_;
    ServiceManager& manager_;
    Config config_;
    // Why the last reload failed. Empty if it did not.
    std::string config_error_;
    EventLoop loop_;
    Fd signals_;
    Watch signal_watch_;
    Server server_;
    std::map<Guid, std::unique_ptr<ServedPort>> ports_;
    std::conditional_t<has_netlink, KernelListener, NoKernelListener> kernel_listener_{loop_, ports_};
    // Each stays until it is served or the configuration is reloaded.
    std::map<Guid, UnservedPort> unserved_ports_;
    Timer tick_;
    Millis started_at_;
    Millis scanned_at_ = 0;
    Millis last_used_;
    std::uint64_t lookups_ = 0;
    bool stopping_ = false;
};

} // namespace sacache
