#pragma once

#include "agent/relay/datagram.hpp"

#include <string>

namespace sacache::relay {

// The file's bytes, less a byte-order mark and white space at either end. Throws std::runtime_error.
Key read_key_file(const std::string& path);

} // namespace sacache::relay
