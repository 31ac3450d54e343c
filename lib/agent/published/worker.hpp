#pragma once

#include "agent/core/event_loop.hpp"

#include <future>
#include <thread>

namespace sacache::published {

// Runs one job at a time on a thread of its own, and reports its end on the event loop.
// A job must own all that it uses: one that hangs in a file system or a resolver is left behind.
class Worker {
public:
    explicit Worker(EventLoop& loop) : loop_(loop) {}
    // Cancels the job, whose `done` is then never called.
    ~Worker();

    bool is_busy() const { return watch_.has_value(); }

    // `job` gets a descriptor that becomes readable when it should give up. `done` gets a ready future, which throws
    // what the job threw. Throws std::system_error if there is no thread to be had.
    template <class Job, class Done>
    void start(Job job, Done done)
    {
        using Result = std::invoke_result_t<Job, int>;
        const auto task = std::make_shared<std::packaged_task<Result(int)>>(std::move(job));
        const auto result = std::make_shared<std::future<Result>>(task->get_future());
        launch([task](int cancel_fd) { (*task)(cancel_fd); }, [result, done = std::move(done)] { done(*result); });
    }

private:
    void launch(std::function<void(int)> job, std::function<void()> done);

    EventLoop& loop_;
    // The job has the other end. Either side tells the other that it has finished by shutting down its own.
    Fd socket_;
    std::optional<Watch> watch_;
    std::thread thread_;
};

} // namespace sacache::published
