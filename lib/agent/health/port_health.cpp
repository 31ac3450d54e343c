#include "agent/health/port_health.hpp"

#include <nlohmann/json.hpp>

namespace sacache {

PortHealth::PortHealth(ServedPort& port)
    : port_(port), was_active_(port.state().active != 0), probes_(port.sa(), Reason::health)
{
}

bool PortHealth::control(Connection& connection, std::uint64_t id, const nlohmann::json& request)
{
    if (request.at("command") != "ask_sa")
        return false;
    if (probes_.size() == max_probes)
        throw std::runtime_error("too many health checks are waiting for the SA");

    // ClassPortInfo costs the SA least, and every trust model lets it through.
    const Millis budget = std::clamp<Millis>(request.at("timeout_ms"), 10, 60'000);
    const SaRequest probe{.mad = make_sa_request(UMAD_METHOD_GET, UMAD_ATTR_CLASS_PORT_INFO, 0, {}),
                          .route = port_.state().default_route(),
                          .timeout = budget / 3,
                          .budget = budget,
                          .lane = connection.id(),
                          .retry_when_busy = false};
    probes_.start(probe, [weak = connection.weak_from_this(), id](const SaReply& reply) {
        if (const auto waiter = weak.lock())
            waiter->send_json(id, {{"answered", reply.is_answered()},
                                   {"cause", reply.is_answered() ? std::string() : failure_of(reply)}});
    });
    return true;
}

void PortHealth::describe(nlohmann::json& port) const
{
    port["was_active"] = was_active_;
    port["notices_enabled"] = port_.config().notices;
}

} // namespace sacache
