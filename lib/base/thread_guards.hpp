// Guards for code that runs inside somebody else's program.
#pragma once

#include <cerrno>
#include <csignal>
#include <pthread.h>

namespace sacache {

// While one lives, the thread cannot be cancelled; afterwards errno is as it was.
class ErrnoCancelGuard {
public:
    ErrnoCancelGuard() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_); }
    ErrnoCancelGuard(const ErrnoCancelGuard&) = delete;
    ErrnoCancelGuard& operator=(const ErrnoCancelGuard&) = delete;
    ~ErrnoCancelGuard()
    {
        pthread_setcancelstate(cancel_state_, nullptr);
        errno = errno_;
    }

private:
    int errno_ = errno;
    int cancel_state_ = PTHREAD_CANCEL_ENABLE;
};

// Threads and processes started meanwhile inherit the mask, so none of them takes the program's signals.
class SignalsBlocked {
public:
    SignalsBlocked()
    {
        sigset_t all;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &before_);
    }
    SignalsBlocked(const SignalsBlocked&) = delete;
    SignalsBlocked& operator=(const SignalsBlocked&) = delete;
    ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

private:
    sigset_t before_;
};

} // namespace sacache
