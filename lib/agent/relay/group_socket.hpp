#pragma once

#include "agent/config/relay_settings.hpp"
#include "agent/core/event_loop.hpp"
#include "base/bytes.hpp"

#include <netinet/in.h>

namespace sacache::relay {

union Address {
    sockaddr_in6 six;
    sockaddr_in four;
    sockaddr any;
};

// UDP on one interface. A listener's socket is in the group; a relay's has a port of its own, where requests arrive.
// It is opened again when the interface appears, or has been replaced.
class GroupSocket {
public:
    using Receiver = std::function<void(Bytes datagram, const Address& from)>;

    GroupSocket(EventLoop& loop, const RelaySettings& settings, Receiver receiver);

    // Call once a second.
    void maintain();
    // What cannot be sent is lost, like any datagram.
    void send(Bytes datagram, const Address& to);
    const Address& group() const { return group_; }
    // Empty if it works.
    const std::string& problem() const { return problem_; }

private:
    bool is_six() const { return group_.any.sa_family == AF_INET6; }
    bool open();
    void read_ready();
    void note_failure(const char* action);

    EventLoop& loop_;
    RelaySettings settings_;
    Receiver receiver_;
    Address group_{};
    unsigned interface_ = 0;
    std::string problem_;
    Fd socket_;
    std::optional<Watch> watch_;
};

} // namespace sacache::relay
