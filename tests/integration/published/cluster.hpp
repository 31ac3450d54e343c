#pragma once

#include "support/fake/opensm_fabric.hpp"

#include <list>
#include <nlohmann/json.hpp>

namespace sacache::test {

// Stock OpenSM, and hosts that each see only their own port and have a run directory and a config of their own.
class PublishingCluster : public OpenSmFabric {
public:
    // Only the first `hosts` of the fabric can run programs.
    PublishingCluster(const FabricOptions& options, int hosts);

    // The rig's command, on that host.
    Command on(int host, const Command& command) const;
    Outcome sacache_on(int host, Arguments arguments) const;
    // The port's object in `sacache status --json`. Null while no agent answers.
    nlohmann::json port_status(int host) const;

    // It returns at once.
    Process& start_agent_on(int host, const std::string& config);
    void stop_agents() { agents_.clear(); }

    std::string output_of(int publisher) const { return directory() + "/output" + std::to_string(publisher); }
    // The publisher's copy of the QoS policy.
    std::string policy_file() const { return directory() + "/policy"; }
    // `sacache publish` on that host, with its key and config.
    Command publisher(int host, const Arguments& more = {}, const std::string& config = "");
    // The [published] table for hosts.
    std::string published_at(const std::vector<std::string>& urls) const;

private:
    std::string root_of(int host) const { return directory() + "/h" + std::to_string(host); }

    std::list<Process> agents_;
};

} // namespace sacache::test
