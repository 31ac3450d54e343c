#include "commands.hpp"
#include "tables.hpp"

namespace sacache {

int flush_command(CommandLine& line)
{
    std::string port;
    bool json = false;
    port_option(line, port);
    line.json_flag(json);
    line.footer("Multicast groups stay joined.");
    line.parse();

    const nlohmann::json reply = Control().ask({{"command", "flush"}, {"port", port}});
    json ? print_json(reply) : fmt::print("Dropped {}.\n", counted(reply.value("flushed", 0U), "entry", "entries"));
    return 0;
}

} // namespace sacache
