#pragma once

#include "agent/core/event_loop.hpp"
#include "agent/core/peer.hpp"
#include "proto/api_messages.hpp"
#include "proto/channel.hpp"
#include "proto/request_log.hpp"
#include "table/writer/mapped_file.hpp"

#include <deque>
#include <nlohmann/json_fwd.hpp>
#include <string_view>

namespace sacache {

class ServedPort;

// The agent's resources that one user occupies.
struct Account {
    std::size_t connections = 0;
    std::size_t queries = 0;
    std::size_t unread_bytes = 0;
    // In buffers for long messages that have partly arrived.
    std::size_t incoming_bytes = 0;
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

    // Records the hello. The port is null until then.
    void introduce(ServedPort& port, Rights rights, const Hello& hello, const Fd& counters);
    ServedPort* port() const { return port_; }
    Rights rights() const { return rights_; }
    const Caller& caller() const { return caller_; }

    // What the agent counted for this connection, and that plus the client's own counters.
    Stats& stats() { return stats_; }
    Stats total() const;
    Counters own_counters() const;
    // Null if the client keeps none.
    const RequestLog* log() const;
    // What waits here because the socket is full.
    std::size_t unsent_bytes() const { return unsent_bytes_; }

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
    Rights rights_ = Rights::none;
    Caller caller_;
    Stats stats_;
    MappedFile counters_;
    MessageReader reader_;
    std::size_t incoming_bytes_ = 0;
    std::deque<Unsent> unsent_;
    std::size_t unsent_bytes_ = 0;
    // The client has gone, but what it sent before is still read.
    bool peer_closed_ = false;
    std::optional<Watch> watch_;
    Timer ending_;
};

} // namespace sacache
