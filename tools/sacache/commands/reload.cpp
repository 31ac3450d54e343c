#include "commands.hpp"

namespace sacache {

int reload_command(CommandLine& line)
{
    bool json = false;
    line.json_flag(json);
    line.footer("On an error the old settings stay in force.");
    line.parse();

    const nlohmann::json reply = Control().ask({{"command", "reload"}});
    json ? print_json(reply)
         : fmt::print("The agent has applied {}.\n", printable(reply.value("config", "its config file")));
    return 0;
}

} // namespace sacache
