#pragma once

#include "base/hash.hpp"
#include "netlink/neighbour_table.hpp"

#include <infiniband/acm.h>
#include <string_view>
#include <sys/socket.h>

namespace sacache::ibacm {

// A host's name or IP address. Equal ones have equal bytes, so a name is in lower case.
class Address {
public:
    static constexpr std::size_t max_name = ACM_MAX_ADDRESS;

    // Empty unless the type is that of a name or an IP address.
    static std::optional<Address> of(std::uint16_t type, const acm_ep_info& info)
    {
        const auto* text = reinterpret_cast<const char*>(info.name);
        if (type == ACM_EP_INFO_NAME)
            return named({text, strnlen(text, max_name)});
        if (type != ACM_EP_INFO_ADDRESS_IP && type != ACM_EP_INFO_ADDRESS_IP6)
            return {};
        return Address(IpAddress::of(type == ACM_EP_INFO_ADDRESS_IP ? AF_INET : AF_INET6, info.addr));
    }

    // Empty if the name is, or is too long.
    static std::optional<Address> named(std::string_view name)
    {
        if (name.empty() || name.size() > max_name)
            return {};
        Address address;
        std::ranges::transform(name, address.bytes_.begin(),
                               [](char letter) { return letter >= 'A' && letter <= 'Z' ? letter | 0x20 : letter; });
        return address;
    }

    explicit Address(const IpAddress& ip) : family_(ip.family) { std::ranges::copy(ip.bytes, bytes_.begin()); }

    std::optional<IpAddress> ip() const
    {
        return family_ == AF_UNSPEC ? std::nullopt : std::optional(IpAddress::of(family_, bytes_.data()));
    }

    bool operator==(const Address&) const = default;

    struct Hash {
        std::size_t operator()(const Address& address) const { return hash_bytes(address.bytes_, address.family_); }
    };

private:
    Address() = default;

    std::uint8_t family_ = AF_UNSPEC;
    std::array<std::uint8_t, max_name> bytes_{};
};

} // namespace sacache::ibacm
