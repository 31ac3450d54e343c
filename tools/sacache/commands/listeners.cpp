#include "commands.hpp"
#include "tables.hpp"

namespace sacache {
namespace {

// VALUE/MASK, or the value alone where every bit of it counts.
std::string masked_text(const nlohmann::json& listener, const char* value, const char* mask)
{
    const std::string bits = text_field(listener, mask);
    const bool is_whole = bits.find_first_not_of('f', bits.starts_with("0x") ? 2 : 0) == std::string::npos;
    return text_field(listener, value) + (is_whole ? "" : '/' + bits);
}

void print_listeners(const nlohmann::json& listeners)
{
    TextTable table({"PORT", "SERVICE ID", "PRIVATE DATA", ">PID", ">USER", "PROGRAM", ">REQUESTS", ">CONNECTIONS"});
    for (const nlohmann::json& listener : listeners) {
        const auto cell = [&](const char* name) { return text_field(listener, name); };
        table.add_row({cell("port"), masked_text(listener, "service_id", "service_mask"),
                       masked_text(listener, "private_data", "private_mask"), cell("pid"), cell("user"),
                       cell("program"), cell("requests"), cell("connections")});
    }
    fmt::print("{}", listeners.empty() ? "No process listens.\n" : table.text());
}

} // namespace

int listeners_command(CommandLine& line)
{
    std::string port;
    bool json = false;
    port_option(line, port);
    line.json_flag(json);
    line.footer("These are the listens of the CM plug-in. CONNECTIONS counts all those of the process on that port.\n"
                "Only root and the agent's owner see the listens of other users.");
    line.parse();

    const nlohmann::json listeners = ask_each_port("listeners", port, Control::default_timeout);
    json ? print_json({{"listeners", listeners}}) : print_listeners(listeners);
    return 0;
}

} // namespace sacache
