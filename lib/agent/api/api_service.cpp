#include "agent/api/api_service.hpp"

#include <nlohmann/json.hpp>

namespace sacache {

ApiService::ApiService(ServedPort& port, Subscriptions& subscriptions) : port_(port), subscriptions_(subscriptions)
{
    port_.store().on_dropped([this](const std::set<Gid>& gids) { dropped(gids); });
}

ApiService::~ApiService()
{
    port_.store().on_dropped({});
}

bool ApiService::handle(Connection& connection, const Message& message)
{
    if (message.type == MessageType::watch) {
        watch(connection, message);
    } else if (message.type == MessageType::invalidate) {
        invalidate(connection, message);
    } else if (message.type == MessageType::counters) {
        const PortCounters counters{port_.total(), port_.store().entries()};
        connection.send(MessageType::counters, message.id, bytes_of(counters));
    } else {
        return false;
    }
    return true;
}

void ApiService::disconnected(Connection& connection)
{
    watchers_.erase(&connection);
    unconfirmed_.erase(&connection);
}

bool ApiService::wants_notices(Topic topic) const
{
    return std::ranges::any_of(watchers_, [&](const auto& watcher) {
        return topic == Topic::ports ? watcher.second.paths : watcher.second.groups;
    });
}

void ApiService::describe(nlohmann::json& port) const
{
    port["watchers"] = watchers_.size();
    port["invalidations"] = invalidations_;
}

void ApiService::watch(Connection& connection, const Message& message)
{
    Interest interest;
    if (!decode(message.body, interest))
        return connection.refuse("a watch of the wrong size");
    if (connection.rights() != Rights::all)
        interest.groups = false;
    // An observed program is served nothing that a notice could outdate, and a subscription would add to the SA's load.
    const QueryKey any_path = key_of({}, UMAD_METHOD_GET, port_.state().default_route());
    if (interest == Interest{} || port_.decide(connection.caller(), any_path).mode == Mode::observe)
        return void(watchers_.erase(&connection));
    watchers_[&connection] = interest;
    if (interest.paths)
        subscriptions_.need(Topic::ports);
    if (interest.groups)
        subscriptions_.need(Topic::groups);
    // The watcher has missed all earlier drops, so tell it that everything may have changed.
    connection.send(MessageType::dropped, 0);
}

void ApiService::invalidate(Connection& connection, const Message& message)
{
    Gid gid;
    const bool is_port = decode(message.body, gid) && gid.guid() != Guid{} && !gid.is_multicast();
    if (const InvalidateResult refusal{!is_port                            ? EINVAL
                                       : may_invalidate(connection.peer()) ? 0
                                                                           : EAGAIN};
        refusal.error)
        return connection.send(MessageType::invalidate, message.id, bytes_of(refusal));
    ++invalidations_;
    unconfirmed_.emplace(&connection, message.id);
    port_.store().drop(gid);
}

bool ApiService::may_invalidate(const Peer& peer)
{
    return peer.is_privileged() || allowance_.take(peer.user, port_.loop().now());
}

void ApiService::dropped(const std::set<Gid>& gids)
{
    for (const auto& [connection, id] : std::exchange(unconfirmed_, {}))
        connection->send(MessageType::invalidate, id, bytes_of(InvalidateResult{}));

    std::vector<std::uint8_t> named;
    if (gids.size() <= max_dropped_named)
        for (const Gid& gid : gids)
            named.insert(named.end(), gid.bytes.begin(), gid.bytes.end());
    // Groups sort last, and are not for path readers.
    const std::size_t ports_size = sizeof(Gid) * std::ranges::count(gids, false, &Gid::is_multicast);
    for (const auto& [connection, interest] : watchers_)
        if (connection->rights() == Rights::all || named.empty())
            connection->send(MessageType::dropped, 0, named);
        else if (ports_size > 0)
            connection->send(MessageType::dropped, 0, Bytes(named).first(ports_size));
}

} // namespace sacache
