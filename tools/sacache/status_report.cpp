#include "status_report.hpp"

#include "control.hpp"
#include "mad/address.hpp"
#include "output.hpp"

#include <pwd.h>

namespace sacache {

nlohmann::json ask_status()
{
    return Control().ask({{"command", "status"}});
}

nlohmann::json ask_each_port(const char* command, const std::string& port, Millis timeout)
{
    Control control;
    const nlohmann::json status = control.ask({{"command", "status"}, {"port", port}}, timeout);
    auto all = nlohmann::json::array();
    for (const nlohmann::json& served : field(status, "ports")) {
        const nlohmann::json reply = control.ask({{"command", command}, {"port", field(served, "guid")}});
        for (nlohmann::json item : field(reply, command)) {
            item["port"] = port_label(served);
            all.push_back(std::move(item));
        }
    }
    return all;
}

NodeNames ask_node_names(Guid local_port)
try {
    const nlohmann::json reply = Control().ask({{"command", "names"}, {"port", to_string(local_port)}});
    NodeNames names;
    for (const auto& entry : reply.at("names").items())
        names[Guid{parse_number(entry.key()).value()}] = entry.value();
    return names;
} catch (const std::exception&) {
    return {};
}

const nlohmann::json& field(const nlohmann::json& object, const char* name)
{
    static const nlohmann::json none;
    const auto found = object.find(name);
    return found == object.end() ? none : *found;
}

std::string text_field(const nlohmann::json& object, const char* name)
{
    return plain_text(field(object, name));
}

double figure(const nlohmann::json& object, const char* name)
{
    const nlohmann::json& value = field(object, name);
    return value.is_number() ? value.get<double>() : 0;
}

std::string agent_summary(const nlohmann::json& status)
{
    const nlohmann::json& agent = field(status, "agent");
    return fmt::format("sacache agent {}, pid {}, up {}{}", text_field(agent, "version"), text_field(agent, "pid"),
                       age_text(static_cast<Millis>(figure(agent, "uptime_s") * 1000)),
                       field(agent, "self_started") == true ? ", started by a program" : "");
}

std::string port_label(const nlohmann::json& port)
{
    return text_field(port, "device") + '/' + text_field(port, "port");
}

std::string user_label(const nlohmann::json& user)
{
    const passwd* entry = user.is_number_unsigned() ? getpwuid(user.get<uid_t>()) : nullptr;
    return entry ? entry->pw_name : plain_text(user);
}

std::string hit_rate_text(double hits, double misses)
{
    if (!(hits + misses > 0))
        return "";
    // Rounded down, so that 100% means no miss at all. Rates are inexact, so an exact share can come out slightly low.
    const double permille = std::floor(1000 * hits / (hits + misses) + 1e-9);
    return fmt::format("{:.1f}%", std::min(permille, misses > 0 ? 999.0 : 1000.0) / 10);
}

} // namespace sacache
