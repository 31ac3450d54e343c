// The functions that ibacm calls. No exception gets past them.
#include "ibacm/log.hpp"
#include "ibacm/lookups.hpp"

namespace sacache::ibacm {
namespace {

template <class T>
T& context_as(void* context)
{
    return *static_cast<T*>(context);
}

// Nonzero, as ibacm expects of a failure, if the action throws.
template <class Action>
int attempt(const char* failure, Action action) noexcept
{
    try {
        action(Lookups::instance());
        return 0;
    } catch (const std::exception& error) {
        log_line(failure, error.what());
        return -1;
    }
}

PortState state_of(const acm_port& port)
{
    const char* device = port.dev->verbs->device->name;
    const std::string name = std::string(device) + '/' + std::to_string(port.port_num);
    umad_port_t attributes;
    if (const int error = umad_get_port(device, port.port_num, &attributes))
        throw std::system_error(std::abs(error), std::generic_category(), name);
    const auto state = PortState::from(attributes);
    umad_release_port(&attributes);
    if (!state)
        throw std::runtime_error(name + " is not InfiniBand");
    return *state;
}

int open_device(const acm_device* /*device*/, void** context) noexcept
{
    return attempt("cannot start", [&](Lookups& lookups) { *context = &lookups; });
}

void close_device(void* /*context*/) noexcept {}

int open_port(const acm_port* port, void* /*device*/, void** context) noexcept
{
    return attempt("cannot open a port", [&](Lookups& lookups) { *context = &lookups.open_port(state_of(*port)); });
}

void close_port(void* port) noexcept
{
    attempt("cannot close a port", [&](Lookups& lookups) { lookups.close_port(context_as<Port>(port)); });
}

int open_endpoint(const acm_endpoint* endpoint, void* port, void** context) noexcept
{
    return attempt("cannot open an endpoint",
                   [&](Lookups& lookups) { *context = &lookups.open_endpoint(context_as<Port>(port), *endpoint); });
}

void close_endpoint(void* endpoint) noexcept
{
    attempt("cannot close an endpoint",
            [&](Lookups& lookups) { lookups.close_endpoint(context_as<Endpoint>(endpoint)); });
}

int add_address(const acm_address* added, void* endpoint, void** context) noexcept
{
    return attempt("cannot add an address", [&](Lookups& lookups) {
        const auto address = Address::of(added->type, added->info);
        if (!address)
            throw std::invalid_argument("it is neither a name nor an IP address");
        *context = &lookups.add_address(context_as<Endpoint>(endpoint), *address);
    });
}

void remove_address(void* address) noexcept
{
    attempt("cannot remove an address",
            [&](Lookups& lookups) { lookups.remove_address(context_as<LocalAddress>(address)); });
}

template <Request::Call call>
// NOLINTNEXTLINE(bugprone-exception-escape): only the first instance() can throw, and open_device made that call.
int take_request(void* source, acm_msg* message, std::uint64_t client) noexcept
{
    Lookups::instance().resolve(context_as<LocalAddress>(source), Request(*message, client, call));
    return 0;
}

// The agent hears of client-reregister by itself, and we have no cache to flush.
int handle_event(void* /*port*/, ibv_event_type /*type*/) noexcept
{
    return 0;
}

// NOLINTNEXTLINE(bugprone-exception-escape): only the first instance() can throw, and open_device made that call.
void query_perf(void* endpoint, std::uint64_t* values, std::uint8_t* count) noexcept
{
    for (const std::uint64_t value : Lookups::instance().counters_of(context_as<Endpoint>(endpoint)))
        *values++ = htobe64(value);
    *count = ACM_MAX_COUNTER;
}

acm_provider provider = {
    .size = sizeof(acm_provider),
    .version = ACM_PROV_VERSION,
    .name = "sacache",
    .open_device = open_device,
    .close_device = close_device,
    .open_port = open_port,
    .close_port = close_port,
    .open_endpoint = open_endpoint,
    .close_endpoint = close_endpoint,
    .add_address = add_address,
    .remove_address = remove_address,
    .resolve = take_request<Request::Call::resolve>,
    .query = take_request<Request::Call::query>,
    .handle_event = handle_event,
    .query_perf = query_perf,
};

} // namespace
} // namespace sacache::ibacm

// ibacm loads every provider that is installed, so nothing starts until it gives us a device.
[[gnu::visibility("default")]] int provider_query(acm_provider** info, std::uint32_t* version)
{
    if (info)
        *info = &sacache::ibacm::provider;
    if (version)
        *version = ACM_PROV_VERSION;
    return 0;
}
