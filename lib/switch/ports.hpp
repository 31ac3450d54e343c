#pragma once

#include "switch/port.hpp"

namespace sacache {

// The process's open ports. Nothing is set up before the first port is opened.
class Ports {
public:
    // By the port's id, or by what umad_get_fd gave for it, which to a program are the same number.
    [[gnu::always_inline]] static Port* find(int id)
    {
        // Pairs with the release stores in ports.cpp.
        const std::size_t count = count_.load(std::memory_order_acquire);
        for (std::size_t i = 0; i < count; ++i) {
            const Entry& entry = entries_[i];
            if (entry.id.load(std::memory_order_acquire) == id && id >= 0) [[likely]]
                return entry.port;
        }
        return find_by_watch_fd(id);
    }

    // Looks only at the first entry, whose id is zero until it has been used.
    [[gnu::always_inline]] static Port* find_first(int id)
    {
        return id > 0 && entries_[0].id.load(std::memory_order_acquire) == id ? entries_[0].port : nullptr;
    }

    // As libibumad's. The switch is put in only on an InfiniBand port, and only if SACACHE_MODE allows.
    static int open(const char* device, int number, Port::AttachPlugins attach_plugins);
    static int close(int id);
    static int watch_fd(int id);

private:
    static constexpr int free_entry = -1;
    static constexpr int busy_entry = -2;
    struct Entry {
        std::atomic<int> id;
        std::atomic<int> watch_fd;
        Port* port;
    };

    static Port* find_by_watch_fd(int fd);
    static std::span<Entry> in_use() { return {entries_.data(), count_.load(std::memory_order_acquire)}; }
    static Entry* entry_of(const Port* port);
    static Entry* take_entry();
    static void retire(Entry& entry);

    static constinit inline std::array<Entry, 1024> entries_{};
    static constinit inline std::atomic<std::size_t> count_{0};
};

} // namespace sacache
