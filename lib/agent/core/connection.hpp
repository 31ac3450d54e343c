#pragma once

#include "agent/core/event_loop.hpp"
#include "agent/core/peer.hpp"
#include "base/mapping.hpp"
#include "proto/channel.hpp"

#include <deque>
#include <nlohmann/json_fwd.hpp>
#include <string_view>

namespace sacache {

class ServedPort;

// What one user has tied up in the agent.
struct Account {
    std::size_t connections = 0;
    std::size_t queries = 0;
    std::size_t unread_bytes = 0;
    // Of buffers for long messages that are on their way in.
    std::size_t incoming_bytes = 0;
};

// What became of requests. Each is counted under one heading.
struct Stats {
    std::uint64_t hits = 0;
    // It caused a query to the SA.
    std::uint64_t misses = 0;
    // It shared another's query.
    std::uint64_t merged = 0;
    // It went to the wire.
    std::uint64_t passed = 0;

    Stats& operator+=(const Stats& other);
};

// The agent's end of a client's connection. Nothing here waits for the client.
// To answer later, keep weak_from_this(). A connection is destroyed only from the event loop, never inside a call.
class Connection : public std::enable_shared_from_this<Connection> {
public:
    class Handler {
    public:
        virtual void received(Connection& connection, const Message& message, Fd attached) = 0;
        virtual void ended(Connection& connection) = 0;

    protected:
        ~Handler() = default;
    };

    Connection(EventLoop& loop, Handler& handler, Fd socket, Peer peer, std::shared_ptr<Account> account);
    Connection(const Connection&) = delete;
    Connection& operator=(const Connection&) = delete;
    ~Connection();

    // Unique, and never zero.
    std::uint64_t id() const { return id_; }
    int fd() const { return socket_.get(); }
    const Peer& peer() const { return peer_; }
    const std::shared_ptr<Account>& account() const { return account_; }

    // What the hello said. The port is null until then.
    void introduce(ServedPort& port, const Hello& hello, const Fd& counters);
    ServedPort* port() const { return port_; }
    const Caller& caller() const { return caller_; }

    // The agent's own counts, and those with the client's added.
    Stats& stats() { return stats_; }
    Stats total() const;

    void send(MessageType type, std::uint64_t id, Bytes body = {});
    void send_json(std::uint64_t id, const nlohmann::json& reply);
    // As MessageType::answer. A client with too much unread is told to use the wire instead.
    void send_answer(std::uint64_t id, Arrival arrival, Bytes mad);
    // Tells the client why, and hangs up.
    void refuse(std::string_view reason);
    void hang_up();

    // Handles what the client has sent so far, up to its fair share.
    void read();

private:
    struct Unsent {
        MessageType type;
        std::uint64_t id;
        std::vector<std::uint8_t> body;
        std::size_t sent = 0;

        std::size_t cost() const { return sizeof *this + body.size(); }
    };

    void write();
    void drop_unsent();
    bool charge_for_reader();
    bool is_backed_up() const;
    void update_events();

    Handler& handler_;
    std::uint64_t id_;
    Fd socket_;
    Peer peer_;
    std::shared_ptr<Account> account_;
    ServedPort* port_ = nullptr;
    Caller caller_;
    Stats stats_;
    Mapping counters_;
    MessageReader reader_;
    std::size_t incoming_bytes_ = 0;
    std::deque<Unsent> unsent_;
    std::size_t unsent_bytes_ = 0;
    // The client has gone, but what it sent before is still read.
    bool deaf_ = false;
    std::optional<Watch> watch_;
    Timer ending_;
};

} // namespace sacache
