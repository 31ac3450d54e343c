#include "agent/core/log.hpp"

#include "base/text/text.hpp"

#include <cstdio>

namespace sacache {

void write_log(fmt::string_view format, fmt::format_args arguments) noexcept
{
    try {
        std::fprintf(stderr, "sacache: %s\n", printable(fmt::vformat(format, arguments)).c_str());
    } catch (const std::exception& error) {
        std::fprintf(stderr, "sacache: cannot write a message: %s\n", error.what());
    }
}

} // namespace sacache
