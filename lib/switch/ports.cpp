#include "switch/ports.hpp"

#include "base/thread_guards.hpp"
#include "umad/real_umad.hpp"

#include <cstdlib>
#include <new>

namespace sacache {
namespace {

constinit Lock registry_lock;
constinit bool registry_locked_for_fork = false;
constinit std::atomic<bool> exit_handler_is_set{false};

} // namespace

int Ports::open(const char* device, int number, Port::AttachPlugins attach_plugins)
{
    const int id = real().open_port(device, number);
    if (id < 0)
        return id;
    const ErrnoCancelGuard errno_guard;

    // The program may have closed an earlier port, or our descriptor for it, with close().
    for (Entry& entry : in_use()) {
        if (entry.id == id)
            retire(entry);
        else if (entry.watch_fd == id)
            entry.watch_fd = -1;
    }

    const Mode mode = mode_from_environment();
    if (mode == Mode::off)
        return id;
    // The header of the old ABI has no P_Key index.
    if (const auto state = real().size() == sizeof(ib_user_mad_t) ? read_port_state(device, number) : std::nullopt)
        if (Entry* entry = take_entry()) {
            entry->port->open(id, *state, mode, attach_plugins);
            entry->id.store(id, std::memory_order_release);
        }
    return id;
}

int Ports::close(int id)
{
    if (Port* port = find(id)) {
        id = port->id();
        retire(*entry_of(port));
    }
    return real().close_port(id);
}

int Ports::watch_fd(int id)
{
    Port* port = find(id);
    if (!port)
        return real().get_fd(id);
    const int fd = port->watch_fd();
    entry_of(port)->watch_fd.store(fd, std::memory_order_release);
    return fd;
}

Port* Ports::find_by_watch_fd(int fd)
{
    for (const Entry& entry : in_use())
        if (fd >= 0 && entry.watch_fd.load(std::memory_order_acquire) == fd)
            return entry.port;
    return nullptr;
}

Ports::Entry* Ports::entry_of(const Port* port)
{
    return &*std::ranges::find(in_use(), port, &Entry::port);
}

Ports::Entry* Ports::take_entry()
{
    // Outside our lock, which the handlers take while the C library holds its own.
    static constinit pthread_once_t fork_handlers = PTHREAD_ONCE_INIT;
    pthread_once(&fork_handlers, [] {
        pthread_atfork(
            before_fork, [] { after_fork(false); }, [] { after_fork(true); });
    });

    const LockGuard held(registry_lock);
    if (!held)
        return nullptr;
    for (Entry& entry : in_use())
        if (entry.id == free_entry) {
            entry.id = busy_entry;
            return &entry;
        }

    const std::size_t count = count_;
    Port* port = count < entries_.size() ? new (std::nothrow) Port : nullptr;
    if (!port)
        return nullptr;
    Entry& entry = entries_[count];
    entry.id = busy_entry;
    entry.watch_fd = -1;
    entry.port = port;
    count_.store(count + 1, std::memory_order_release);
    return &entry;
}

void Ports::retire(Entry& entry)
{
    // Of two threads that close one port, one does it.
    int id = entry.id;
    if (id < 0 || !entry.id.compare_exchange_strong(id, busy_entry))
        return;
    entry.watch_fd = -1;
    if (entry.port->close())
        entry.id = free_entry;
}

void Ports::stop_helpers_at_exit()
{
    if (!exit_handler_is_set.exchange(true))
        std::atexit([] {
            exit_handler_is_set = false;
            for (const Entry& entry : in_use())
                entry.port->stop_helpers_at_exit();
        });
}

// With every lock taken, the child inherits no half-made change.
void Ports::before_fork()
{
    const bool locked = registry_lock.acquire();
    registry_locked_for_fork = locked;
    for (Entry& entry : in_use())
        entry.locked_for_fork = entry.port->lock().acquire();
}

void Ports::after_fork(bool in_child)
{
    const ErrnoCancelGuard errno_guard;
    for (Entry& entry : in_use())
        if (std::exchange(entry.locked_for_fork, false)) {
            if (in_child)
                entry.port->after_fork_in_child();
            entry.port->lock().release();
        }
    if (registry_locked_for_fork)
        registry_lock.release();
}

} // namespace sacache
