#include "agent/freshness/subscriptions.hpp"

#include "agent/core/log.hpp"

#include <nlohmann/json.hpp>

namespace sacache {
namespace {

// So that a flush or a pause does not end a subscription that is about to be needed again.
constexpr Millis subscription_linger = 5'000;
constexpr Millis subscription_retry = 20'000;
constexpr Millis check_budget = 2'000;
// A program or an exit is waiting.
constexpr Millis unsubscription_budget = 600;

} // namespace

Subscriptions::Subscriptions(ServedPort& port)
    : port_(port), subscriptions_{{{{UMAD_SM_GID_IN_SERVICE_TRAP, UMAD_SM_GID_OUT_OF_SERVICE_TRAP},
                                    SaCalls(port.sa(), Reason::subscription)},
                                   {{UMAD_SM_MGID_CREATED_TRAP, UMAD_SM_MGID_DESTROYED_TRAP},
                                    SaCalls(port.sa(), Reason::subscription)}}},
      check_(port.sa(), Reason::subscription)
{
    port_.device().on_request(UMAD_CLASS_SUBN_ADM,
                              [this](const ib_user_mad_t& header, MadView mad) { received(header, mad); });
    apply_state();
}

void Subscriptions::need(Topic topic)
{
    Subscription& subscription = of(topic);
    const Millis now = port_.loop().now();
    subscription.needed_at = now;
    if (relayed_)
        return;
    if (subscription.state == State::unsubscribing)
        subscription.resume = subscription.has_gap = true;
    else if (!is_allowed())
        subscription.has_gap = true;
    else if (subscription.state == State::none || (subscription.state == State::failed && now >= subscription.retry_at))
        subscribe(topic);
    apply_state();
}

bool Subscriptions::misses_nothing() const
{
    return std::ranges::all_of(all_topics, [this](Topic topic) { return is_live(topic) || !needs_notices(topic); });
}

void Subscriptions::set_relayed(bool relayed)
{
    if (std::exchange(relayed_, relayed) == relayed)
        return;
    for (Subscription& subscription : subscriptions_)
        subscription.has_gap = !relayed;
    tick();
}

bool Subscriptions::handle(Connection& connection, const Message& message)
{
    if (message.type != MessageType::yield_reports)
        return false;
    if (claimants_.insert(connection.id()).second)
        unanswered_claims_.emplace_back(connection.weak_from_this(), message.id);
    tick();
    return true;
}

void Subscriptions::disconnected(Connection& connection)
{
    if (claimants_.erase(connection.id()) > 0)
        apply_state();
}

void Subscriptions::port_was_reset()
{
    for (Subscription& subscription : subscriptions_) {
        abort(subscription);
        subscription.has_gap = false;
    }
    apply_state();
}

void Subscriptions::tick()
{
    for (const Topic topic : all_topics) {
        Subscription& subscription = of(topic);
        const bool is_needed = needs_notices(topic);
        if (is_needed)
            subscription.needed_at = port_.loop().now();
        const bool lingered = port_.loop().now() - subscription.needed_at >= subscription_linger;

        if (!is_allowed() || lingered) {
            subscription.has_gap = is_needed && !relayed_;
            unsubscribe(topic);
        } else if (is_needed && port_.state().active) {
            // After a failure, an idle host does not try again unless a service wants the notices.
            const auto wants = [&](const auto& service) { return service->wants_notices(topic); };
            if (subscription.state == State::none || std::ranges::any_of(port_.services(), wants))
                need(topic);
        }
    }
    check_at_sa();
    apply_state();
}

// Where no event announces an SM's restart, it shows only in our subscriptions being gone. That matters while cached
// answers are being served, or a service follows the ports.
void Subscriptions::check_at_sa()
{
    const Millis now = port_.loop().now();
    const std::uint64_t hits = port_.total().hits;
    const auto follows_ports = [](const auto& service) { return service->wants_notices(Topic::ports); };
    const bool matters =
        std::exchange(hits_at_tick_, hits) != hits || std::ranges::any_of(port_.services(), follows_ports);
    const bool is_subscribed = is_live(Topic::ports) || is_live(Topic::groups);
    if (!is_subscribed)
        checked_at_ = now;
    if (port_.has_port_events() || !is_subscribed || !matters || check_.is_pending() ||
        now - checked_at_ < port_.store().policy().audit_age)
        return;
    checked_at_ = now;
    const SaRequest request{.mad = port_.with_sa_key(make_subscriptions_query(port_.state().gid())),
                            .route = port_.state().default_route(),
                            .timeout = check_budget,
                            .budget = check_budget,
                            .send_only_once = true};
    check_.start(request, [this, asked_in = times_subscribed_](const SaReply& reply) {
        // A table that was cut has more records than one topic's.
        if (!reply.succeeded() || port_.transport().is_cut(reply.mad) || times_subscribed_ != asked_in)
            return;
        // By topic, since one that was subscribed after the restart says nothing about the other.
        const auto is_lost = [&](Topic topic) {
            return is_live(topic) && !lists_subscription(reply.mad, of(topic).traps[0]);
        };
        if (std::ranges::any_of(all_topics, is_lost))
            port_.reset("the SM has restarted");
    });
}

void Subscriptions::stopping()
{
    stopping_ = true;
    tick();
}

bool Subscriptions::needs_notices(Topic topic) const
{
    return port_.store().entries(topic) > 0 ||
           std::ranges::any_of(port_.services(), [&](const auto& service) { return service->wants_notices(topic); });
}

bool Subscriptions::register_reports()
{
    if (report_agent_ < 0)
        report_agent_ = port_.device().register_agent(UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, true,
                                                      std::uint64_t{1} << UMAD_METHOD_REPORT);
    return report_agent_ >= 0;
}

void Subscriptions::unregister_reports()
{
    if (report_agent_ >= 0)
        port_.device().unregister_agent(std::exchange(report_agent_, -1));
    for (const auto& [claimant, id] : std::exchange(unanswered_claims_, {}))
        if (const auto connection = claimant.lock())
            connection->send(MessageType::yield_reports, id);
}

void Subscriptions::subscribe(Topic topic)
{
    Subscription& subscription = of(topic);
    if (!register_reports())
        return fail(subscription, "another program has the port's Reports");
    subscription.state = State::subscribing;
    subscription.may_exist = true;
    ask(subscription, true, [this, &subscription](const std::string& failure) {
        if (!failure.empty())
            return fail(subscription, failure);
        subscription.state = State::live;
        ++times_subscribed_;
        // What was cached in the meantime may have missed its notice, and is about to lose the short age limit.
        if (std::exchange(subscription.has_gap, false))
            port_.store().flush();
    });
}

void Subscriptions::unsubscribe(Topic topic)
{
    Subscription& subscription = of(topic);
    if (subscription.state == State::unsubscribing)
        return;
    abort(subscription);
    if (!std::exchange(subscription.may_exist, false))
        return;
    subscription.state = State::unsubscribing;
    ask(subscription, false, [this, topic](const std::string& /*failure*/) {
        of(topic).state = State::none;
        if (std::exchange(of(topic).resume, false))
            need(topic);
    });
}

void Subscriptions::ask(Subscription& subscription, bool subscribing,
                        const std::function<void(const std::string&)>& done)
{
    const auto failure = std::make_shared<std::string>();
    for (const std::uint16_t trap : subscription.traps) {
        SaRequest request{make_subscription(trap, subscribing), port_.state().default_route()};
        if (!subscribing) {
            request.timeout = unsubscription_budget / 3;
            request.budget = unsubscription_budget;
        }
        subscription.calls.start(request, [this, &subscription, failure, done](const SaReply& reply) {
            if (!reply.succeeded())
                *failure = reply.is_unsendable() ? failure_of(reply) : "the SA did not accept the subscription";
            if (!subscription.calls.empty())
                return;
            done(*failure);
            apply_state();
        });
    }
}

void Subscriptions::abort(Subscription& subscription)
{
    subscription.calls.cancel();
    subscription.state = State::none;
    subscription.resume = false;
}

void Subscriptions::fail(Subscription& subscription, const std::string& cause)
{
    if (std::exchange(failure_, cause) != cause)
        log_warning("{}: no notices, since {}; answers are kept for {} s at most", port_.name(), cause,
                    age_limit_without_notices / 1000);
    subscription.state = State::failed;
    subscription.has_gap = true;
    subscription.retry_at = port_.loop().now() + port_.loop().jitter(subscription_retry, 2 * subscription_retry);
}

void Subscriptions::apply_state()
{
    const bool has_gap = std::ranges::any_of(subscriptions_, &Subscription::has_gap);
    port_.limit_age(!relayed_ && (has_gap || !is_allowed()) ? age_limit_without_notices : forever);
    if (std::ranges::all_of(subscriptions_, [](const Subscription& each) { return each.state == State::none; }))
        unregister_reports();
}

void Subscriptions::received(const ib_user_mad_t& header, MadView mad)
{
    if (mad.method() != UMAD_METHOD_REPORT)
        return;
    if (Lid{be16toh(header.addr.lid)} != port_.state().sm_lid) {
        ++ignored_reports_;
        return;
    }
    port_.sa().respond(header, make_report_response(mad));

    if (const auto notice = Notice::in(mad)) {
        ++notices_;
        port_.notice(*notice);
    }
}

void Subscriptions::describe(nlohmann::json& port) const
{
    const auto any_is = [this](State state) {
        return std::ranges::any_of(subscriptions_, [&](const Subscription& each) { return each.state == state; });
    };
    const char* cause = !port_.config().notices ? "the configuration turns them off"
                        : !claimants_.empty()   ? "a program has asked for the port's Reports"
                        : any_is(State::failed) ? failure_.c_str()
                                                : nullptr;
    port["signals"]["notices"] = relayed_                     ? "relayed"
                                 : cause                      ? "off"
                                 : any_is(State::subscribing) ? "subscribing"
                                 : any_is(State::live)        ? "live"
                                                              : "idle";
    if (cause && !relayed_)
        port["signals"]["warning"] =
            fmt::format("no notices, since {}: max_age is capped at {} s", cause, age_limit_without_notices / 1000);
    port["notices"] = notices_;
    port["ignored_reports"] = ignored_reports_;
}

} // namespace sacache
