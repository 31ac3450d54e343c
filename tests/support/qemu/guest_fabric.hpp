#pragma once

#include "support/files.hpp"
#include "support/ibsim/host.hpp"

#include <nlohmann/json.hpp>

namespace sacache::test {

struct GuestOptions {
    int hosts = 3;               // At most 62.
    std::string partitions = {}; // OpenSM's partitions.conf. By default all are full members of 0x7fff alone.
    std::string qos_policy = {}; // OpenSM's qos-policy.conf. By default QoS is off.
    std::string sm_options = {}; // More lines for opensm.conf.
    bool requires_grh = false;   // Of host 0.
    bool has_ipoib = true;       // It needs an `ipoib` partition at index 0.
};

// The SA requests that one host has put on the wire, resends included.
struct WireCounts {
    unsigned all = 0;
    unsigned path_queries = 0;
    unsigned joins = 0;
    unsigned leaves = 0;
};

// The guest's fabric, for a case of a program that is linked with guest_main. See README.md.
// Host 0 is the one under test: its port is the default one, and its network is the case's own. All hosts share the
// kernel, and so the one agent. The destructor ends every process that works in directory().
class GuestFabric {
public:
    // Costs nothing if the last case had the same fabric with QoS off, and did not change it.
    explicit GuestFabric(GuestOptions options = {});
    ~GuestFabric();
    GuestFabric(const GuestFabric&) = delete;
    GuestFabric& operator=(const GuestFabric&) = delete;

    static std::string device(int host) { return "vib" + std::to_string(host); }
    static RawGid gid(int host);
    static uint16_t lid(int host);
    // Network 1 is the default partition's.
    static std::string ip(int host, int network = 1);
    static std::string ipv6(int host, int network = 1);

    const std::string& directory() const { return directory_.path(); }
    std::string run_directory() const { return directory_ / "run"; }
    std::string config_file() const { return directory_ / "sacache.toml"; }
    void configure(const std::string& toml) const { write_file(config_file(), toml); }

    // A command to run as root on host 0, without and with the preload.
    Command plain(const Arguments& arguments = {}) const;
    Command cached(const Arguments& arguments = {}) const;
    // The same command in another host's network, or as a user who may not open the umad devices.
    static Command on(int host, Command command);
    static Command unprivileged(Command command);

    // Both run to the end. shell() returns the output, and throws if the command fails.
    Outcome sacache(const Arguments& arguments) const;
    std::string shell(const std::string& command) const;
    // A host's port in `sacache status --json`.
    nlohmann::json port_status(int host = 0) const;
    // Starts the system agent, in place of any earlier one. Returns when it answers.
    Process& start_agent();

    static WireCounts sent_by(int host = 0);
    template <typename Action>
    static unsigned path_queries_during(Action&& action, int host = 0)
    {
        const unsigned before = sent_by(host).path_queries;
        action();
        return sent_by(host).path_queries - before;
    }

    // unplug() returns at once, and plug() when the port is active.
    void unplug(int host);
    void plug(int host);
    void kill_sm();
    // Sends client-reregister to every port. Returns when the subnet is up.
    void restart_sm(const std::optional<std::string>& new_qos_policy = {});
    // SIGSTOP makes a silent SA, which answers late after SIGCONT.
    void signal_sm(int number);
    // Restarts OpenSM so that the host has a LID that nobody has had, and returns that.
    uint16_t move_to_new_lid(int host);
    // These have the running OpenSM read the file and sweep, and return at once. They raise no trap.
    void change_partitions(const std::string& partitions);
    void change_qos_policy(const std::string& policy);
    std::string qos_policy_file() const;
    // Gives each host an IPoIB interface in a partition that OpenSM has, with the addresses ip(host, network).
    void add_ipoib_partition(uint16_t pkey, int network);
    // Takes the adapters from under their users, and brings them back with OpenSM and IPoIB.
    void remove_devices();
    void restore_devices();
    // For a case that changes the fabric or the hosts' networks by other means: the next case then gets new ones.
    static void mark_changed();

private:
    void change(const Arguments& arguments);
    void write_sm_files() const;

    GuestOptions options_;
    TempDir directory_;
    std::optional<Process> agent_;
};

} // namespace sacache::test
