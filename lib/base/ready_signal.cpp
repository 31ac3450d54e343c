#include "base/ready_signal.hpp"

#include <sys/epoll.h>

namespace sacache {
namespace {

// All epoll sets share one inode, so ours is marked by a setting that has no effect without O_ASYNC.
constexpr int mark_of_our_set = 59;

bool add_to_set(int set, int fd)
{
    epoll_event event{.events = EPOLLIN};
    return epoll_ctl(set, EPOLL_CTL_ADD, fd, &event) == 0;
}

} // namespace

int ReadySignal::wakeup_fd()
{
    if (!wakeup_.is_open() && wakeup_.open() && set_is_ours())
        add_to_set(set_.get(), wakeup_.fd());
    return wakeup_.fd();
}

void ReadySignal::raise()
{
    if (!wakeup_.set() && wakeup_fd() >= 0)
        wakeup_.set();
}

int ReadySignal::watch(int wire)
{
    wire_ = wire;
    if (!set_is_ours())
        set_ = make_set();
    return set_.get();
}

void ReadySignal::close()
{
    set_is_ours();
    set_.reset();
    wakeup_.close();
}

void ReadySignal::after_fork_in_child()
{
    const bool watched = set_is_ours();
    wakeup_.close();
    if (!watched)
        return;
    if (const Fd own = make_set(); !own || dup3(own.get(), set_.get(), O_CLOEXEC) < 0)
        set_.release();
}

bool ReadySignal::set_is_ours()
{
    if (set_ && fcntl(set_.get(), F_GETSIG) != mark_of_our_set)
        set_.release();
    return is_watched();
}

Fd ReadySignal::make_set()
{
    Fd set = Fd(epoll_create1(EPOLL_CLOEXEC)).at_least(3);
    if (!set || fcntl(set.get(), F_SETSIG, mark_of_our_set) != 0 || !(wakeup_.is_open() || wakeup_.open()) ||
        !add_to_set(set.get(), wakeup_.fd()) || (wire_ >= 0 && !add_to_set(set.get(), wire_)))
        return {};
    // As the umad descriptor is.
    fcntl(set.get(), F_SETFL, O_NONBLOCK);
    return set;
}

} // namespace sacache
