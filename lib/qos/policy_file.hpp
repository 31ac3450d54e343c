// OpenSM's QoS policy file, in its full and its simplified form. What OpenSM would reject is rejected, except for what
// depends on the fabric: an IPoIB partition or a port that does not exist.
#pragma once

#include "base/text/text.hpp"
#include "mad/equivalence.hpp"

namespace sacache::qos {

inline constexpr std::size_t max_policy_size = 1 << 20;
// Of the rules that name a ServiceID or a QoS class.
inline constexpr std::size_t max_match_rules = 1'024;

// A rule that looks at the ServiceID, the QoS class or both. It never matches a query that lacks what it looks at.
struct MatchRule {
    std::size_t line = 0;
    // Each is empty if the rule does not look at it. The ranges are in no order, and may overlap.
    std::vector<ValueRange> service_ids;
    std::vector<ValueRange> qos_classes;
};

// Ports that a rule can tell from the others. Those that it has by partition or by their kind of node are not listed.
struct PortGroup {
    // For a ULP rule, its line.
    std::string name;
    std::vector<ValueRange> guids;
    // A node's description, as it is written, and the number of its port.
    std::vector<std::pair<std::string, std::uint64_t>> named_ports;
    bool has_sm = false;

    bool has_same_ports(const PortGroup& other) const
    {
        return guids == other.guids && named_ports == other.named_ports && has_sm == other.has_sm;
    }
};

struct PolicyFile {
    std::vector<MatchRule> rules;
    std::vector<PortGroup> port_groups;
};

inline InputError error_at(std::size_t line, std::string_view cause)
{
    return InputError(fmt::format("line {}: {}", line, cause));
}

// `text` is the file's bytes, unchanged. Throws an error_at().
PolicyFile parse_policy(std::string_view text);

} // namespace sacache::qos
