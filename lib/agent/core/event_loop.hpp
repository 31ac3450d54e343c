// The agent's one thread. A callback may destroy any Timer or Watch, its own too.
#pragma once

#include "base/clock.hpp"
#include "base/fd.hpp"
#include "base/random.hpp"

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>

namespace sacache {

class Timer;

class EventLoop {
public:
    // Throws std::system_error.
    EventLoop();

    // Runs callbacks until `done` holds.
    void run_until(const std::function<bool()>& done);

    // The precise clock, as of the present round of callbacks.
    Millis now() const { return now_; }

    Millis jitter(Millis shortest, Millis longest) { return jitter_(shortest, longest); }

private:
    friend class Timer;
    friend class Watch;
    using Timers = std::multimap<Millis, Timer*>;
    using Ready = std::function<void(std::uint32_t events)>;

    void fire_timers();

    Fd epoll_;
    Millis now_ = precise_now();
    Jitter jitter_;
    Timers timers_;
    std::map<std::uint64_t, std::shared_ptr<Ready>> watches_;
    std::uint64_t next_watch_ = 0;
};

// Calls back once for each start.
class Timer {
public:
    Timer(EventLoop& loop, std::function<void()> expired) : loop_(loop), expired_(std::move(expired)) {}
    Timer(const Timer&) = delete;
    Timer& operator=(const Timer&) = delete;
    ~Timer() { cancel(); }

    // Both replace an earlier start.
    void start_at(Millis when);
    void start_in(Millis span) { start_at(loop_.now() + span); }
    // Keeps an earlier start if that is due sooner.
    void start_by(Millis when)
    {
        if (!place_ || when < (*place_)->first)
            start_at(when);
    }
    void cancel();
    bool is_running() const { return place_.has_value(); }

private:
    friend class EventLoop;

    EventLoop& loop_;
    std::function<void()> expired_;
    std::optional<EventLoop::Timers::iterator> place_;
};

// Calls back for as long as the descriptor, which must outlive it, is ready. Events are epoll's.
class Watch {
public:
    // Throws std::system_error.
    Watch(EventLoop& loop, int fd, std::uint32_t events, EventLoop::Ready ready);
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch();

    void set_events(std::uint32_t events);

private:
    EventLoop& loop_;
    int fd_;
    std::uint32_t events_;
    std::uint64_t id_;
};

} // namespace sacache
