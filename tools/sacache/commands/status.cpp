#include "commands.hpp"

namespace sacache {
namespace {

// Empty while libibumad is the only way in.
std::string origins_text(const nlohmann::json& port)
{
    TextTable table({"ORIGIN", ">HITS", ">MISSES", ">MERGED", ">PASSED", ">HIT RATE"});
    bool has_others = false;
    const char* note = "";
    for (const auto& origin : field(port, "origins").items()) {
        const auto count = [&](const char* name) { return figure(origin.value(), name); };
        const auto cell = [&](const char* name) { return text_field(origin.value(), name); };
        if (count("hits") + count("misses") + count("merged") + count("passed") == 0)
            continue;
        if (origin.key() == "ibacm")
            note = "ibacm's socket carries no ServiceID or type of service: QoS and storage rules miss those routes.\n";
        has_others = has_others || origin.key() != "umad";
        table.add_row({origin.key(), cell("hits"), cell("misses"), cell("merged"), cell("passed"),
                       hit_rate_text(count("hits"), count("misses"))});
    }
    return has_others ? fmt::format("\nRequests to {}\n{}{}", printable(port_label(port)), table.text(), note) : "";
}

// Empty for a port with no group.
std::string multicast_summary(const nlohmann::json& port)
{
    const auto count = [&](const char* name) {
        return static_cast<std::uint64_t>(figure(field(port, "multicast"), name));
    };
    if (count("groups") == 0)
        return "";
    return fmt::format("\nMulticast on {}: {}, {}, {} broken\n", printable(port_label(port)),
                       counted(count("groups"), "group", "groups"), counted(count("holds"), "hold", "holds"),
                       count("broken_holds"));
}

// Empty with `netlink = false`.
std::string netlink_summary(const nlohmann::json& netlink)
{
    if (field(netlink, "state") == "failed")
        return fmt::format("  netlink    failed: {}\n", printable(text_field(netlink, "error")));
    if (field(netlink, "state") != "live")
        return "";
    const char* warning = "  warning    another program, probably ibacm, also gets the kernel's queries; stop it\n";
    return fmt::format("  netlink    live: {} answered, {} declined\n{}", figure(netlink, "answered"),
                       figure(netlink, "declined"), figure(netlink, "other_listeners") > 0 ? warning : "");
}

// Empty for an agent that is too old to share.
std::string sharing_summary(const nlohmann::json& port)
{
    const nlohmann::json& sharing = field(port, "sharing");
    if (sharing.empty())
        return "";
    const auto ranges = [&](const char* name) { return static_cast<std::uint64_t>(figure(sharing, name)); };
    const std::string text =
        sharing.contains("warning") ? "warning: " + text_field(sharing, "warning")
        : field(sharing, "state") == "policy"
            ? fmt::format("shared within {} of ServiceIDs and {} of QoS classes, by qos_policy",
                          counted(ranges("service_id_ranges"), "range", "ranges"), ranges("qos_class_ranges"))
            : fmt::format("{}, since {}", field(sharing, "shared") == true ? "all share an answer" : "keys are exact",
                          text_field(sharing, "reason"));
    return fmt::format("\nServiceIDs on {}: {}\n", printable(port_label(port)), printable(text));
}

void print_status(const nlohmann::json& status)
{
    fmt::print("{}\n", printable(agent_summary(status)));
    const nlohmann::json& agent = field(status, "agent");
    for (const char* name : {"directory", "config"})
        fmt::print("  {:<11}{}\n", name, printable(text_field(agent, name)));
    if (const std::string error = text_field(agent, "config_error"); !error.empty())
        fmt::print("  warning    the last reload failed: {}\n", printable(error));
    for (const nlohmann::json& port : field(agent, "unserved_ports"))
        fmt::print("  warning    {} is not served: {}\n", printable(text_field(port, "name")),
                   printable(text_field(port, "cause")));
    fmt::print("{}", netlink_summary(field(agent, "netlink")));

    if (field(status, "ports").empty()) {
        fmt::print("\nIt is waiting for an InfiniBand port.\n");
        return;
    }
    TextTable table({"PORT", "GUID", ">LID", "STATE", ">ENTRIES", ">HITS", ">MISSES", ">MERGED", ">PASSED", ">HIT RATE",
                     ">SA QUERIES"});
    std::string origins;
    std::string groups;
    std::string sharing;
    std::string signals;
    for (const nlohmann::json& port : field(status, "ports")) {
        const auto cell = [&](const char* name) { return text_field(port, name); };
        table.add_row({port_label(port), cell("guid"), cell("lid"), field(port, "active") == true ? "active" : "down",
                       cell("entries"), cell("hits"), cell("misses"), cell("merged"), cell("passed"),
                       hit_rate_text(figure(port, "hits"), figure(port, "misses")), cell("sa_queries")});
        origins += origins_text(port);
        groups += multicast_summary(port);
        if (port.contains("sa_key"))
            signals += fmt::format("\nSA key on {}: {}\n", printable(port_label(port)), printable(cell("sa_key")));
        sharing += sharing_summary(port);
        if (const nlohmann::json& published = field(port, "published"); published.contains("problem"))
            sharing += fmt::format("\nPublished tables on {}: warning: {}\n", printable(port_label(port)),
                                   printable(text_field(published, "problem")));
        if (!field(port, "signals").empty())
            signals += fmt::format("\nSignals of {}\n", printable(port_label(port)));
        for (const auto& signal : field(port, "signals").items())
            signals += fmt::format("  {:<13}{}\n", printable(signal.key()), printable(plain_text(signal.value())));
    }
    fmt::print("\n{}{}{}{}{}", table.text(), origins, groups, sharing, signals);
}

} // namespace

int status_command(CommandLine& line)
{
    bool json = false;
    line.json_flag(json);
    line.footer("Exits with 1 if no agent answers.");
    line.parse();

    try {
        const nlohmann::json status = ask_status();
        json ? print_json(status) : print_status(status);
        return 0;
    } catch (const NoAgent&) {
        if (json)
            print_json({{"agent", {{"running", false}, {"directory", RunDirectory().path()}}},
                        {"ports", nlohmann::json::array()}});
        throw;
    }
}

} // namespace sacache
