#pragma once

#include "integration/publisher/topology.hpp"
#include "publish/host_tables.hpp"
#include "support/fake/opensm_fabric.hpp"

#include <nlohmann/json.hpp>

namespace sacache::test {

// What hosts would be served, beside what the SA answers to each of them.
struct Comparison {
    size_t served_hosts = 0;
    size_t records = 0;
    size_t wrong = 0;
    // The SA has them, and they lead neither to the host itself nor to its donor.
    size_t missing = 0;
    // Ports in a view that the SA hides from the view's hosts.
    size_t disclosed = 0;
    std::string first_wrong;
    // Of the records, to see that the fabric is as the test means it to be.
    std::set<int> sls, rates, mtus;
    size_t irreversible = 0;
    size_t to_aliases = 0;
};

// Stock OpenSM, and `sacache publish` on host 0, with a key and a config that fit.
class PublisherFixture {
public:
    explicit PublisherFixture(const Topology& topology, FabricOptions options = {});
    explicit PublisherFixture(const FabricOptions& options);

    OpenSmFabric rig;

    std::string output() const { return rig.directory() + "/published"; }
    std::string key_file() const { return rig.directory() + "/publish.key"; }
    std::string policy_file() const { return rig.directory() + "/policy"; }
    // After the SA key and, with QoS, the copy of the policy.
    void configure(const std::string& toml = "");
    // In OpenSM's file and in the copy.
    void change_policy(const std::string& policy);

    Command command(Arguments more = {}) const;
    Outcome run_once(Arguments more = {}) const;
    // The pass, as JSON. Throws if it fails.
    nlohmann::json publish(Arguments more = {}) const;
    // Null before there is one.
    nlohmann::json status() const;
    // Throws unless key_file().pub verifies it.
    publish::Manifest manifest() const;

    // Reads the files as each host does, and asks the SA from that host's LID.
    Comparison compare(const std::set<int>& absent_hosts = {});
    std::string sm_log() { return read_file(rig.fabric().directory() + "/opensm.log"); }
    // Runs `change`, and waits for the end of the heavy sweep that it causes.
    void sweep_after(const std::function<void()>& change);

private:
    PortState state_of(int host);
    void compare_table(int host, const ReplicaContents& served, Lid donor, Comparison& result);
    size_t count_disclosed(int host, std::span<const publish::Port> ports);
};

// A policy with these port groups and match rules, and a level for each SL. sl5 also limits the MTU, and sl6 gives no
// path.
std::string policy_with(const std::string& groups, const std::string& rules);
std::string group_of(const std::string& name, const std::string& members);
std::string rule_of(const std::string& conditions, int sl);
// For "port-guid:".
std::string guid_range(int first_host, int last_host);
// A line of partitions.conf.
std::string partition_of_hosts(const std::string& head, int first_host, int last_host, const char* membership = "full");

} // namespace sacache::test
