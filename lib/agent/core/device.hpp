#pragma once

#include "agent/core/event_loop.hpp"
#include "mad/port_state.hpp"
#include "mad/sa_mad.hpp"

#include <string>
#include <vector>

namespace sacache {

// The InfiniBand ports of this host, whether up or down.
std::vector<PortState> find_local_ports();

// Empty if the port has gone.
std::optional<PortState> read_local_port(const char* device, int number);

// As in "mlx5_0/1".
std::string name_of(const PortState& port);

// The agent's umad descriptor on one port.
class Device {
public:
    // The MAD has at least mad_header_size bytes. A header with a status is a send of ours that went unanswered.
    using Receiver = std::function<void(const ib_user_mad_t& header, MadView mad)>;

    // Throws std::runtime_error.
    Device(EventLoop& loop, const PortState& port);
    Device(const Device&) = delete;
    Device& operator=(const Device&) = delete;
    ~Device();

    // For the class's responses, or for its requests. Each has one receiver.
    void on_response(std::uint8_t management_class, Receiver receiver);
    void on_request(std::uint8_t management_class, Receiver receiver);

    // Returns the agent's id, or a negative errno. `methods` has a bit for each that is wanted unsolicited.
    int register_agent(std::uint8_t management_class, std::uint8_t version, bool rmpp, std::uint64_t methods = 0);
    void unregister_agent(int agent);

    // With no timeout, a response is dropped.
    bool send(int agent, const ib_mad_addr_t& to, Bytes mad, Millis timeout);

    // The device has been removed, or ibsim has exited.
    bool has_failed() const { return failed_; }
    bool is_simulated() const { return simulated_; }
    // ibsim hands over only this much of a MAD intact.
    bool garbles(MadView mad) const { return simulated_ && mad.bytes().size() > mad_size - 32; }
    // Of the umad device, whose permissions say who may use the port.
    const std::string& path() const { return path_; }

private:
    class Carrier;

    void read_ready();
    void dispatch(Bytes received);

    int fd_ = -1;
    bool simulated_ = false;
    bool failed_ = false;
    std::string path_;
    std::vector<std::uint8_t> buffer_;
    std::map<std::pair<std::uint8_t, bool>, Receiver> receivers_;
    std::unique_ptr<Carrier> carrier_;
    std::optional<Watch> watch_;
};

} // namespace sacache
