#pragma once

#include "agent/core/served_port.hpp"

namespace sacache {

// Publishes the config's plug-ins for the programs that open this port. The file outlasts the agent, so that a program
// that opens the port before the next agent has started finds it too.
class PluginList final : public Service {
public:
    explicit PluginList(ServedPort& port);

    void reconfigured() override;
    void tick() override;
    void describe(nlohmann::json& port) const override;

private:
    void publish();

    ServedPort& port_;
    std::optional<PublishedFile> file_;
    FileAccess file_access_;
};

} // namespace sacache
