#pragma once

#include <toml++/toml.h>

namespace sacache {

// TOML as people write it, within the limits of docs/configuration.md. Throws InputError, which names the line.
toml::table parse_toml(std::string_view text, const std::string& file_name);

} // namespace sacache
