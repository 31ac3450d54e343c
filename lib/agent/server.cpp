#include "agent/server.hpp"

#include <fmt/core.h>
#include <sys/epoll.h>
#include <sys/socket.h>

namespace sacache {

Server::Server(EventLoop& loop, const Config& config, Connection::Handler& handler)
    : loop_(loop), config_(config), handler_(handler), resume_(loop, [this] { listen(socket_); })
{
}

void Server::listen(int socket)
{
    stop_listening();
    socket_ = socket;
    listening_.emplace(loop_, socket, EPOLLIN, [this](std::uint32_t) { accept(); });
}

void Server::stop_listening()
{
    listening_.reset();
    resume_.cancel();
}

void Server::accept()
{
    constexpr int connections_in_a_turn = 32;
    constexpr Millis pause_without_descriptors = 100;
    for (int i = 0; i < connections_in_a_turn && listening_; ++i) {
        Fd socket(accept4(socket_, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
        if (!socket) {
            if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
                stop_listening();
                resume_.start_in(pause_without_descriptors);
            }
            return;
        }
        auto peer = Peer::of(socket.get());
        if (!peer)
            continue;
        auto account = accounts_[peer->user].lock();
        if (!account)
            accounts_[peer->user] = account = std::make_shared<Account>();

        const auto connection = std::make_shared<Connection>(loop_, handler_, std::move(socket), *peer, account);
        connections_.emplace(connection->id(), connection);
        // The owner must always be able to get in and stop the agent, so for them the limit applies at the hello.
        if (account->connections > config_.max_connections && !peer->is_privileged())
            connection->refuse(fmt::format("user {} has {} connections already", peer->user, config_.max_connections));
        else
            connection->read();
    }
}

} // namespace sacache
