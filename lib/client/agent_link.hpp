#pragma once

#include "proto/channel.hpp"
#include "proto/run_directory.hpp"

namespace sacache {

// One connection to the agent. Only the calls with a deadline, on the precise clock, ever wait.
class AgentLink {
public:
    enum class Reach {
        connected,
        // Somebody is starting an agent, or its backlog is full: try again in a moment.
        soon,
        // The cause is in errno.
        unavailable,
    };

    Reach connect(const RunDirectory& run_directory, bool may_start);
    // Tries again while the answer is `soon`.
    bool connect(const RunDirectory& run_directory, bool may_start, Millis deadline);
    // Ties a new connection to a port.
    bool say_hello(Guid port, Origin origin = Origin::umad, int counters_fd = -1);
    void close();
    // Closes once the agent has dropped all that it kept for this connection, or at the deadline.
    void part(Millis deadline);

    // Makes a system call to see that the program has not closed it. Ask before a run of sends and receives.
    bool is_connected() { return socket_.still_ours(); }
    // For polling. Negative once it is known to be closed.
    int fd() const { return socket_.get(); }

    // The body has at most max_packet_body bytes. After `broken`, what the agent had sent can still be received.
    Transfer send(Message message, int attached_fd = -1);
    // The body lasts until the next receive. The link is closed if it is broken.
    Transfer receive(Message& message);

    // For a body of any size. The link is closed if it fails.
    bool send_until(Message message, Millis deadline);
    // `would_block` at the deadline.
    Transfer receive_until(Message& message, Millis deadline);

private:
    bool wait_for(short events, Millis deadline) const;

    GuardedFd socket_;
    MessageReader reader_{std::size_t{1} << 30};
};

} // namespace sacache
