#pragma once

#include "base/fd.hpp"

#include <csignal>
#include <sys/signalfd.h>

namespace sacache {

// Returns a signalfd for SIGINT, SIGTERM and SIGHUP. Call it before any thread starts, so that all have them blocked.
inline Fd block_signals()
{
    sigset_t wanted;
    sigemptyset(&wanted);
    for (const int signal : {SIGINT, SIGTERM, SIGHUP})
        sigaddset(&wanted, signal);
    pthread_sigmask(SIG_BLOCK, &wanted, nullptr);
    return Fd(signalfd(-1, &wanted, SFD_CLOEXEC | SFD_NONBLOCK));
}

} // namespace sacache
