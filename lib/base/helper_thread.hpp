#pragma once

#include <atomic>
#include <pthread.h>
#include <semaphore.h>

namespace sacache {

// A thread of ours in the program, with every signal blocked. It is asked to stop and then joined, never cancelled.
// Its owner's lock covers start(), is_running() and dismiss().
class HelperThread {
public:
    using Body = void (*)(void* argument);

    HelperThread() { sem_init(&work_, 0, 0); }
    HelperThread(const HelperThread&) = delete;
    HelperThread& operator=(const HelperThread&) = delete;
    ~HelperThread() { sem_destroy(&work_); }

    // Calls `step` again and again, until it is dismissed. True if the thread runs, by this call or an earlier one.
    bool start(Body step, void* argument);
    bool is_running() const { return state_.load(std::memory_order_relaxed) == State::running; }

    // The caller is such a thread.
    static bool is_current();
    // For the thread itself: sleeps until wake() or dismiss().
    void rest();
    void wake() { sem_post(&work_); }

    // If this returns true, the caller must release the lock and join().
    bool dismiss();
    void join();

    // The thread exists in the parent alone.
    void after_fork_in_child() { state_ = State::none; }

private:
    enum class State { none, running, dismissed };

    static void* run(void* argument);

    std::atomic<State> state_{State::none};
    Body step_ = nullptr;
    void* argument_ = nullptr;
    pthread_t thread_{};
    sem_t work_;
};

} // namespace sacache
