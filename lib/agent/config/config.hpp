// The agent's settings. docs/configuration.md describes the file that they come from.
#pragma once

#include "agent/config/published_settings.hpp"
#include "agent/config/relay_settings.hpp"
#include "base/text/syntax.hpp"
#include "table/policy.hpp"

namespace sacache {

inline constexpr std::array mode_names{"cached", "refresh", "off", "observe"};

// A rule with one value for each condition: one that is written with lists becomes one for each combination.
// Clients are given only those of their port.
struct PortRule {
    // As names_port() takes it. Empty for every port.
    std::string port;
    Rule rule;
    // Where its [[rule]] starts in the file. Zero for a built-in one.
    std::size_t line = 0;
};

struct Config {
    // What happens to a membership when its last holder ends without leaving.
    enum class OnExit { leave, keep };
    // The device that one must be able to open to look up and warm paths.
    enum class PathReaders { umad, rdma_cm };

    Millis max_age = 15 * 60'000;
    // Exact answers, for each port.
    std::uint32_t capacity = 65'536;
    Millis audit_interval = 30'000;
    // Whether the agent takes the port's Report registration.
    bool notices = true;
    // Whether the loss of an IPoIB neighbour entry drops the paths to that peer.
    bool watch_neighbours = false;
    // Whether the system agent answers the kernel's path queries.
    bool netlink = false;
    OnExit on_exit = OnExit::leave;
    // How long a self-started agent lives with no client and no group.
    Millis idle_exit = 15 * 60'000;
    // Requests at the SA at one time, for each port.
    std::uint32_t max_outstanding = 64;

    // Misses of one class after which its replica is fetched. Empty for "auto"; zero for never.
    std::optional<std::uint32_t> warm_after;
    // For each port; at most max_replicas of table/layout.hpp.
    std::uint32_t replicas = 8;
    // Where the cache is saved at exit and loaded from at start. Empty for nowhere.
    std::string snapshot;
    // Shared objects for programs to load into the switch: absolute paths, or names of installed ones.
    std::vector<std::string> plugins;
    // A file that renames nodes, as for infiniband-diags. Empty for none.
    std::string node_name_map;
    // Shell patterns for the endings that make a host's name into that of its IPoIB interface.
    std::vector<std::string> name_suffixes{"-ib", "-ib[0-9]"};
    // Empty for none. It is read apart from the config, which every user may have to read.
    std::string sa_key_file;
    // A copy of OpenSM's QoS policy file. Empty for none.
    std::string qos_policy;

    PathReaders path_readers = PathReaders::umad;
    // For each user.
    std::uint32_t max_connections = 4'096;
    std::uint32_t max_queries = 65'536;
    std::uint32_t max_holds = 65'536;
    std::uint32_t max_listens = 4'096;

    // The file's rules, followed by the built-in ones.
    std::vector<PortRule> rules;
    std::vector<RelaySettings> relays;
    std::optional<PublishedSettings> published;

    Policy policy_for(const PortState& port) const;
};

// `path`, or if that is empty $SACACHE_CONFIG, or else the default file.
std::string config_file_name(const std::string& path);

// Reads config_file_name(path). Only the default file may be missing. Throws InputError.
Config load_config(const std::string& path);
Config parse_config(std::string_view text, const std::string& file_name);

// A user's name or number.
Syntax user_syntax(uid_t& user);
// Those that a login would give. Empty for an unknown user.
std::vector<gid_t> groups_of_user(uid_t user);

} // namespace sacache
