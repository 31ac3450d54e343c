#include "base/fork_safe.hpp"

#include "base/thread_guards.hpp"

#include <utility>

namespace sacache {
namespace {

constinit Lock fork_registry_lock;
constinit bool registry_locked_for_fork = false;
constinit ForkSafe* first_registered = nullptr;

} // namespace

void ForkSafe::register_for_fork()
{
    // Outside our lock, which the handlers take while the C library holds its own.
    static constinit pthread_once_t fork_handlers = PTHREAD_ONCE_INIT;
    pthread_once(&fork_handlers, [] {
        pthread_atfork(
            before_fork, [] { after_fork(false); }, [] { after_fork(true); });
    });
    const LockGuard held(fork_registry_lock);
    next_ = std::exchange(first_registered, this);
}

void ForkSafe::unregister_for_fork()
{
    const LockGuard held(fork_registry_lock);
    ForkSafe** link = &first_registered;
    while (*link && *link != this)
        link = &(*link)->next_;
    if (*link)
        *link = next_;
}

void ForkSafe::before_fork()
{
    const bool locked = fork_registry_lock.acquire();
    registry_locked_for_fork = locked;
    for (ForkSafe* each = first_registered; each; each = each->next_)
        each->locked_for_fork_ = each->lock_.acquire();
}

void ForkSafe::after_fork(bool in_child)
{
    const ErrnoCancelGuard errno_guard;
    for (ForkSafe* each = first_registered; each; each = each->next_)
        if (std::exchange(each->locked_for_fork_, false)) {
            if (in_child)
                each->after_fork_in_child();
            each->lock_.release();
        }
    if (registry_locked_for_fork)
        fork_registry_lock.release();
}

} // namespace sacache
