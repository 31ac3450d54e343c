#pragma once

#include "base/wakeup_fd.hpp"

namespace sacache {

// Shows a waiting thread, or the program's own event loop, that a queue is not empty. Its owner's lock covers it.
class ReadySignal {
public:
    // What a waiting thread polls beside the wire. Negative if there is no descriptor to be had.
    int wakeup_fd();

    // What umad_get_fd returns: an epoll set of the wakeup descriptor and `wire`, unless that is negative. Negative on
    // failure.
    int watch(int wire);
    bool is_watched() const { return static_cast<bool>(set_); }

    bool is_raised() const { return wakeup_.is_set(); }
    void raise();
    void lower() { wakeup_.clear(); }

    void close();
    // The child gets a set and a wakeup descriptor of its own, under the number that the program knows.
    void after_fork_in_child();

private:
    bool set_is_ours();
    Fd make_set();

    WakeupFd wakeup_;
    Fd set_;
    int wire_ = -1;
};

} // namespace sacache
