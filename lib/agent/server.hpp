#pragma once

#include "agent/config/config.hpp"
#include "agent/core/connection.hpp"

namespace sacache {

// Accepts connections, within each user's limit, and owns them.
class Server final : Connection::Handler {
public:
    // `handler` hears of each message, and of each connection just before it is destroyed.
    Server(EventLoop& loop, const Config& config, Connection::Handler& handler);

    // The socket stays the caller's.
    void listen(int socket);
    void stop_listening();

    // Ends the port's connections before returning, so it must not be called while handling a message.
    void disconnect_from(const ServedPort& port);

private:
    void accept();
    void received(Connection& connection, const Message& message, Fd attached) override;
    void ended(Connection& connection) override;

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
