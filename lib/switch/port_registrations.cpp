// The part of Port that lets a plug-in take a registration in the kernel's place.
#include "switch/port.hpp"

#include "base/thread_guards.hpp"
#include "umad/real_umad.hpp"

namespace sacache {

std::optional<int> Port::stand_in(const Registration& registration)
{
    const ErrnoCancelGuard errno_guard;
    const LockGuard held(lock_);
    if (!held || !client_ || bypassed_)
        return {};
    // From the top, because the kernel gives out the lowest free id.
    int agent = UMAD_CA_MAX_AGENTS - 1;
    while (agent >= 0 && is_registered(agent))
        --agent;
    if (agent < 0)
        return stood_in_ ? std::optional(-ENOMEM) : std::nullopt;

    // Already now, so that the plug-in can inject at once.
    agents_[agent].management_class = registration.management_class;
    std::optional<int> result;
    for (auto plugin = plugins_.begin(); !result && plugin != plugins_.end(); ++plugin)
        if (plugin->management_class() == registration.management_class)
            result = plugin->stand_in(agent, registration.methods);
    if (result == agent)
        stood_in_ |= 1U << agent;
    else
        agents_[agent] = {};
    return result;
}

int Port::unless_stood_in(int agent)
{
    if (agent < 0 || agent >= UMAD_CA_MAX_AGENTS || !(stood_in_ >> agent & 1))
        return agent;
    real().unregister(id(), agent);
    errno = ENOMEM;
    return -EPERM;
}

} // namespace sacache
