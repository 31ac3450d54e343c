#include "agent/warm/address.hpp"

#include "agent/config/words.hpp"
#include "mad/text.hpp"

#include <algorithm>

namespace sacache {

std::optional<Address> parse_address(const std::string& text)
{
    constexpr std::size_t guid_digits = 16;
    if (text.find('\0') != std::string::npos)
        return {};
    if (const auto gid = parse_gid(text))
        return *gid;
    if (const auto gid = parse_gid("::" + text); gid && std::ranges::count(text, ':') == 3 && gid->prefix() == 0)
        return gid->guid();
    if (const auto guid = text.size() == guid_digits ? parse_number("0x" + text) : std::nullopt)
        return Guid{*guid};
    if (const auto number = parse_number(text))
        return *number <= UINT16_MAX ? Address(Lid(*number)) : Address(Guid{*number});
    return {};
}

} // namespace sacache
