#include "commands.hpp"
#include "control.hpp"
#include "output.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace sacache {

int flush_command(CommandLine& line)
{
    bool json = false;
    line.json_flag(json);
    line.footer("Multicast groups stay joined.");
    line.parse();

    const nlohmann::json reply = Control().ask({{"command", "flush"}});
    json ? print_json(reply) : fmt::print("Emptied the cache.\n");
    return 0;
}

} // namespace sacache
