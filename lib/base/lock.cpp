#include "base/lock.hpp"

#include "base/thread_guards.hpp"

#include <algorithm>
#include <ctime>
#include <sched.h>

namespace sacache {

bool Lock::contend(const void* self)
{
    constexpr unsigned spins = 200;
    constexpr unsigned yields = 20;
    const ErrnoCancelGuard errno_guard;
    for (unsigned tries = 0;; ++tries) {
        const void* owner = nullptr;
        if (!owner_.load(std::memory_order_relaxed) &&
            owner_.compare_exchange_weak(owner, self, std::memory_order_acquire, std::memory_order_relaxed))
            return true;
        if (tries > spins + yields) {
            // Yielding alone would starve an owner of lower real-time priority.
            // The naps grow, so that hundreds of waiting threads do not starve it either.
            const timespec nap{0, 50'000L << std::min((tries - spins - yields) / 4, 7U)};
            nanosleep(&nap, nullptr);
        } else if (tries > spins) {
            sched_yield();
        }
    }
}

} // namespace sacache
