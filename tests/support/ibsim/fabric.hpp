#pragma once

#include "support/files.hpp"
#include "support/ibsim/fat_tree.hpp"
#include "support/ibsim/host.hpp"
#include "support/ibsim/sa_traffic.hpp"

namespace sacache::test {

struct FabricOptions {
    int hosts = 16;
    int lmc = 0;
    std::string partitions = {}; // OpenSM's partitions.conf. By default all are full members of 0x7fff alone.
    std::string qos_policy = {}; // OpenSM's qos-policy.conf. By default QoS is off.
    std::string sm_options = {}; // More lines for opensm.conf.
    std::string sm_preload = {}; // A library to load into OpenSM, after the tap.
    uint64_t sa_key = 1;         // What makes a request trusted.
    std::string net_file = {};   // Another topology for FatTree's hosts and SM, in ibsim's format.
};

enum class Lids { kept, reassigned };

// Stock ibsim and OpenSM on a fat tree, with a socket name and a directory of their own. The constructor returns when
// the subnet is up; the destructor ends every process that still works in the directory, agents included.
// ibsim takes ten processes at a time, of which OpenSM is one and each agent another.
class Fabric {
public:
    explicit Fabric(FabricOptions options = {});
    ~Fabric();
    Fabric(const Fabric&) = delete;
    Fabric& operator=(const Fabric&) = delete;

    int size() const { return options_.hosts; }
    Host& host(int index = 0);
    static RawGid gid(int host);
    uint16_t lid(int host) const;
    uint16_t sm_lid() const { return sm_host_ ? lid(*sm_host_) : 1 << options_.lmc; }
    const FabricOptions& options() const { return options_; }
    const std::string& directory() const { return directory_.path(); }
    SaTraffic& traffic() { return traffic_; }
    std::string traffic_file() const { return directory_ / "sa-traffic"; }

    // Returns what ibsim printed.
    std::string console(const std::string& command);
    // These return at once; OpenSM learns of it by a trap.
    void unlink(int host);
    void relink(int host);
    // ibsim keeps the slot of a killed process. This is done before each new command, too.
    void free_dead_slots();

    void kill_sm();
    // Returns when the subnet is up. When reassigned, every host has the LID that its neighbour had.
    void start_sm(Lids lids = Lids::kept);
    void restart_sm(Lids lids = Lids::kept);
    // Restarts OpenSM so that this host, and no other, has a LID that nobody had.
    void move_to_new_lid(int host);
    // Kills OpenSM and starts another on that host, so that the SM's LID changes. Programs that are already running
    // keep the old one, because ibsim never updates their sysfs.
    void fail_over_to(int host);
    Process& sm();
    // These have OpenSM read the file and sweep, and return at once. They raise no trap.
    void change_partitions(const std::string& partitions);
    void change_qos_policy(const std::string& policy);

    // The environment of a program on that node, with the given libraries preloaded before the simulator's.
    Command on_node(const std::string& node, const std::string& preloads);

private:
    void write_sm_files() const;

    FabricOptions options_;
    TempDir directory_;
    std::string socket_name_;
    SaTraffic traffic_;
    Process simulator_;
    std::optional<Process> sm_;
    std::optional<int> sm_host_;
    int lid_rotation_ = 0;
    std::map<int, int> moved_;
    std::map<int, Host> hosts_;
};

} // namespace sacache::test
