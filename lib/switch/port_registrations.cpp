// The part of Port that keeps the program's MAD agents. A plug-in may take a registration in the kernel's place.
#include "switch/port.hpp"

#include "base/thread_guards.hpp"
#include "umad/real_umad.hpp"

namespace sacache {
namespace {

bool wants_method(const Registration& registration, unsigned method)
{
    return registration.management_class == UMAD_CLASS_SUBN_ADM && (registration.methods >> method & 1);
}

} // namespace

// The agent's id or a negative errno, if a plug-in answers for the kernel.
std::optional<int> Port::offer_registration(const Registration& registration)
{
    const ErrnoCancelGuard errno_guard;
    Guid guid{};
    bool is_bypassed = true;
    if (const LockGuard held(lock_); held && resolver_) {
        guid = client().port().guid;
        is_bypassed = bypassed_;
    }
    if (guid != Guid{} && wants_method(registration, UMAD_METHOD_REPORT))
        report_claim_.claim(guid);
    if (is_bypassed)
        return {};
    // The list changes only while the port opens and closes.
    for (Plugin& plugin : plugins_)
        if (plugin.management_class() == registration.management_class)
            plugin.before_register(registration.methods);

    const LockGuard held(lock_);
    // From the top, because the kernel gives out the lowest free id.
    int agent = UMAD_CA_MAX_AGENTS - 1;
    while (agent >= 0 && is_registered(agent))
        --agent;
    if (agent < 0)
        return std::ranges::any_of(agents_, &MadAgent::is_taken) ? std::optional(-ENOMEM) : std::nullopt;

    // Already now, so that the plug-in can inject at once.
    agents_[agent] = {.management_class = static_cast<std::uint8_t>(registration.management_class), .is_taken = true};
    std::optional<int> result;
    for (auto plugin = plugins_.begin(); !result && plugin != plugins_.end(); ++plugin)
        if (plugin->management_class() == registration.management_class)
            result = plugin->take_registration(agent, registration.methods);
    if (result != agent)
        agents_[agent] = {};
    return result;
}

int Port::registered(int agent, bool by_plugin, const Registration& registration)
{
    // As libibumad reports a refusal by the kernel.
    const auto refuse = [](int cause) {
        errno = cause;
        return -EPERM;
    };
    if (agent < 0)
        return by_plugin ? refuse(-agent) : agent;
    const LockGuard held(lock_);
    if (!held || !resolver_ || agent >= UMAD_CA_MAX_AGENTS)
        return agent;
    if (!by_plugin && agents_[agent].is_taken) {
        real().unregister(id(), agent);
        return refuse(ENOMEM);
    }
    const ErrnoCancelGuard errno_guard;
    agents_[agent] = {static_cast<std::uint8_t>(registration.management_class),
                      registration.gets_whole_tables || !transport().traits().has_rmpp, by_plugin,
                      static_cast<std::uint32_t>(agent) + 1};
    if (wants_method(registration, UMAD_METHOD_GET))
        bypass();
    if (is_claimed(registration.management_class))
        queue_.prepare();
    return agent;
}

int Port::unregister(int agent)
{
    MadAgent ended;
    if (const LockGuard held(lock_); held && resolver_ && agent >= 0 && agent < UMAD_CA_MAX_AGENTS) {
        const ErrnoCancelGuard errno_guard;
        forwarder().abandon_unsent();
        cancel_pending(agent);
        stop_repeating();
        for (Plugin& plugin : plugins_)
            if (plugin.management_class() == agents_[agent].management_class)
                plugin.unregistered(agent);
        ended = std::exchange(agents_[agent], {});
    }
    if (const ErrnoCancelGuard errno_guard; ended.management_class != 0)
        for (Plugin& plugin : plugins_)
            if (plugin.management_class() == ended.management_class)
                plugin.after_unregister();
    return ended.is_taken ? 0 : real().unregister(id(), agent);
}

} // namespace sacache
