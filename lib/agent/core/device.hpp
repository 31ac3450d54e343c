#pragma once

#include "agent/core/event_loop.hpp"
#include "umad/mad_port.hpp"

#include <string>
#include <vector>

namespace sacache {

// The InfiniBand ports of this host, whether up or down.
std::vector<PortState> find_local_ports(const std::function<bool(Guid)>& is_wanted = nullptr);

// As in "mlx5_0/1".
std::string name_of(const PortState& port);

// The agent's umad descriptor on one port, in the event loop.
class Device : public MadPort {
public:
    using Receiver = std::function<void(const ib_user_mad_t& header, MadView mad)>;

    // Throws std::runtime_error.
    Device(EventLoop& loop, const PortState& port);

    // For the class's responses, or for its requests. Each has one receiver.
    void on_response(std::uint8_t management_class, Receiver receiver);
    void on_request(std::uint8_t management_class, Receiver receiver);

    // The device has been removed.
    bool has_failed() const { return !watch_; }
    // Of the umad device, whose permissions say who may use the port.
    const std::string& path() const { return path_; }

private:
    void read_ready();

    std::string path_;
    std::map<std::pair<std::uint8_t, bool>, Receiver> receivers_;
    std::optional<Watch> watch_;
};

} // namespace sacache
