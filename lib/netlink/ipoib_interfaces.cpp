#include "netlink/ipoib_interfaces.hpp"

#include <ifaddrs.h>
#include <map>
#include <memory>
#include <net/if.h>
#include <net/if_arp.h>
#include <netinet/in.h>
#include <netpacket/packet.h>
#include <optional>
#include <string_view>
#include <system_error>

namespace sacache {
namespace {

// An IPoIB hardware address is four bytes and a GID (RFC 4391, section 9.1.1). getifaddrs() makes room for all of it.
std::optional<Gid> gid_in_link_address(const sockaddr* address)
{
    const auto* link = reinterpret_cast<const sockaddr_ll*>(address);
    if (!link || link->sll_family != AF_PACKET || link->sll_hatype != ARPHRD_INFINIBAND ||
        link->sll_halen != 4 + sizeof(Gid))
        return {};
    return load<Gid>(reinterpret_cast<const char*>(link) + offsetof(sockaddr_ll, sll_addr) + 4);
}

} // namespace

std::vector<IpoibInterface> ipoib_interfaces(Guid port)
{
    ifaddrs* first = nullptr;
    if (getifaddrs(&first) != 0)
        throw std::system_error(errno, std::generic_category(), "cannot list the network interfaces");
    const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);

    // Links come before addresses. An IPv4 address may have a label, as in "ib0:1".
    std::vector<IpoibInterface> interfaces;
    std::map<std::string_view, std::size_t> index_by_name;
    for (const ifaddrs* each = first; each; each = each->ifa_next) {
        const std::string_view label = each->ifa_name;
        const auto own = gid_in_link_address(each->ifa_addr);
        const auto broadcast = gid_in_link_address(each->ifa_broadaddr);
        if (own && broadcast && own->guid() == port && (each->ifa_flags & IFF_UP)) {
            index_by_name[label] = interfaces.size();
            // The third 16 bits of the broadcast group's MGID (section 4).
            interfaces.push_back({PKey(broadcast->prefix() >> 16)});
        }
        const auto found = index_by_name.find(label.substr(0, label.find(':')));
        if (found == index_by_name.end() || !each->ifa_addr)
            continue;
        IpoibInterface& interface = interfaces[found->second];
        interface.has_ipv4 |= each->ifa_addr->sa_family == AF_INET;
        interface.has_ipv6 |= each->ifa_addr->sa_family == AF_INET6 &&
                              !IN6_IS_ADDR_LINKLOCAL(&reinterpret_cast<const sockaddr_in6*>(each->ifa_addr)->sin6_addr);
    }
    return interfaces;
}

} // namespace sacache
