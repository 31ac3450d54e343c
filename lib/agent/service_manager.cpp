#include "agent/service_manager.hpp"

#include "base/text/text.hpp"

#include <cstdlib>
#include <systemd/sd-daemon.h>
#include <utility>

namespace sacache {

ServiceManager::ServiceManager(bool self_started)
    : is_present_(!self_started && (std::getenv("NOTIFY_SOCKET") || sd_listen_fds(0) > 0))
{
    if (std::uint64_t microseconds = 0; sd_watchdog_enabled(0, &microseconds) > 0)
        watchdog_timeout_ = static_cast<Millis>(microseconds / 1000);
}

void ServiceManager::set_status(const std::string& text)
{
    if (std::exchange(status_, text) != text)
        notify("STATUS=" + printable(text));
}

void ServiceManager::feed_watchdog(Millis now)
{
    if (watchdog_timeout_ == 0 || now < next_feeding_)
        return;
    // Not on every call, since each wakes systemd.
    next_feeding_ = now + watchdog_timeout_ / 3;
    notify("WATCHDOG=1");
}

void ServiceManager::notify(const std::string& state) const
{
    if (is_present_)
        sd_notify(0, state.c_str());
}

} // namespace sacache
