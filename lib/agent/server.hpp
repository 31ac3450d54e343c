#pragma once

#include "agent/config/config.hpp"
#include "agent/core/connection.hpp"

namespace sacache {

// Accepts connections, within each user's limit, and owns them.
class Server {
public:
    // `handler` hears of each message, and calls remove() for each connection that has ended.
    Server(EventLoop& loop, const Config& config, Connection::Handler& handler);

    // The socket stays the caller's.
    void listen(int socket);
    void stop_listening();
    void remove(const Connection& connection) { connections_.erase(connection.id()); }

private:
    void accept();

    EventLoop& loop_;
    const Config& config_;
    Connection::Handler& handler_;
    int socket_ = -1;
    std::optional<Watch> listening_;
    Timer resume_;
    std::map<uid_t, std::weak_ptr<Account>> accounts_;
    std::map<std::uint64_t, std::shared_ptr<Connection>> connections_;
};

} // namespace sacache
