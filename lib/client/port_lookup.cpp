#include "client/port_lookup.hpp"

#include "client/client.hpp"
#include "umad/port_discovery.hpp"

#include <new>

namespace sacache {
namespace {

std::optional<PortState> published_state(const LocalPort& port)
{
    const RunDirectory directory;
    const std::unique_ptr<MappedCache<Mapping>> cache(directory.open() ? new (std::nothrow) MappedCache<Mapping>
                                                                       : nullptr);
    if (!cache || !cache->open(directory.path(), port.guid()) || !cache->is_live(coarse_now()))
        return {};
    PortState state = cache->settings().port;
    // A container may know the device by another name than the agent does.
    copy_text(state.device, port.device);
    return state;
}

} // namespace

std::optional<PortState> look_up_port(const char* device, int number, int fd)
{
    if (const auto port = LocalPort::of_descriptor(fd)) {
        const auto state = published_state(*port);
        return state ? state : port->whole_state();
    }
    // libibumad takes the first active InfiniBand port of those that the arguments allow.
    for (LocalPorts ports(device); const auto port = ports.next();) {
        if (number != 0 && port->number != number)
            continue;
        const auto state = published_state(*port);
        if (state && (state->active || (device && number != 0)))
            return state;
        if (!state && port->is_infiniband())
            break;
    }
    return read_port_state(device, number);
}

} // namespace sacache
