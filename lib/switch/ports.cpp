#include "switch/ports.hpp"

#include "base/thread_guards.hpp"
#include "client/port_lookup.hpp"
#include "umad/real_umad.hpp"

#include <new>

namespace sacache {
namespace {

// Its lock covers the adding of entries.
constinit struct EntriesGuard final : ForkSafe {
    void after_fork_in_child() override {}
} entries_guard;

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
    if (const auto state = real().size() == sizeof(ib_user_mad_t) ? look_up_port(device, number, id) : std::nullopt)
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
        return port->transport().close(id, false);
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
    static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, [] { entries_guard.register_for_fork(); });
    for (Entry& entry : in_use())
        if (int id = free_entry; entry.id.compare_exchange_strong(id, busy_entry))
            return &entry;

    Port* port = count_ < entries_.size() ? new (std::nothrow) Port : nullptr;
    if (!port)
        return nullptr;
    port->register_for_fork();
    const LockGuard held(entries_guard.lock());
    const std::size_t count = count_;
    if (!held || count == entries_.size())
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

} // namespace sacache
