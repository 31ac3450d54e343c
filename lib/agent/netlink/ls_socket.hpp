#pragma once

#include "netlink/local_service.hpp"

#include <memory>

struct mnl_socket;

namespace sacache {

// The socket on which the kernel offers its path queries. While it is open, each of them waits for a reply.
class LsSocket {
public:
    // The kernel then asks the SA itself, so this is what a stopped agent costs a query.
    static constexpr Millis kernel_timeout = 200;

    // Throws std::runtime_error, which names the cause and the remedy.
    LsSocket();
    LsSocket(const LsSocket&) = delete;
    LsSocket& operator=(const LsSocket&) = delete;
    // Declines what is unread, and gives the kernel its usual timeout back.
    ~LsSocket();

    int fd() const;
    // The requests of the next datagram. Empty if there is no datagram; it never waits.
    std::optional<std::vector<LsRequest>> receive();
    // A reply that is lost costs no more than the kernel's timeout.
    void send(const LsMessage& message);

    // The kernel sent what did not fit straight to the SA.
    std::uint64_t overflows() const { return overflows_; }
    // Datagrams that were not from the kernel.
    std::uint64_t ignored() const { return ignored_; }
    // Every listener gets every request.
    std::size_t other_listeners() const;

private:
    std::unique_ptr<mnl_socket, int (*)(mnl_socket*)> socket_;
    std::uint64_t overflows_ = 0;
    std::uint64_t ignored_ = 0;
};

} // namespace sacache
