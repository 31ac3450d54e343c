#include "agent/api/api_service.hpp"

#include <nlohmann/json.hpp>

namespace sacache {
namespace {

// Each one costs every program on the host a query, so no ordinary user may keep the cache empty.
constexpr Millis cost_of_invalidation = 1'000 / 16;
constexpr Millis invalidation_allowance = 64 * cost_of_invalidation;

} // namespace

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

void ApiService::tick()
{
    std::erase_if(refilled_at_, [&](const auto& user) { return user.second <= port_.loop().now(); });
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
    if (interest == Interest{})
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
    if (peer.is_privileged())
        return true;
    const Millis now = port_.loop().now();
    Millis& refilled_at = refilled_at_[peer.user];
    const Millis with_this_one = std::max(refilled_at, now) + cost_of_invalidation;
    if (with_this_one - now > invalidation_allowance)
        return false;
    refilled_at = with_this_one;
    return true;
}

void ApiService::dropped(const std::set<Gid>& gids)
{
    for (const auto& [connection, id] : std::exchange(unconfirmed_, {}))
        connection->send(MessageType::invalidate, id, bytes_of(InvalidateResult{}));

    std::vector<std::uint8_t> named;
    if (gids.size() <= max_dropped_named)
        for (const Gid& gid : gids)
            named.insert(named.end(), gid.bytes.begin(), gid.bytes.end());
    for (const auto& watcher : watchers_)
        watcher.first->send(MessageType::dropped, 0, named);
}

} // namespace sacache
