#pragma once

#include "base/lock.hpp"

namespace sacache {

// State behind a lock that is held across each fork, so that the child inherits no half-made change.
// The process's fork handlers are here, and are set up by the first registration.
class ForkSafe {
public:
    ForkSafe() = default;
    ForkSafe(const ForkSafe&) = delete;
    ForkSafe& operator=(const ForkSafe&) = delete;

    Lock& lock() { return lock_; }
    // Call these with no lock held.
    void register_for_fork();
    void unregister_for_fork();

protected:
    ~ForkSafe() = default;
    // Called with the lock held.
    virtual void after_fork_in_child() = 0;

    Lock lock_;

private:
    static void before_fork();
    static void after_fork(bool in_child);

    ForkSafe* next_ = nullptr;
    bool locked_for_fork_ = false;
};

} // namespace sacache
