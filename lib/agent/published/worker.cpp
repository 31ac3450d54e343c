#include "agent/published/worker.hpp"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>

namespace sacache::published {
namespace {

constexpr int max_cancel_wait_ms = 200;

} // namespace

Worker::~Worker()
{
    if (!thread_.joinable())
        return;
    shutdown(socket_.get(), SHUT_WR);
    pollfd finished{socket_.get(), POLLIN};
    poll(&finished, 1, max_cancel_wait_ms) > 0 ? thread_.join() : thread_.detach();
}

void Worker::launch(std::function<void(int)> job, std::function<void()> done)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        throw std::system_error(errno, std::generic_category(), "cannot start a download");
    Fd jobs_end(ends[1]);
    socket_.reset(ends[0]);
    watch_.emplace(loop_, socket_.get(), EPOLLIN, [this, done = std::move(done)](std::uint32_t /*events*/) {
        watch_.reset();
        socket_.reset();
        thread_.join();
        done();
    });
    try {
        thread_ = std::thread([job = std::move(job), end = std::move(jobs_end)]() mutable {
            std::exchange(job, {})(end.get());
            shutdown(end.get(), SHUT_WR);
        });
    } catch (const std::system_error&) {
        watch_.reset();
        throw;
    }
}

} // namespace sacache::published
