#include "agent/netlink/kernel_listener.hpp"

#include "agent/core/log.hpp"
#include "agent/netlink/kernel_queries.hpp"

#include <nlohmann/json.hpp>
#include <sys/epoll.h>

namespace sacache {
namespace {

// So that a flood from the kernel delays no client.
constexpr int max_datagrams_at_once = 256;
// tick() empties the socket each second. After a longer gap the agent has stood still, and what it finds is old.
constexpr Millis max_gap = 1'000 + LsSocket::kernel_timeout;

} // namespace

void KernelListener::reconfigure(const Config& config, bool is_self_started)
{
    error_.clear();
    if (config.netlink == watch_.has_value())
        return;
    watch_.reset();
    socket_.reset();
    if (!config.netlink)
        return;
    try {
        // It can end with the job that started it.
        if (is_self_started)
            throw std::runtime_error("only the system agent answers the kernel, and a program has started this one");
        watch_.emplace(loop_, socket_.emplace().fd(), EPOLLIN, [this](std::uint32_t) { read_requests(); });
        emptied_at_ = loop_.now();
        log("answering the kernel's path queries");
    } catch (const std::runtime_error& error) {
        socket_.reset();
        error_ = error.what();
        log_warning("netlink = true has no effect: {}", error_);
    }
}

void KernelListener::read_requests()
{
    for (int count = 0; socket_ && count < max_datagrams_at_once; ++count) {
        const auto requests = socket_->receive();
        if (!requests) {
            emptied_at_ = loop_.now();
            return;
        }
        for (const LsRequest& request : *requests)
            handle(request, loop_.now() - emptied_at_ <= max_gap);
    }
}

void KernelListener::handle(const LsRequest& request, bool is_recent)
{
    // By GUID, since a device can be renamed.
    const auto port = request.path ? ports_.find(PathView(request.path->record()).sgid().guid()) : ports_.end();
    KernelQueries* queries = port == ports_.end() ? nullptr : port->second->find<KernelQueries>();
    if (!queries)
        return reply(request.id, {});
    queries->ask(*request.path, is_recent, [this, id = request.id](const auto& path) { reply(id, path); });
}

void KernelListener::reply(LsRequestId id, const std::optional<ibv_path_record>& path)
{
    ++(path ? answered_ : declined_);
    socket_->send(path ? ls_path_reply(id, *path) : ls_decline(id));
}

nlohmann::json KernelListener::describe() const
{
    if (!socket_)
        return error_.empty() ? nlohmann::json{{"state", "off"}}
                              : nlohmann::json{{"state", "failed"}, {"error", error_}};
    return {{"state", "live"},
            {"answered", answered_},
            {"declined", declined_},
            {"overflows", socket_->overflows()},
            {"ignored", socket_->ignored()},
            {"other_listeners", socket_->other_listeners()}};
}

} // namespace sacache
