#pragma once

#include "base/single_threaded.hpp"

#include <atomic>

namespace sacache {

// A lock for short sections that costs at most one atomic instruction, where a mutex costs two.
// It knows its owner, so a signal handler that interrupts the owner is refused instead of deadlocking.
class Lock {
public:
    // False if this thread holds the lock already.
    [[nodiscard]] bool acquire()
    {
        const void* self = __builtin_thread_pointer();
        return try_acquire() || (owner_.load(std::memory_order_relaxed) != self && contend(self));
    }
    // False if any thread holds it.
    [[nodiscard, gnu::always_inline]] bool try_acquire()
    {
        const void* self = __builtin_thread_pointer();
        const void* owner = nullptr;
        if (is_single_threaded() && !owner_.load(std::memory_order_relaxed)) [[likely]] {
            owner_.store(self, std::memory_order_relaxed);
            std::atomic_signal_fence(std::memory_order_seq_cst);
            return true;
        }
        // Pairs with the release in release().
        return owner_.compare_exchange_strong(owner, self, std::memory_order_acquire, std::memory_order_relaxed);
    }
    void release() { owner_.store(nullptr, std::memory_order_release); }

private:
    [[gnu::cold]] bool contend(const void* self);

    std::atomic<const void*> owner_{nullptr};
};

// Holds a Lock for a scope. False in a call that interrupted the holder, which must then keep off the state.
class LockGuard {
public:
    explicit LockGuard(Lock& lock) : lock_(lock.acquire() ? &lock : nullptr) {}
    // Also false if another thread holds it.
    struct WithoutWaiting {};
    LockGuard(Lock& lock, WithoutWaiting) : lock_(lock.try_acquire() ? &lock : nullptr) {}
    LockGuard(const LockGuard&) = delete;
    LockGuard& operator=(const LockGuard&) = delete;
    ~LockGuard()
    {
        if (lock_)
            lock_->release();
    }
    explicit operator bool() const { return lock_ != nullptr; }

private:
    Lock* lock_;
};

} // namespace sacache
