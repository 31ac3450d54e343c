#include "status_report.hpp"

#include "control.hpp"
#include "output.hpp"

#include <fmt/core.h>

namespace sacache {

nlohmann::json ask_status()
{
    return Control().ask({{"command", "status"}});
}

const nlohmann::json& field(const nlohmann::json& object, const char* name)
{
    static const nlohmann::json none;
    const auto found = object.find(name);
    return found == object.end() ? none : *found;
}

double figure(const nlohmann::json& object, const char* name)
{
    const nlohmann::json& value = field(object, name);
    return value.is_number() ? value.get<double>() : 0;
}

std::string agent_summary(const nlohmann::json& status)
{
    const nlohmann::json& agent = field(status, "agent");
    return fmt::format("sacache agent {}, pid {}, up {}{}", plain_text(field(agent, "version")),
                       plain_text(field(agent, "pid")), age_text(static_cast<Millis>(figure(agent, "uptime_s") * 1000)),
                       field(agent, "self_started") == true ? ", started by a program" : "");
}

std::string port_label(const nlohmann::json& port)
{
    return plain_text(field(port, "device")) + '/' + plain_text(field(port, "port"));
}

std::string hit_rate_text(double hits, double misses)
{
    if (!(hits + misses > 0))
        return "";
    // Rounded down, so that 100% means no miss at all. Rates are inexact, so an exact share can come out a hair short.
    const double permille = std::floor(1000 * hits / (hits + misses) + 1e-9);
    return fmt::format("{:.1f}%", std::min(permille, misses > 0 ? 999.0 : 1000.0) / 10);
}

} // namespace sacache
