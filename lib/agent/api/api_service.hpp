#pragma once

#include "agent/core/allowance.hpp"
#include "agent/freshness/subscriptions.hpp"
#include "proto/api_messages.hpp"

namespace sacache {

// The agent's side of the C API: tells watchers what has left the store, drops failed paths, and gives the counters.
class ApiService final : public Service {
public:
    ApiService(ServedPort& port, Subscriptions& subscriptions);
    ~ApiService() override;

    bool handle(Connection& connection, const Message& message) override;
    void disconnected(Connection& connection) override;
    bool wants_notices(Topic topic) const override;
    void describe(nlohmann::json& port) const override;

private:
    void watch(Connection& connection, const Message& message);
    void invalidate(Connection& connection, const Message& message);
    bool may_invalidate(const Peer& peer);
    void dropped(const std::set<Gid>& gids);

    ServedPort& port_;
    Subscriptions& subscriptions_;
    std::map<Connection*, Interest> watchers_;
    // Invalidations that are answered once the store has carried them out.
    std::multimap<Connection*, std::uint64_t> unconfirmed_;
    // Each invalidation costs every program on the host a query, so no ordinary user may keep the cache empty.
    UserAllowance allowance_{64, 1'000 / 16};
    std::uint64_t invalidations_ = 0;
};

} // namespace sacache
