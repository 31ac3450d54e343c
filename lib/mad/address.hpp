// Reads addresses and local ports as people write them. It needs base/text, so it is not for libsacache.
#pragma once

#include "base/text/syntax.hpp"
#include "mad/port_state.hpp"
#include "mad/text.hpp"

#include <fnmatch.h>
#include <variant>

namespace sacache {

using Address = std::variant<Gid, Guid, Lid>;

// A GID in IPv6 form; a GUID as sysfs writes it, or as 16 hex digits; or a number, which up to 0xffff is a LID.
// Empty for anything else, which is a name.
inline std::optional<Address> parse_address(const std::string& text)
{
    constexpr std::size_t guid_digits = 16;
    if (text.find('\0') != std::string::npos)
        return {};
    if (Gid gid; inet_pton(AF_INET6, text.c_str(), gid.bytes.data()) == 1)
        return gid;
    if (Gid gid; std::ranges::count(text, ':') == 3 &&
                 inet_pton(AF_INET6, ("::" + text).c_str(), gid.bytes.data()) == 1 && gid.prefix() == 0)
        return gid.guid();
    if (const auto guid = text.size() == guid_digits ? parse_number("0x" + text) : std::nullopt)
        return Guid{*guid};
    if (const auto number = parse_number(text))
        return *number <= UINT16_MAX ? Address(Lid(*number)) : Address(Guid{*number});
    return {};
}

// Empty unless the text is that kind of address.
template <class Kind>
std::optional<Kind> parse_as(const std::string& text)
{
    const auto address = parse_address(text);
    return address && std::holds_alternative<Kind>(*address) ? std::optional(std::get<Kind>(*address)) : std::nullopt;
}

// Of a GID, or of a GUID on the subnet with that prefix. Zero for a LID.
inline Gid gid_of(const Address& address, std::uint64_t prefix)
{
    const Guid* guid = std::get_if<Guid>(&address);
    return guid ? Gid::of(prefix, *guid) : std::holds_alternative<Gid>(address) ? std::get<Gid>(address) : Gid{};
}

// A local port: a GUID, a device, or a device and a number. The device may be a shell pattern.
struct PortName {
    std::optional<Guid> guid;
    std::string device;
    std::optional<std::uint64_t> number;

    static std::optional<PortName> parse(std::string_view text)
    {
        const std::string name = lower_case(trimmed(text));
        // No LID names a local port, so even a short hex number is a GUID.
        if (const auto hex = name.starts_with("0x") ? parse_number(name) : std::nullopt)
            return PortName{Guid{*hex}};
        if (const auto written = parse_as<Guid>(name))
            return PortName{written};
        const std::size_t slash = name.find_first_of("/:");
        const PortName port{
            {}, name.substr(0, slash), slash == name.npos ? std::nullopt : parse_number(name.substr(slash + 1))};
        const bool is_device = (std::isalpha(name[0] & 0xff) || name.find_first_of("*?[") == 0) &&
                               port.device.size() < sizeof PortState::device &&
                               port.device.find_first_of(" \t,") == name.npos;
        return is_device && (slash == name.npos || port.number.value_or(255) < 255) ? std::optional(port)
                                                                                    : std::nullopt;
    }
};

inline Syntax port_syntax(std::string& name)
{
    return {R"(a local port: a GUID, a device, a device and a number as in "mlx5_0/1", or a pattern as in "mlx5_*")",
            [&name](const std::string& text) { return PortName::parse(name = text).has_value(); }};
}

// An empty name stands for every port.
inline bool names_port(std::string_view name, const PortState& port)
{
    const auto parsed = PortName::parse(name);
    if (!parsed || parsed->guid)
        return parsed ? parsed->guid == port.guid : name.empty();
    const std::string device = lower_case({port.device, strnlen(port.device, sizeof port.device)});
    return fnmatch(parsed->device.c_str(), device.c_str(), 0) == 0 &&
           parsed->number.value_or(port.number) == port.number;
}

} // namespace sacache
