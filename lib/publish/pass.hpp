// One pass over the SA: reads the subnet, sorts its hosts into classes, fetches each class's tables and checks them.
#pragma once

#include "publish/classes.hpp"
#include "publish/sa_reader.hpp"

namespace sacache::publish {

struct PassOptions {
    PortState port;
    std::uint64_t sa_key = 0;
    // The routing engine is known to choose no SL of its own, so hosts on different leaves can have one table.
    bool merges_leaves = false;

    // Why the QoS policy cannot be used, which matters only if the SA has QoS. Empty if it can.
    std::string policy_problem;
    Equivalence policy_equivalence;
    std::vector<qos::PortGroup> port_groups;
    // The tables that hosts with these P_Keys get besides the one with no P_Key.
    std::function<std::vector<QueryKind>(const PKeySet&, const Equivalence&)> further_kinds;
};

struct ClassSummary {
    NodeRecord donor;
    std::size_t hosts = 0;
    // From most hosts. Empty if it is only on another leaf.
    std::vector<std::string> differences;
};

struct PassSummary {
    bool merged_leaves = false;
    std::vector<ClassSummary> classes;
    // These have tables.
    std::size_t hosts = 0;
    // These have none, because they changed during the pass.
    std::size_t withheld_hosts = 0;
    std::uint64_t queries = 0;
    std::uint64_t records = 0;
    std::vector<std::string> warnings;
};

struct PassResult {
    Generation generation;
    PassSummary summary;
    // The SM swept during the pass, so another is due.
    bool saw_sweep = false;
    // At the end of the pass.
    SmInfoRecord sm;
    std::size_t switches = 0;
};

// Throws Refusal or Disturbed, and whatever `ask` throws.
PassResult run_pass(const AskSa& ask, const PassOptions& options);

// Whether the SM has restarted, or has sent more than light sweeps explain. Whatever changes a path takes a heavy one.
bool has_swept(const SmInfoRecord& before, const SmInfoRecord& after, Millis elapsed, std::size_t switches);

} // namespace sacache::publish
