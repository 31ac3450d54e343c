// Opening and closing, and events.
#include "api/arguments.hpp"
#include "api/session.hpp"
#include "base/thread_guards.hpp"
#include "client/port_lookup.hpp"

#include <new>

using namespace sacache;

int sacache_open(const sacache_options* options, sacache_port** port)
{
    constexpr std::array origins{Origin::api, Origin::ibacm, Origin::kernel};
    if (!port)
        return -EINVAL;
    *port = nullptr;
    if (const int error = options ? check_input(options) : 0)
        return error;
    const sacache_options chosen = options ? *options : sacache_options{};
    if (chosen.port_number < 0 || static_cast<std::size_t>(chosen.origin) >= origins.size())
        return -EINVAL;

    const ErrnoCancelGuard errno_guard;
    const auto state = look_up_port(chosen.device, chosen.port_number);
    if (!state)
        return -ENODEV;
    auto* session = new (std::nothrow) Session(*state, origins[chosen.origin], mode_from_environment());
    if (!session)
        return -ENOMEM;
    *port = session->handle();
    return 0;
}

int sacache_close(sacache_port* port)
{
    if (!port)
        return -EINVAL;
    const ErrnoCancelGuard errno_guard;
    delete &Session::of(port);
    return 0;
}

int sacache_get_fd(sacache_port* port)
{
    if (!port)
        return -EINVAL;
    const ErrnoCancelGuard errno_guard;
    const LockGuard held(Session::of(port).lock());
    if (!held)
        return -EDEADLK;
    const int fd = Session::of(port).events().fd();
    return fd >= 0 ? fd : -EMFILE;
}

int sacache_get_event(sacache_port* port, sacache_event* event)
{
    if (!port || check_output(event))
        return -EINVAL;
    const ErrnoCancelGuard errno_guard;
    const LockGuard held(Session::of(port).lock());
    if (!held)
        return -EDEADLK;
    return Session::of(port).events().take(*event) ? 0 : -EAGAIN;
}
