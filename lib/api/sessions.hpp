#pragma once

namespace sacache {

class Session;

// The process's open sessions, for the sake of fork and exit. Nothing is set up before the first one.
class Sessions {
public:
    static void add(Session& session);
    static void remove(Session& session);

    // Arranges it, ahead of ibsim's own exit handler.
    static void keep_off_simulator_at_exit();

private:
    static void before_fork();
    static void after_fork(bool in_child);
};

} // namespace sacache
