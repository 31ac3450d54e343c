#pragma once

#include "mad/types.hpp"

#include <optional>
#include <string>
#include <variant>

namespace sacache {

using Address = std::variant<Gid, Guid, Lid>;

// A GID in IPv6 form; a GUID as sysfs writes it, or as 16 hex digits; or a number, which up to 0xffff is a LID.
// Empty for anything else, which is a name.
std::optional<Address> parse_address(const std::string& text);

} // namespace sacache
