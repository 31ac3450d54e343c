#include "agent/core/event_loop.hpp"

#include <sys/epoll.h>
#include <system_error>

namespace sacache {

EventLoop::EventLoop() : epoll_(epoll_create1(EPOLL_CLOEXEC))
{
    if (!epoll_)
        throw std::system_error(errno, std::generic_category(), "cannot create an epoll set");
}

void EventLoop::run_until(const std::function<bool()>& done)
{
    constexpr Millis max_wait = 60'000;
    std::array<epoll_event, 64> events;
    while (!done()) {
        const Millis wait = timers_.empty() ? max_wait : timers_.begin()->first - precise_now();
        const int count = epoll_wait(epoll_.get(), events.data(), events.size(),
                                     static_cast<int>(std::clamp<Millis>(wait, 0, max_wait)));
        now_ = precise_now();
        // Before the timers, so that an agent that was stopped sees the answers that came in time.
        for (int i = 0; i < count; ++i)
            if (const auto found = watches_.find(std::uint64_t{events[i].data.u64}); found != watches_.end()) {
                const std::shared_ptr<Ready> ready = found->second;
                (*ready)(events[i].events);
            }
        if (count >= 0)
            fire_timers();
    }
}

void EventLoop::fire_timers()
{
    // Bounded, so that a timer that restarts itself at once lets descriptors have their turn.
    for (std::size_t left = timers_.size(); left > 0 && !timers_.empty() && timers_.begin()->first <= now_; --left) {
        Timer& timer = *timers_.begin()->second;
        timer.cancel();
        const std::function<void()> expired = timer.expired_;
        expired();
    }
}

void Timer::start_at(Millis when)
{
    cancel();
    place_ = loop_.timers_.emplace(when, this);
}

void Timer::cancel()
{
    if (place_)
        loop_.timers_.erase(*place_);
    place_.reset();
}

Watch::Watch(EventLoop& loop, int fd, std::uint32_t events, EventLoop::Ready ready)
    : loop_(loop), fd_(fd), events_(events), id_(loop.next_watch_++)
{
    epoll_event event{events, {.u64 = id_}};
    if (epoll_ctl(loop_.epoll_.get(), EPOLL_CTL_ADD, fd_, &event) != 0)
        throw std::system_error(errno, std::generic_category(), "cannot watch a descriptor");
    loop_.watches_.emplace(id_, std::make_shared<EventLoop::Ready>(std::move(ready)));
}

Watch::~Watch()
{
    epoll_ctl(loop_.epoll_.get(), EPOLL_CTL_DEL, fd_, nullptr);
    loop_.watches_.erase(id_);
}

void Watch::set_events(std::uint32_t events)
{
    epoll_event event{events, {.u64 = id_}};
    if (std::exchange(events_, events) != events)
        epoll_ctl(loop_.epoll_.get(), EPOLL_CTL_MOD, fd_, &event);
}

} // namespace sacache
