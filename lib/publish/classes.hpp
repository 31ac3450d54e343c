// Sorts hosts into classes whose tables are the same but for the source: pure functions of the SA's records and of
// the QoS policy.
#pragma once

#include "publish/routes.hpp"
#include "qos/policy_file.hpp"

namespace sacache::publish {

// The port groups that OpenSM may be using. Empty without QoS.
struct QosGroups {
    std::span<const qos::PortGroup> groups;
    Guid sm{};
};

// All that can make one host's paths differ from another's.
struct Traits {
    Capacity own_end;
    Capacity switch_end;
    std::uint32_t path_capabilities = 0;
    bool is_tavor = false;
    PKeySet pkeys;
    // Into QosGroups::groups.
    std::vector<std::uint32_t> qos_groups;
    // Its own GUID if the policy gives a name that it shares with another port, since OpenSM takes only one of them.
    Guid shares_name{};
    RouteSignature routes;
    // Not zero if other hosts' tables lack it for no reason that the records show: a hash of which ones do.
    std::uint64_t missing_from = 0;
    // An engine may choose the SL by the source's switch. Zero where leaves are merged.
    Guid leaf{};

    auto operator<=>(const Traits&) const = default;
};

// For each of Subnet::ports. Empty for one that is not placed.
using PortTraits = std::vector<std::optional<Traits>>;
PortTraits traits_of(const Subnet& subnet, const QosGroups& qos);

// Whether the port gets tables. Hosts that are nowhere full members are hidden from each other, so they cannot share a
// view, which lists its hosts.
bool is_served(const EndPort& port);

// Each class is ascending indexes into Subnet::ports, and the classes are in the order of their first hosts.
using Members = std::vector<std::uint32_t>;
std::vector<Members> sort_into_classes(const Subnet& subnet, const PortTraits& traits, bool merges_leaves);

// For each class, how it differs from most hosts in other things than its leaf.
std::vector<std::vector<std::string>> differences_of(const Subnet& subnet, const PortTraits& traits,
                                                     std::span<const Members> classes, const QosGroups& qos);

// The names in the policy that no port has.
std::vector<std::string> unknown_port_names(const Subnet& subnet, const QosGroups& qos);

struct Changes {
    // Paths from and to these may have changed.
    std::set<Guid> ports;
    // Paths from these may have.
    std::set<Guid> sources;
};
Changes changes_between(const Subnet& before, const Subnet& after, const QosGroups& qos);

} // namespace sacache::publish
