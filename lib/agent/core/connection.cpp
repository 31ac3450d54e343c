#include "agent/core/connection.hpp"

#include "table/shared_words.hpp"

#include <nlohmann/json.hpp>
#include <sys/epoll.h>

namespace sacache {
namespace {

// Past the first two the agent stops reading from the client, and past the last it hangs up.
constexpr std::size_t max_unread_for_connection = 256 << 10;
constexpr std::size_t max_unread_for_user = 64 << 20;
constexpr std::size_t unread_that_ends_connection = 2 * max_unread_for_user;

constexpr std::size_t max_message = 2 << 20;
constexpr std::size_t max_privileged_message = 64 << 20;
constexpr std::size_t max_incoming_for_user = 64 << 20;
constexpr int messages_in_a_turn = 32;

std::uint64_t next_connection_id()
{
    static std::uint64_t last = 0;
    return ++last;
}

} // namespace

Connection::Connection(EventLoop& loop, Handler& handler, Fd socket, Peer peer, std::shared_ptr<Account> account)
    : handler_(handler), id_(next_connection_id()), socket_(std::move(socket)), peer_(std::move(peer)),
      account_(std::move(account)), reader_(peer_.is_privileged() ? max_privileged_message : max_message),
      ending_(loop, [this] { handler_.ended(*this); })
{
    watch_.emplace(loop, fd(), EPOLLIN, [this](std::uint32_t) {
        write();
        read();
    });
    ++account_->connections;
}

Connection::~Connection()
{
    drop_unsent();
    account_->incoming_bytes -= incoming_bytes_;
    --account_->connections;
}

void Connection::introduce(ServedPort& port, Rights rights, const Hello& hello, const Fd& counters)
{
    port_ = &port;
    rights_ = rights;
    copy_text(caller_.program, hello.program);
    caller_.user = peer_.user;
    caller_.groups = peer_.groups;
    caller_.origin = hello.origin;

    // Unless it is sealed, the client could cut the file under our mapping.
    const int seals = counters ? fcntl(counters.get(), F_GET_SEALS) : -1;
    struct stat file;
    if (seals > 0 && (seals & F_SEAL_SHRINK) && fstat(counters.get(), &file) == 0 &&
        (file.st_size == sizeof(ClientPage) || file.st_size == sizeof(Counters)))
        counters_ = MappedFile(counters.get(), static_cast<std::size_t>(file.st_size), PROT_READ);
}

const RequestLog* Connection::log() const
{
    return counters_ && counters_.bytes().size() == sizeof(ClientPage) ? &counters_.at<ClientPage>()->log : nullptr;
}

Counters Connection::own_counters() const
{
    if (!counters_)
        return {};
    // Pairs with the release in Client::log_sent().
    const Counters& shared = *counters_.at<Counters>();
    return {load_relaxed(shared.hits), load_relaxed(shared.passed, __ATOMIC_ACQUIRE)};
}

Stats Connection::total() const
{
    const Counters own = own_counters();
    Stats total = stats_;
    return total += {.hits = own.hits, .passed = own.passed};
}

void Connection::send(MessageType type, std::uint64_t id, Bytes body)
{
    if (peer_closed_ || !watch_)
        return;
    Message message{type, id, body};
    const Transfer result = unsent_.empty() ? send_message(fd(), message) : Transfer::would_block;
    peer_closed_ = result == Transfer::broken;
    if (result != Transfer::would_block)
        return;

    const Unsent& unsent = unsent_.emplace_back(Unsent{type, id, {message.body.begin(), message.body.end()}});
    unsent_bytes_ += unsent.cost();
    account_->unread_bytes += unsent.cost();
    if (account_->unread_bytes > unread_that_ends_connection)
        return hang_up();
    update_events();
}

void Connection::send_json(std::uint64_t id, const nlohmann::json& reply)
{
    const std::string text = reply.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    send(MessageType::control, id, {reinterpret_cast<const std::uint8_t*>(text.data()), text.size()});
}

void Connection::send_answer(std::uint64_t id, Arrival arrival, Bytes mad)
{
    if (mad.size() > mad_size && account_->unread_bytes + mad.size() > max_unread_for_user)
        return send(MessageType::declined, id);
    std::vector<std::uint8_t> body(sizeof arrival + mad.size());
    store(body.data(), arrival);
    std::memcpy(body.data() + sizeof arrival, mad.data(), mad.size());
    send(MessageType::answer, id, body);
}

void Connection::refuse(std::string_view reason)
{
    send(MessageType::refused, 0, {reinterpret_cast<const std::uint8_t*>(reason.data()), reason.size()});
    hang_up();
}

void Connection::hang_up()
{
    watch_.reset();
    drop_unsent();
    ending_.start_in(0);
}

void Connection::read()
{
    for (int i = 0; i < messages_in_a_turn && watch_ && !is_backed_up(); ++i) {
        Message message;
        Fd attached;
        const Transfer result = reader_.read(fd(), message, port_ ? nullptr : &attached);
        if (!charge_for_reader())
            return refuse("this user has too many long messages unfinished");
        if (result == Transfer::broken)
            hang_up();
        if (result != Transfer::done)
            return;
        handler_.received(*this, message, std::move(attached));
    }
}

// False if that is more than the user may have.
bool Connection::charge_for_reader()
{
    account_->incoming_bytes -= std::exchange(incoming_bytes_, reader_.extra_bytes());
    account_->incoming_bytes += incoming_bytes_;
    return incoming_bytes_ == 0 || account_->incoming_bytes <= max_incoming_for_user || peer_.is_privileged();
}

void Connection::write()
{
    while (!unsent_.empty()) {
        Unsent& unsent = unsent_.front();
        Message rest{unsent.type, unsent.id, Bytes(unsent.body).subspan(unsent.sent)};
        const Transfer result = send_message(fd(), rest);
        unsent.sent = unsent.body.size() - rest.body.size();
        if (result == Transfer::would_block)
            break;
        if (result == Transfer::broken) {
            peer_closed_ = true;
            drop_unsent();
            break;
        }
        unsent_bytes_ -= unsent.cost();
        account_->unread_bytes -= unsent.cost();
        unsent_.pop_front();
    }
    update_events();
}

void Connection::drop_unsent()
{
    account_->unread_bytes -= std::exchange(unsent_bytes_, 0);
    unsent_.clear();
}

bool Connection::is_backed_up() const
{
    return unsent_bytes_ > (account_->unread_bytes > max_unread_for_user ? 0 : max_unread_for_connection);
}

void Connection::update_events()
{
    if (watch_)
        watch_->set_events((is_backed_up() ? 0U : EPOLLIN) | (unsent_.empty() ? 0U : EPOLLOUT));
}

} // namespace sacache
