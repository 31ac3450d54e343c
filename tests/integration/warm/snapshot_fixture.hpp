#pragma once

#include "support/files.hpp"
#include "support/hex.hpp"

#include <sstream>

namespace sacache::test {

inline std::string snapshot_of_version_1()
{
    std::istringstream lines(read_file(source_path("tests/integration/warm/snapshot-1.hex")));
    std::string digits;
    for (std::string line; std::getline(lines, line);)
        if (!line.starts_with('#'))
            digits += line;
    std::erase(digits, ' ');
    const auto bytes = from_hex(digits);
    return {bytes.begin(), bytes.end()};
}

} // namespace sacache::test
