// A lookup in the last 5 to 20% of audit_interval (each host draws its own share) gets the cached answer, and its query
// goes to the SA to be compared. A lookup after the interval gets the SA's answer, and the class's other lookups wait
// at most 80 ms for that. What the SA gives decides the rest:
//
// - The same answer confirms the class, as StablePeriods describes. A different one flushes the port.
// - If only the SL differs, the query is repeated up to 6 times. Two more changes mean that the SM chooses SLs at
//   random, as dfsssp does, and they are not compared for max_age or until the SM changes.
// - An error or an empty table drops only that destination.
// - After BUSY, or silence for 2 to 3 s, the class is still served, and a lookup is tried again after 4 s. A lapsed
//   lookup gets the cached answer after 2 s, or just before its own timeout.
//
// A table of the whole fabric that a program asked for confirms nothing, and is asked for again after audit_interval.
#include "agent/freshness/auditor.hpp"

#include "agent/core/log.hpp"

#include <nlohmann/json.hpp>

namespace sacache {
namespace {

constexpr std::size_t max_classes = 4'096;
constexpr Millis max_retry_pause = 4'000;
constexpr unsigned sl_probes = 6;
// One more change could be the administrator's.
constexpr unsigned changes_of_random_sl = 2;

std::uint8_t sl_in(MadView response)
{
    const auto record = response.record<RecordWords>();
    return PathView(record).sl();
}

} // namespace

Auditor::Status Auditor::status_of(const QueryKey& key, Millis asked_at)
{
    const Millis now = coarse_now();
    Millis known_at = asked_at;
    bool may_audit = true;
    bool is_unconfirmed = false;
    if (const auto found = classes_.find(audit_class_of(key)); found != classes_.end()) {
        const Class& state = found->second;
        may_audit = !state.waiting_since && now >= state.next_audit_at;
        if (asked_at >= state.served.from && asked_at < state.served.until) {
            known_at = state.served.until;
            is_unconfirmed = state.is_silent();
            // The client may have come because the table has lost this.
            publish(found->first, state);
        }
    }
    if (now - known_at >= port_.config().audit_interval)
        return Status::lapsed;
    return may_audit && (is_unconfirmed || now - known_at >= port_.store().policy().audit_age) ? Status::due
                                                                                               : Status::current;
}

bool Auditor::begin(const QueryKey& key)
{
    Class& state = class_of(key);
    if (state.waiting_since)
        return false;
    state.waiting_since = coarse_now();
    publish(audit_class_of(key), state);
    return true;
}

bool Auditor::should_hold(const QueryKey& key) const
{
    const auto found = classes_.find(audit_class_of(key));
    return found != classes_.end() && key.names_destination() &&
           coarse_now() - found->second.waiting_since.value_or(-forever) < max_delay;
}

void Auditor::judge(const QueryKey& asked, const QueryKey& key, const SaReply& reply, bool is_audit)
{
    const MadView response = reply.mad;
    using Result = Store::Comparison::Result;
    const bool is_conclusive = reply.is_answered() && !response.is_busy();
    const Store::Comparison found = is_conclusive ? port_.store().compare(key, response) : Store::Comparison{};
    if (!is_audit) {
        // A `refresh` lookup saves an audit, if it continues what is being served.
        const auto known = classes_.find(audit_class_of(key));
        if (found.result == Result::same && key.names_destination() &&
            (known == classes_.end() || found.asked_at <= known->second.stable.latest().until))
            confirm(key, {found.asked_at, reply.asked_at});
        return;
    }

    ++audits_;
    // One caller's short timeout says little. tick() decides when the SA is silent.
    if (reply.error == -ETIMEDOUT)
        return;
    Class& state = class_of(key);
    if (found.result == Result::other_sl && key.names_destination() &&
        (probe_.is_pending() || port_.pay(sl_probes, probe_credit_at_))) {
        if (!probe_.is_pending())
            send_probe({asked, key, found.asked_at, sl_in(response)});
        return;
    }
    port_.tell_services(&Service::store_updated);
    state.waiting_since.reset();
    if (found.result == Result::same && key.names_destination())
        return confirm(key, {found.asked_at, reply.asked_at});
    if ((found.result == Result::other_sl || found.result == Result::different) && key.names_destination())
        flush(asked, key);
    if (reply.is_answered() && response.is_busy())
        return serve_through_silence(audit_class_of(key), state);

    // A reroute makes the SA refuse for a moment, so a refusal ends only its own answer. If the whole class is refused
    // for good, nothing confirms it, and it lapses.
    if (is_conclusive)
        state.served = state.stable.latest();
    state.next_audit_at = std::max(state.next_audit_at, coarse_now() + retry_pause());
    publish(audit_class_of(key), state);
}

Auditor::Class& Auditor::class_of(const QueryKey& key)
{
    const QueryKey audit_class = audit_class_of(key);
    if (classes_.size() >= max_classes && !classes_.contains(audit_class))
        classes_.erase(std::ranges::min_element(classes_, {}, [](const auto& entry) {
            return entry.second.waiting_since.value_or(entry.second.served.until);
        }));
    return classes_[audit_class];
}

void Auditor::confirm(const QueryKey& key, StablePeriods::Period period)
{
    Class& state = class_of(key);
    state.stable.add(period);
    state.served = state.stable.latest();
    state.next_audit_at = 0;
    publish(audit_class_of(key), state);
}

// Silence proves nothing, so connections go on being made through a failover.
void Auditor::serve_through_silence(const QueryKey& audit_class, Class& state)
{
    const Millis now = coarse_now();
    state.served = {-forever, now};
    state.waiting_since.reset();
    state.next_audit_at = now + retry_pause();
    publish(audit_class, state);
    port_.tell_services(&Service::store_updated);
}

void Auditor::publish(const QueryKey& audit_class, const Class& state)
{
    const Millis due = state.served.until + (state.is_silent() ? 0 : port_.store().policy().audit_age);
    const Millis lapses = state.served.until + port_.config().audit_interval;
    port_.store().confirm(audit_class, state.served.from,
                          state.waiting_since ? lapses : std::clamp(state.next_audit_at, due, lapses));
}

Millis Auditor::retry_pause() const
{
    return std::min(max_retry_pause, port_.config().audit_interval / 8);
}

void Auditor::send_probe(SlProbe probe)
{
    ++probe.sent;
    const SaRequest request{.mad = probe.asked.request(),
                            .route = probe.asked.route(),
                            .timeout = silence,
                            .budget = silence,
                            .send_only_once = true};
    probe_.start(request, [this, probe](const SaReply& reply) mutable {
        const bool has_path = reply.is_answered() && reply.mad.record_count() > 0;
        if (has_path && std::exchange(probe.last_sl, sl_in(reply.mad)) != sl_in(reply.mad))
            ++probe.changes;
        if (has_path && probe.changes < changes_of_random_sl && probe.sent < sl_probes)
            return send_probe(probe);

        // Audits of other classes may have been waiting for this too.
        for (auto& [audit_class, state] : classes_)
            if (std::exchange(state.waiting_since, {}))
                publish(audit_class, state);
        port_.tell_services(&Service::store_updated);
        if (probe.changes < changes_of_random_sl)
            return flush(probe.asked, probe.key);
        log("{}: the SA chooses a path's SL at random, so audits do not compare it", port_.name());
        port_.store().ignore_sl_until(coarse_now() + port_.config().max_age);
        confirm(probe.key, {probe.cached_at, reply.asked_at});
    });
}

void Auditor::flush(const QueryKey& asked, const QueryKey& key)
{
    ++mismatches_;
    log_warning("{}: the SA has changed an answer without notice; flushing", port_.name());
    port_.tell_services(&Service::audit_failed, asked, key);
    port_.store().flush();
}

void Auditor::port_was_reset()
{
    probe_.cancel();
    classes_.clear();
    port_.store().ignore_sl_until(0);
}

void Auditor::reconfigured()
{
    for (const auto& [audit_class, state] : classes_)
        publish(audit_class, state);
}

void Auditor::tick()
{
    const Millis now = coarse_now();
    for (auto& [audit_class, state] : classes_)
        if (state.waiting_since && now - *state.waiting_since >= silence && !probe_.is_pending())
            serve_through_silence(audit_class, state);
    const Millis oldest = now - port_.store().policy().max_served_age() - port_.config().audit_interval;
    std::erase_if(classes_, [&](const auto& entry) {
        return !entry.second.waiting_since && entry.second.served.until < oldest && entry.second.next_audit_at < now;
    });
}

void Auditor::describe(nlohmann::json& port) const
{
    port["signals"]["audit"] =
        coarse_now() - port_.store().latest_asked_at() < port_.config().audit_interval ? "live" : "idle";
    port["audits"] = audits_;
    port["audit_mismatches"] = mismatches_;
}

} // namespace sacache
