#pragma once

#include <cstddef>
#include <semaphore.h>

namespace sacache {

// Counts a blocked call's requests as they end. Only finish_one() is for other threads.
class Countdown {
public:
    Countdown() { sem_init(&ended_, 0, 0); }
    Countdown(const Countdown&) = delete;
    Countdown& operator=(const Countdown&) = delete;
    ~Countdown() { sem_destroy(&ended_); }

    void add() { ++unfinished_; }
    void finish_one() { sem_post(&ended_); }
    void wait_until_at_most(std::size_t count)
    {
        while (unfinished_ > count)
            unfinished_ -= sem_wait(&ended_) == 0;
    }

private:
    sem_t ended_;
    std::size_t unfinished_ = 0;
};

} // namespace sacache
