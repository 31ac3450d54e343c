#pragma once

#include "proto/run_directory.hpp"

namespace sacache {

// Owns the run directory, the lock that makes this the only agent in it, and the listening socket.
class RunDirLock {
public:
    // Takes over what a client or systemd has handed us, and makes the rest. Throws std::runtime_error.
    explicit RunDirLock(bool self_started);

    const char* path() const { return run_directory_.path(); }
    int directory() const { return directory_.get(); }
    int listening_socket() const { return socket_.get(); }

    // Lets clients start another agent at once if this one dies.
    void announce_ready() const;

    // False once the directory, the lock or the socket has been removed.
    bool is_intact() const;
    // Makes them again. The directory keeps its descriptor; the socket does not. Throws std::runtime_error.
    void restore();

    void stop_listening();

private:
    void open_directory();
    void take_lock();
    void listen();
    FileId id_of(const char* name) const;

    RunDirectory run_directory_;
    Fd directory_;
    Fd lock_;
    Fd socket_;
    FileId socket_file_;
    // The socket's name is then systemd's to remove.
    bool activated_ = false;
};

} // namespace sacache
