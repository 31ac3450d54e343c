// In place of commands/publish.cpp, in a build without published tables.
#include "agent/features.hpp"
#include "commands.hpp"

namespace sacache {

int publish_command(CommandLine& line)
{
    line.footer(left_out("published"));
    try {
        line.parse();
    } catch (const UsageError&) {
        // Its options would be right in another build.
    }
    throw std::runtime_error(left_out("published"));
}

} // namespace sacache
