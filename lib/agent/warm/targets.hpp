// From destinations as people write them to the ports that the SA can be asked about.
#pragma once

#include "agent/warm/ip_hosts.hpp"
#include "agent/warm/node_index.hpp"
#include "mad/port_state.hpp"
#include "proto/warm_messages.hpp"

#include <memory>
#include <set>

namespace sacache {

// A port. It has a GID, a LID or both; with both, the LID is only where the GID was last seen.
struct Target {
    Gid gid;
    Lid lid{};
    // Its index in the hostlist.
    std::size_t list_index = 0;
};

struct WarmOutcome {
    static constexpr std::size_t max_problems = 100;

    WarmResult result;
    // Sentences that are safe to print. Only the first `max_problems` failed destinations have one.
    std::vector<std::string> problems;

    void add_failure(std::string problem)
    {
        ++result.failed;
        if (problems.size() < max_problems)
            problems.push_back(std::move(problem));
    }
};

// Goes through a hostlist in steps, so that a million names do not stall the agent.
class TargetFinder {
public:
    // More than a subnet has LIDs.
    static constexpr std::size_t max_targets = 1 << 16;

    // The first two must outlive it. With no `nodes`, every name is unknown. `suffixes` are patterns for the
    // endings that make a host's name into that of its IPoIB interface.
    TargetFinder(const Hostlist& destinations, const PortState& port, std::shared_ptr<const NodeIndex> nodes,
                 bool has_all_nodes = true, std::vector<std::string> suffixes = {});

    // False once all are done.
    bool step();

    bool met_unknown_name() const { return met_unknown_name_; }
    // Each port once.
    std::vector<Target>& targets() { return targets_; }
    // Lists the destinations that are no port.
    WarmOutcome& outcome() { return outcome_; }

private:
    void find(const std::string& written);
    void find_name(const std::string& name);
    // Each is false if it knows no port, and has then reported nothing.
    bool add_named(const std::string& name);
    bool add_at(const IpAddress& address);
    void find_ip_address(const std::string& written, const IpAddress& address);
    const IpHosts& ip_hosts() { return ip_hosts_ ? *ip_hosts_ : ip_hosts_.emplace(); }
    void add(const Gid& gid, Lid lid);

    const Hostlist& destinations_;
    const PortState& port_;
    std::shared_ptr<const NodeIndex> nodes_;
    bool has_all_nodes_;
    std::vector<std::string> suffixes_;
    std::optional<IpHosts> ip_hosts_;
    std::size_t next_ = 0;
    std::set<std::pair<Gid, Lid>> seen_;
    std::vector<Target> targets_;
    WarmOutcome outcome_;
    bool met_unknown_name_ = false;
};

} // namespace sacache
