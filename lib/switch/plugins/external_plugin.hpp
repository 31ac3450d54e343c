#pragma once

#include "switch/port.hpp"

#include <sacache/plugin.h>

namespace sacache {

// A loaded plug-in on one port: carries the switch's calls to its callbacks, and its calls to the switch.
class ExternalPlugin final : public Plugin {
public:
    // Must be called without the port's lock. Null if the plug-in declines the port.
    static ExternalPlugin* attach_to(Port& port, const PortState& state, const struct sacache_plugin& definition);

    Verdict offer(Port& port, const Outgoing& outgoing) override;
    void received(Port& port, const ib_user_mad_t& header, MadView mad) override;
    std::optional<int> take_registration(int agent, std::uint64_t methods) override;
    void unregistered(int agent) override;
    void before_register(std::uint64_t methods) override;
    void after_unregister() override;
    void closed() override;
    void after_fork_in_child() override;

private:
    struct Handle : sacache_switch {
        ExternalPlugin* plugin;
    };

    ExternalPlugin(Port& port, const PortState& state, const struct sacache_plugin& definition);

    // Calls `act(port, outgoing)` with the lock held, if the arguments are sound.
    template <class Act>
    static int with_port(sacache_switch* self, const sacache_mad* mad, Act act);
    static int respond(sacache_switch* self, const sacache_mad* request, const void* response, std::size_t length);
    static int time_out(sacache_switch* self, const sacache_mad* request);
    static int inject(sacache_switch* self, const sacache_mad* mad);
    static int transmit(sacache_switch* self, const sacache_mad* mad);
    static void log(sacache_switch* self, const char* text);

    Port& port_;
    // A copy, with null for the callbacks that an older plug-in lacks.
    struct sacache_plugin definition_ {};
    Handle handle_{};
    char device_[sizeof PortState::device];
    void* state_ = static_cast<sacache_switch*>(&handle_);
};

} // namespace sacache
