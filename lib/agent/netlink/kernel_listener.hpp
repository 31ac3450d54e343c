#pragma once

#include "agent/core/served_port.hpp"
#include "agent/netlink/ls_socket.hpp"

namespace sacache {

// With `netlink = true`, takes the kernel's path queries for the whole host, and hands each to its port's
// KernelQueries.
class KernelListener {
public:
    using Ports = std::map<Guid, std::unique_ptr<ServedPort>>;

    // The ports must be closed before this is destroyed. It listens from the first reconfigure().
    KernelListener(EventLoop& loop, const Ports& ports) : loop_(loop), ports_(ports) {}

    // A failure is logged and shown by `status`, and the next call tries again.
    void reconfigure(const Config& config, bool is_self_started);
    // Once a second.
    void tick() { read_requests(); }
    nlohmann::json describe() const;

private:
    void read_requests();
    void handle(const LsRequest& request, bool is_recent);
    void reply(LsRequestId id, const std::optional<ibv_path_record>& path);

    EventLoop& loop_;
    const Ports& ports_;
    std::optional<LsSocket> socket_;
    std::optional<Watch> watch_;
    std::string error_;
    // When the socket was last found empty.
    Millis emptied_at_ = 0;
    std::uint64_t answered_ = 0;
    std::uint64_t declined_ = 0;
};

// Takes its place in a build without netlink, whose config cannot turn it on.
struct NoKernelListener {
    NoKernelListener(EventLoop&, const KernelListener::Ports&) {}
    void reconfigure(const Config&, bool) {}
    void tick() {}
    std::map<std::string, std::string> describe() const { return {{"state", "off"}}; }
};

} // namespace sacache
