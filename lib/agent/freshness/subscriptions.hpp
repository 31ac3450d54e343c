#pragma once

#include "agent/core/served_port.hpp"

namespace sacache {

// Keeps the port subscribed to the traps that it needs, and hands the notices to the port.
// Where notices cannot be had, it shortens the age of all that is served.
class Subscriptions final : public Service {
public:
    static constexpr Millis age_limit_without_notices = 30'000;

    explicit Subscriptions(ServedPort& port);

    // Call before asking the SA for something that will be cached.
    void need(Topic topic);

    // While true, the notices come some other way, and the SA is not asked for them.
    void set_relayed(bool relayed);
    bool is_relayed() const { return relayed_; }
    bool is_live(Topic topic) const { return of(topic).state == State::live; }
    // Grows whenever a subscription becomes live, so that a break cannot go unseen.
    std::uint64_t times_subscribed() const { return times_subscribed_; }
    // Every topic that the port needs is live.
    bool misses_nothing() const;

    bool handle(Connection& connection, const Message& message) override;
    void disconnected(Connection& connection) override;
    void port_was_reset() override;
    void reconfigured() override { tick(); }
    void tick() override;
    void stopping() override;
    void describe(nlohmann::json& port) const override;

private:
    enum class State { none, subscribing, live, failed, unsubscribing };
    struct Subscription {
        std::array<std::uint16_t, 2> traps;
        SaCalls calls;
        State state = State::none;
        // The SA may have it, whatever our state says.
        bool may_exist = false;
        // Something was cached while it was not in force.
        bool has_gap = false;
        // It was needed while it was being ended.
        bool resume = false;
        Millis needed_at = 0;
        Millis retry_at = 0;
    };

    Subscription& of(Topic topic) { return subscriptions_[raw(topic)]; }
    const Subscription& of(Topic topic) const { return subscriptions_[raw(topic)]; }
    bool is_allowed() const { return port_.config().notices && claimants_.empty() && !relayed_ && !stopping_; }
    bool needs_notices(Topic topic) const;
    bool register_reports();
    void unregister_reports();
    void subscribe(Topic topic);
    void unsubscribe(Topic topic);
    void ask(Subscription& subscription, bool subscribing, const std::function<void(const std::string& failure)>& done);
    void abort(Subscription& subscription);
    void fail(Subscription& subscription, const std::string& cause);
    void apply_state();
    void check_at_sa();
    void received(const ib_user_mad_t& header, MadView mad);

    ServedPort& port_;
    std::array<Subscription, 2> subscriptions_;
    SaCall check_;
    Millis checked_at_ = port_.loop().now();
    std::uint64_t hits_at_tick_ = 0;
    int report_agent_ = -1;
    // Connections of programs that have the Report registration, and those of them still waiting for us to unregister.
    std::set<std::uint64_t> claimants_;
    std::vector<std::pair<std::weak_ptr<Connection>, std::uint64_t>> unanswered_claims_;
    bool relayed_ = false;
    bool stopping_ = false;
    std::string failure_;
    std::uint64_t times_subscribed_ = 0;
    std::uint64_t notices_ = 0;
    std::uint64_t ignored_reports_ = 0;
};

} // namespace sacache
