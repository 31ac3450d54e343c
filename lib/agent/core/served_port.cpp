#include "agent/core/served_port.hpp"

#include "agent/core/log.hpp"
#include "mad/text.hpp"

#include <nlohmann/json.hpp>

namespace sacache {
namespace {

nlohmann::json stats_json(const Stats& stats)
{
    return {{"hits", stats.hits}, {"misses", stats.misses}, {"merged", stats.merged}, {"passed", stats.passed}};
}

} // namespace

ServedPort::ServedPort(const AgentContext& context, const PortState& state)
    : context_(context), state_(state), device_(loop(), state), sa_(loop(), device_, state_, config().max_outstanding),
      store_(loop(), context.directory_path, device_access().for_tables(context.directory), config().capacity,
             {state, current_policy()}),
      monitor_(loop(), device_, state, [this](const PortState& changed, const char* cause) {
          state_ = changed;
          reset(cause);
      })
{
    store_.maintain(follow_devices());
}

ServedPort::~ServedPort()
{
    while (!services_.empty())
        services_.pop_back();
}

// What path readers can map must hold no multicast answers.
FileAccess ServedPort::follow_devices()
{
    const DeviceAccess devices = device_access();
    file_access_ = devices.for_private_files(context_.directory);
    const FileAccess tables = devices.for_tables(context_.directory);
    store_.keep_only_paths(tables != file_access_);
    return tables;
}

Policy ServedPort::current_policy() const
{
    Policy policy = config().policy_for(state_);
    policy.age_limit = age_limit_;
    policy.traced = traced_;
    policy.audit_age = config().audit_interval * audit_share_ / 1000;
    return policy;
}

Decision ServedPort::decide(const Caller& caller, const QueryKey& key) const
{
    return CallerPolicy(store_.policy(), caller).decide(key);
}

bool ServedPort::only_observes() const
{
    const Policy& policy = store_.policy();
    for (const Rule& rule : std::span(policy.rules).first(policy.rule_count))
        if (rule.mode == Mode::cached || rule.conditions == 0)
            return rule.mode == Mode::observe;
    return false;
}

void ServedPort::notice(const Notice& notice)
{
    store_.drop(notice.gid);
    tell_services(&Service::noticed, notice);
}

void ServedPort::reset(const char* cause)
{
    log("{}: {}; flushing", name(), cause);
    ++resets_;
    store_.flush();
    store_.publish(state_, current_policy());
    tell_services(&Service::port_was_reset);
}

void ServedPort::limit_age(Millis limit)
{
    if (std::exchange(age_limit_, limit) != limit)
        store_.publish(state_, current_policy());
}

void ServedPort::trace_hits_of(const TracedUsers& users)
{
    if (std::exchange(traced_, users) != users)
        store_.publish(state_, current_policy());
}

void ServedPort::detach(Connection& connection)
{
    connections_.erase(&connection);
    tell_services(&Service::disconnected, connection);
    past_[raw(connection.caller().origin)] += connection.total();
}

std::array<Stats, origin_names.size()> ServedPort::stats_by_origin() const
{
    auto by_origin = past_;
    for (const Connection* connection : connections_)
        by_origin[raw(connection->caller().origin)] += connection->total();
    return by_origin;
}

Stats ServedPort::total() const
{
    Stats sum;
    for (const Stats& stats : stats_by_origin())
        sum += stats;
    return sum;
}

std::uint64_t ServedPort::lookups() const
{
    const Stats sum = total();
    return sum.hits + sum.misses + sum.merged + sum.passed;
}

bool ServedPort::can_pay(std::uint64_t cost, Millis credit_at) const
{
    if (loop().now() >= credit_at)
        return true;
    const Stats sum = total();
    return sum.hits + sum.merged >= savings_spent_ + cost;
}

bool ServedPort::pay(std::uint64_t cost, Millis& credit_at)
{
    if (!can_pay(cost, credit_at))
        return false;
    if (loop().now() >= credit_at)
        credit_at = loop().now() + config().max_age;
    else
        savings_spent_ += cost;
    return true;
}

void ServedPort::reconfigure()
{
    tell_services(&Service::policy_will_change);
    sa_.set_max_outstanding(config().max_outstanding);
    store_.publish(state_, current_policy());
    tell_services(&Service::reconfigured);
}

void ServedPort::tick()
{
    store_.maintain(follow_devices());
    monitor_.tick();
    tell_services(&Service::tick);
}

nlohmann::json ServedPort::describe(const Peer& peer) const
{
    auto origins = nlohmann::json::object();
    const auto by_origin = stats_by_origin();
    for (std::size_t origin = 0; origin < by_origin.size(); ++origin)
        origins[origin_names[origin]] = stats_json(by_origin[origin]);

    auto clients = nlohmann::json::array();
    for (const Connection* connection : connections_) {
        const Caller& caller = connection->caller();
        if (!peer.is_privileged() && peer.user != caller.user)
            continue;
        clients.push_back(stats_json(connection->total()));
        clients.back().update({{"pid", connection->peer().pid},
                               {"user", caller.user},
                               {"program", caller.program},
                               {"origin", origin_names[raw(caller.origin)]}});
    }

    nlohmann::json port = stats_json(total());
    port.update({
        {"guid", to_string(state_.guid)},
        {"gid", to_string(state_.gid())},
        {"device", state_.device},
        {"port", state_.number},
        {"lid", raw(state_.lid)},
        {"sm_lid", raw(state_.sm_lid)},
        {"active", state_.active != 0},
        {"entries", store_.entries()},
        {"capacity", store_.table().capacity()},
        {"replicas", store_.replicas().size()},
        {"max_age_s", static_cast<double>(std::min(store_.policy().max_age, age_limit_)) / 1000},
        {"resets", resets_},
        {"signals", {{"port_events", has_port_events() ? "verbs" : "polling"}}},
        {"origins", origins},
        {"clients", clients},
    });
    sa_.describe(port);
    tell_services(&Service::describe, port);
    return port;
}

} // namespace sacache
