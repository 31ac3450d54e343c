#pragma once

#include "base/ready_signal.hpp"

#include <boost/intrusive/slist.hpp>
#include <sacache/sacache.h>

namespace sacache {

// Made before the work that it reports, so that no outcome is lost for want of memory.
struct Event : boost::intrusive::slist_base_hook<> {
    sacache_event body{};
};

// What sacache_get_event has yet to return, and the descriptor that says so. The session's lock covers it.
class Events {
public:
    Events() = default;
    Events(const Events&) = delete;
    Events& operator=(const Events&) = delete;
    ~Events()
    {
        clear();
        ready_.close();
    }

    // Takes the event over.
    void push(Event& event)
    {
        queue_.push_back(event);
        if (ready_.is_watched())
            ready_.raise();
    }

    bool take(sacache_event& to)
    {
        if (queue_.empty())
            return false;
        const std::size_t size = to.size;
        to = queue_.front().body;
        to.size = size;
        queue_.pop_front_and_dispose([](Event* event) { delete event; });
        if (queue_.empty() && ready_.is_raised())
            ready_.lower();
        return true;
    }

    void drop_changes_of(const void* context)
    {
        queue_.remove_and_dispose_if(
            [&](const Event& event) {
                return event.body.type != SACACHE_EVENT_RESOLVED && event.body.context == context;
            },
            [](Event* event) { delete event; });
        if (queue_.empty())
            ready_.lower();
    }

    // Negative on failure.
    int fd()
    {
        const int fd = ready_.watch(-1);
        if (fd >= 0 && !queue_.empty())
            ready_.raise();
        return fd;
    }

    void after_fork_in_child()
    {
        clear();
        ready_.after_fork_in_child();
    }

private:
    void clear()
    {
        queue_.clear_and_dispose([](Event* event) { delete event; });
    }

    boost::intrusive::slist<Event, boost::intrusive::cache_last<true>> queue_;
    ReadySignal ready_;
};

} // namespace sacache
