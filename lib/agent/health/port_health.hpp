#pragma once

#include "agent/core/served_port.hpp"

namespace sacache {

// What `sacache health` needs beyond the other services' status. It answers the command "ask_sa".
class PortHealth final : public Service {
public:
    explicit PortHealth(ServedPort& port);

    bool control(Connection& connection, std::uint64_t id, const nlohmann::json& request) override;
    void port_was_reset() override { was_active_ |= port_.state().active != 0; }
    void describe(nlohmann::json& port) const override;

private:
    static constexpr std::size_t max_probes = 16;

    ServedPort& port_;
    // Tells a port that has gone down from one that has no cable.
    bool was_active_;
    SaCalls probes_;
};

} // namespace sacache
