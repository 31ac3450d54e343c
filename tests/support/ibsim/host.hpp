#pragma once

#include "support/client.hpp"

namespace sacache::test {

class Fabric;

// A config line under which each ServiceID has its own answers, since the policy cannot be read.
inline const std::string exact_keys = "qos_policy = '/nonexistent'\n";

std::string sacache_program();
std::string sacache_preload();

// One simulated host, with a run directory and a config file of its own.
class Host {
public:
    Host(Fabric& fabric, int index);
    Host(const Host&) = delete;
    Host& operator=(const Host&) = delete;

    RawGid gid() const;
    uint16_t lid() const;
    // The working directory of its programs.
    const std::string& directory() const { return directory_; }
    // Does not exist until sacache creates it.
    std::string run_directory() const { return directory_ + "/run"; }
    // The file in it whose name starts so. Throws if there is none.
    std::string run_file(const std::string& start) const;
    std::string config_file() const { return directory_ + "/sacache.toml"; }
    void configure(const std::string& toml) const;

    // A command to run on this host, without and with the preload.
    Command plain(const Arguments& arguments = {}) const;
    Command cached(const Arguments& arguments = {}, const std::string& preload = sacache_preload()) const;
    Client plain_client() const { return Client(plain()); }
    Client cached_client() const { return Client(cached()); }

    // Runs the sacache command to its end.
    Outcome sacache(Arguments arguments) const;

    // Starts an agent by hand and waits until it answers. On ibsim only such an agent can hear notices.
    Process& start_agent(const Environment& extra = {});
    // The SA has accepted all of the agent's subscriptions, and there is one.
    bool hears_notices() const;
    // However it was started; 0 if there is none.
    pid_t agent_pid() const;
    void kill_agent();
    // In good order. Throws if it does not end.
    void stop_agent();

private:
    Fabric& fabric_;
    int index_;
    std::string directory_;
    std::optional<Process> agent_;
};

} // namespace sacache::test
