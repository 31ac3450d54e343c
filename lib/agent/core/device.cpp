#include "agent/core/device.hpp"

#include <fmt/core.h>
#include <sys/epoll.h>

namespace sacache {

std::vector<PortState> find_local_ports(const std::function<bool(Guid)>& is_wanted)
{
    std::vector<PortState> found;
    for (LocalPorts ports; const auto port = ports.next();)
        if (const auto state = !is_wanted || is_wanted(port->guid()) ? port->whole_state() : std::nullopt)
            found.push_back(*state);
    return found;
}

std::string name_of(const PortState& port)
{
    return fmt::format("{}/{}", port.device, port.number);
}

Device::Device(EventLoop& loop, const PortState& port)
{
    // libibumad names only the device's sibling.
    char sibling[256];
    if (umad_get_issm_path(port.device, port.number, sibling, sizeof sibling) == 0) {
        path_ = sibling;
        path_.replace(path_.rfind("issm"), 4, "umad");
    }

    if (const int error = open(port))
        throw std::runtime_error(
            fmt::format("cannot open port {}: {} ({})", name_of(port), std::strerror(-error),
                        error == -EACCES ? "run as root, or start the system agent" : "is the ib_umad module loaded?"));
    watch_.emplace(loop, pollable_fd(), EPOLLIN, [this](std::uint32_t) { read_ready(); });
}

void Device::on_response(std::uint8_t management_class, Receiver receiver)
{
    receivers_[{management_class, true}] = std::move(receiver);
}

void Device::on_request(std::uint8_t management_class, Receiver receiver)
{
    receivers_[{management_class, false}] = std::move(receiver);
}

void Device::read_ready()
{
    constexpr int batch = 64;
    Received received;
    for (int i = 0; i < batch; ++i) {
        const int error = receive(received);
        if (error && error != -EAGAIN)
            watch_.reset();
        if (error)
            return;
        const auto& [header, mad] = received;
        if (const auto found = receivers_.find({mad.management_class(), mad.is_response() || header.status != 0});
            found != receivers_.end())
            found->second(header, mad);
    }
}

} // namespace sacache
