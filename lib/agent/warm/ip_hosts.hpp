// What this host knows of IP addresses without asking anybody: its own, its IPoIB neighbours, and /etc/hosts.
#pragma once

#include "netlink/neighbour_table.hpp"

#include <set>
#include <string>
#include <vector>

namespace sacache {

std::optional<IpAddress> parse_ip_address(const std::string& text);

// As things stand when it is made. A source that cannot be read counts as empty. DNS would stall the agent.
class IpHosts {
public:
    IpHosts();

    bool is_local(const IpAddress& address) const { return local_.contains(address); }
    std::optional<Gid> gid_at(const IpAddress& address) const;
    std::vector<std::string> names_of(const IpAddress& address) const;
    std::optional<IpAddress> address_of(std::string_view name) const;

private:
    void read_local_addresses();
    void read_hosts_file();

    std::set<IpAddress> local_;
    std::optional<NeighbourTable> neighbours_;
    std::map<IpAddress, std::vector<std::string>> names_;
    // By the name in lower case.
    std::map<std::string, IpAddress> addresses_;
};

} // namespace sacache
