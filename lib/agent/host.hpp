#pragma once

#include "agent/agent.hpp"
#include "agent/core/served_port.hpp"
#include "agent/features.hpp"
#include "agent/netlink/kernel_listener.hpp"
#include "agent/run_dir_lock.hpp"
#include "agent/server.hpp"

namespace sacache {

// The running agent: it opens and closes the host's ports, and routes each message to its port.
// host_control.cpp has the part that answers the command.
class Host final : Connection::Handler {
public:
    // Throws std::runtime_error if the configuration is bad or no port can be served.
    Host(const AgentOptions& options, RunDirLock& run_dir_lock);
    Host(const Host&) = delete;
    Host& operator=(const Host&) = delete;
    ~Host();

    void run();

private:
    void open_new_ports();
    ServedPort* find_port(Guid guid);
    // It destroys the port's connections, so it must not be called while handling a message.
    void disconnect_from(const ServedPort& port);
    void close_port(Guid guid);
    void tick();
    void check_run_directory();
    bool has_duties() const;
    void read_signal();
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
    Config config_;
    EventLoop loop_;
    Fd signals_;
    Watch signal_watch_;
    Server server_;
    std::map<Guid, std::unique_ptr<ServedPort>> ports_;
    std::conditional_t<has_netlink, KernelListener, NoKernelListener> kernel_listener_{loop_, ports_};
    // So that each is reported once.
    std::map<Guid, std::string> port_failures_;
    Timer tick_;
    Millis started_at_;
    Millis scanned_at_ = 0;
    Millis last_used_;
    std::uint64_t lookups_ = 0;
    bool stopping_ = false;
};

} // namespace sacache
