// Connects a Publisher to the port's subscriptions and to the network.
#include "agent/relay/publisher.hpp"
#include "agent/relay/role.hpp"
#include "base/random.hpp"

#include <nlohmann/json.hpp>

namespace sacache::relay {
namespace {

class RelayRole final : public Role {
public:
    RelayRole(ServedPort& port, Subscriptions& subscriptions, const RelaySettings& settings, Endpoint endpoint)
        : Role(port, subscriptions, settings,
               [this](Bytes request, const Address&) { publisher_.receive(request, now()); }),
          publisher_(std::move(endpoint), settings.heartbeat,
                     [this](Bytes update) { socket_.send(update, socket_.group()); }),
          check_interval_(2 * settings.heartbeat), was_active_(port.state().active),
          check_timer_(port.loop(), [this] { check_subscription(); })
    {
        check_timer_.start_in(check_interval_);
    }

    ~RelayRole() override
    {
        publisher_.begin_epoch(0, now());
        publisher_.advance(now());
    }

    Endpoint& endpoint() override { return publisher_.endpoint(); }
    bool wants_notices(Topic /*topic*/) const override { return true; }
    void stopping() override { advance(); }

    void exchange(GenerationNews& news) override
    {
        news.is_relay = true;
        publisher_.announce_generation(news.offered, now());
    }

    void noticed(const Notice& notice) override
    {
        follow_subscription();
        publisher_.publish(notice, now());
        advance();
    }

    // A port that goes down or comes up says nothing about the SM, and must not flush the whole cluster.
    void port_was_reset() override
    {
        check_.cancel();
        check_timer_.start_in(check_interval_);
        if (std::exchange(was_active_, port_.state().active) && was_active_)
            publisher_.announce_sm_restart(now());
        advance();
    }

    std::string problem() const override
    {
        return port_.config().notices ? Role::problem() : "a relay needs notices = true";
    }

    void describe(nlohmann::json& port) const override
    {
        const bool is_live = publisher_.epoch() != 0;
        port["relay"].update(
            {{"live", is_live}, {"sequence", publisher_.sequence()}, {"repeated", publisher_.repeated()}});
        port["signals"]["relay"] =
            is_live ? "relay, publishing, sequence " + std::to_string(publisher_.sequence()) : "relay, not subscribed";
    }

private:
    void advance() override
    {
        follow_subscription();
        timer_.start_at(publisher_.advance(now()));
    }

    // An epoch lasts as long as both subscriptions do.
    void follow_subscription()
    {
        const bool is_live = subscriptions_.is_live(Topic::ports) && subscriptions_.is_live(Topic::groups);
        const std::uint64_t subscription = is_live ? subscriptions_.times_subscribed() : 0;
        if (std::exchange(subscription_, subscription) != subscription)
            publisher_.begin_epoch(is_live ? random_word() | 1 : 0, now());
    }

    // An SM that restarts drops our subscriptions silently. The audit would find out only on a host that makes lookups.
    void check_subscription()
    {
        if (publisher_.epoch() == 0)
            return check_timer_.start_in(check_interval_);
        const SaRequest request{.mad = port_.with_sa_key(make_subscriptions_query(port_.state().gid())),
                                .route = port_.state().default_route(),
                                .timeout = 500,
                                .budget = 1'000};
        check_.start(request, [this, epoch = publisher_.epoch()](const SaReply& reply) {
            check_timer_.start_in(check_interval_);
            follow_subscription();
            if (reply.succeeded() && reply.mad.record_count() == 0 && publisher_.epoch() == epoch)
                port_.reset("the SM has restarted");
        });
    }

    Publisher publisher_;
    Millis check_interval_;
    bool was_active_;
    std::uint64_t subscription_ = 0;
    SaCall check_{port_.sa(), Reason::subscription};
    Timer check_timer_;
};

} // namespace

std::unique_ptr<Role> make_relay(ServedPort& port, Subscriptions& subscriptions, const RelaySettings& settings,
                                 Endpoint endpoint)
{
    return std::make_unique<RelayRole>(port, subscriptions, settings, std::move(endpoint));
}

} // namespace sacache::relay
