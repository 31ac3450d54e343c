#pragma once

#include "base/fd.hpp"

namespace sacache {

// A descriptor that is readable from ring() to silence(). Its owner serialises the calls.
// It is a socket, because all eventfds share one inode and ours could not be told from the program's.
class Bell {
public:
    // Makes the descriptor, or makes it anew if the program has closed it. False if there is none to be had.
    bool open();
    void close();

    void ring();
    void silence();
    bool ringing() const { return ringing_; }
    int fd() const { return socket_.get(); }

private:
    GuardedFd socket_;
    bool ringing_ = false;
};

} // namespace sacache
