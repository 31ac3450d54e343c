#pragma once

#include "base/fd.hpp"

namespace sacache {

// A descriptor that is readable from set() to clear(). Its owner serialises the calls.
// It is a socket, because all eventfds share one inode and ours could not be told from the program's.
class WakeupFd {
public:
    // False if there is no descriptor to be had.
    bool open();
    // Makes a system call to see that the program has not closed it.
    bool is_open() { return socket_.still_ours(); }
    void close();

    // False if it is not open.
    bool set();
    void clear();
    bool is_set() const { return is_set_; }
    int fd() const { return socket_.get(); }

private:
    GuardedFd socket_;
    bool is_set_ = false;
};

} // namespace sacache
