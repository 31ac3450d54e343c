// The host's ports in sysfs. Each read there can be a firmware command, and a port's whole state takes 136 of them.
#pragma once

#include "mad/port_state.hpp"

#include <dirent.h>
#include <memory>

namespace sacache {

// A port of any link layer. Each call but whole_state() reads one file.
struct LocalPort {
    char device[sizeof PortState::device] = {};
    int number = 0;

    // The port of a umad descriptor, for two reads. Empty if sysfs does not know the descriptor.
    static std::optional<LocalPort> of_descriptor(int fd);

    // Zero if it cannot be read, or the device has not come up.
    Guid guid() const;
    bool is_infiniband() const;
    std::optional<PortState> whole_state() const;
};

// Goes through the ports in the order in which libibumad looks for its default one. It reads no file.
class LocalPorts {
public:
    // Of one device, or of all if it is null.
    explicit LocalPorts(const char* device = nullptr);
    std::optional<LocalPort> next();

private:
    void list_ports(const char* device);

    std::unique_ptr<DIR, int (*)(DIR*)> devices_{nullptr, closedir};
    LocalPort port_;
    int last_number_ = -1;
};

// The arguments are those of umad_open_port. Empty unless that port is InfiniBand.
std::optional<PortState> read_port_state(const char* device, int number);

// Where to look for a change of P_Keys.
enum class PKeys { none, in_use, all };

// The present state of a port, for a few reads unless it has changed. Empty if it cannot be read.
std::optional<PortState> reread_port_state(const PortState& known, PKeys pkeys);

} // namespace sacache
