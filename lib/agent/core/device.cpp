#include "agent/core/device.hpp"

#include <fmt/core.h>
#include <sys/epoll.h>

namespace sacache {

std::vector<PortState> find_local_ports()
{
    char names[UMAD_MAX_DEVICES][UMAD_CA_NAME_LEN];
    std::vector<PortState> ports;
    for (int i = 0, count = umad_get_cas_names(names, UMAD_MAX_DEVICES); i < count; ++i) {
        umad_ca_t adapter{};
        if (umad_get_ca(names[i], &adapter) != 0)
            continue;
        for (const umad_port_t* port : adapter.ports)
            if (const auto state = port ? PortState::from(*port) : std::nullopt)
                ports.push_back(*state);
        umad_release_ca(&adapter);
    }
    return ports;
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
