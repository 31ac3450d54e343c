#include "ibacm/interfaces.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>

namespace sacache::ibacm {
namespace {

IpAddress ip_address_of(const sockaddr& address, int family)
{
    return family == AF_INET ? IpAddress::of(family, &reinterpret_cast<const sockaddr_in&>(address).sin_addr)
                             : IpAddress::of(family, &reinterpret_cast<const sockaddr_in6&>(address).sin6_addr);
}

// The first interface for which matches(index, address, netmask) holds.
template <class Matches>
int find_interface(int family, Matches matches)
{
    ifaddrs* first = nullptr;
    if (getifaddrs(&first) != 0)
        return 0;
    const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
    for (const ifaddrs* each = first; each; each = each->ifa_next) {
        if (!each->ifa_addr || !each->ifa_netmask || each->ifa_addr->sa_family != family)
            continue;
        const int index = static_cast<int>(if_nametoindex(each->ifa_name));
        if (matches(index, ip_address_of(*each->ifa_addr, family), ip_address_of(*each->ifa_netmask, family)))
            return index;
    }
    return 0;
}

} // namespace

int interface_with(const IpAddress& address)
{
    return find_interface(address.family, [&](int, const IpAddress& own, const IpAddress&) { return own == address; });
}

bool is_on_link(const Neighbour& neighbour)
{
    return find_interface(neighbour.address.family, [&](int index, const IpAddress& own, const IpAddress& netmask) {
        for (std::size_t i = 0; i < own.size(); ++i)
            if ((own.bytes[i] ^ neighbour.address.bytes[i]) & netmask.bytes[i])
                return false;
        return index == neighbour.interface;
    });
}

} // namespace sacache::ibacm
