#pragma once

#include "agent/relay/role.hpp"

namespace sacache {

// Gives the port the role that the configuration names, if any. A role that cannot start leaves the port with its
// own subscriptions, and is tried again every second.
class Relaying final : public Service {
public:
    Relaying(ServedPort& port, Subscriptions& subscriptions, GenerationNews& news);

    void noticed(const Notice& notice) override;
    void port_was_reset() override;
    void reconfigured() override { take_role(); }
    void tick() override;
    void stopping() override;
    bool has_duties() const override { return role_ && settings_->role == RelaySettings::Role::relay; }
    bool wants_notices(Topic topic) const override { return role_ && role_->wants_notices(topic); }
    void describe(nlohmann::json& port) const override;

private:
    void take_role();
    void note_problem(const std::string& problem);

    ServedPort& port_;
    Subscriptions& subscriptions_;
    GenerationNews& news_;
    std::optional<RelaySettings> settings_;
    relay::Key key_;
    std::unique_ptr<relay::Role> role_;
    std::string problem_;
};

} // namespace sacache
