// A table of the functions of a library that we interpose.
#pragma once

#include "base/lock.hpp"
#include "base/next_symbol.hpp"
#include "base/thread_guards.hpp"
#include "base/trace.hpp"

namespace sacache {

// A function that cannot be found is replaced by one that fails with ENOSYS.
template <class Result, class... Arguments>
void find_next_function(Result (*&function)(Arguments...), const char* name, const char* library)
{
    function = reinterpret_cast<Result (*)(Arguments...)>(find_next_symbol(name, library));
    if (function)
        return;
    trace("cannot find %s in %s", name, library);
    function = [](Arguments... /*unused*/) {
        errno = ENOSYS;
        return static_cast<Result>(-ENOSYS);
    };
}

// Fills the table on first use.
template <class Table, Table (*find)()>
class NextFunctions {
public:
    static const Table& get()
    {
        if (!is_filled.load(std::memory_order_acquire)) [[unlikely]]
            fill();
        return table;
    }

private:
    // The search takes the loader's lock, so it runs outside ours: a library's constructor may be calling us too.
    [[gnu::cold]] static void fill()
    {
        const ErrnoCancelGuard errno_guard;
        const Table found = find();
        const LockGuard held(lock);
        if (!is_filled.load(std::memory_order_relaxed))
            table = found;
        // Pairs with the acquire in get().
        is_filled.store(true, std::memory_order_release);
    }

    static inline constinit Table table{};
    static inline constinit std::atomic<bool> is_filled{false};
    static inline constinit Lock lock;
};

} // namespace sacache
