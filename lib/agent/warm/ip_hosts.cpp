#include "agent/warm/ip_hosts.hpp"

#include "agent/features.hpp"
#include "base/text/text_file.hpp"

#include <arpa/inet.h>
#include <cstring>
#include <ifaddrs.h>
#include <system_error>

namespace sacache {

std::optional<IpAddress> parse_ip_address(const std::string& text)
{
    for (const std::uint8_t family : {AF_INET, AF_INET6})
        if (IpAddress address{family}; inet_pton(family, text.c_str(), address.bytes.data()) == 1)
            return address;
    return {};
}

IpHosts::IpHosts()
{
    read_local_addresses();
    read_hosts_file();
    try {
        if constexpr (has_netlink)
            neighbours_.emplace();
    } catch (const std::system_error&) {
        // Each address that this leaves unknown is reported.
    }
}

void IpHosts::read_local_addresses()
{
    ifaddrs* first = nullptr;
    if (getifaddrs(&first) != 0)
        return;
    const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
    for (const ifaddrs* each = first; each; each = each->ifa_next) {
        IpAddress address{static_cast<std::uint8_t>(each->ifa_addr ? each->ifa_addr->sa_family : AF_UNSPEC)};
        if (address.family == AF_INET)
            std::memcpy(address.bytes.data(), &reinterpret_cast<const sockaddr_in*>(each->ifa_addr)->sin_addr, 4);
        else if (address.family == AF_INET6)
            std::memcpy(address.bytes.data(), &reinterpret_cast<const sockaddr_in6*>(each->ifa_addr)->sin6_addr, 16);
        local_.insert(address);
    }
}

void IpHosts::read_hosts_file()
try {
    constexpr std::size_t max_size = 16 << 20;
    const std::string path = "/etc/hosts";
    for_each_line(read_whole_file(path, max_size, FileCheck::no_wait), path, max_size,
                  [this](std::string_view line, std::size_t) {
                      const auto words = split(lower_case(line.substr(0, line.find('#'))), " \t");
                      const auto address = words.empty() ? std::nullopt : parse_ip_address(words[0]);
                      for (std::size_t i = 1; address && i < words.size(); ++i) {
                          names_[*address].push_back(words[i]);
                          addresses_.emplace(words[i], *address);
                      }
                  });
} catch (const InputError&) {
    // As for the neighbours.
}

std::optional<Gid> IpHosts::gid_at(const IpAddress& address) const
{
    if constexpr (has_netlink)
        if (neighbours_)
            return neighbours_->find({address});
    return {};
}

std::vector<std::string> IpHosts::names_of(const IpAddress& address) const
{
    const auto found = names_.find(address);
    return found == names_.end() ? std::vector<std::string>() : found->second;
}

std::optional<IpAddress> IpHosts::address_of(std::string_view name) const
{
    const auto found = addresses_.find(lower_case(name));
    return found == addresses_.end() ? std::nullopt : std::optional(found->second);
}

} // namespace sacache
