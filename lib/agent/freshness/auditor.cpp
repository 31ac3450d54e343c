#include "agent/freshness/auditor.hpp"

#include "agent/core/log.hpp"
#include "agent/freshness/audit_sample.hpp"
#include "base/random.hpp"

#include <nlohmann/json.hpp>

namespace sacache {
namespace {

// No fewer than there can be replicas. What falls outside is dropped: asking again on use costs no more than an audit.
constexpr std::size_t max_audited_classes = 32;
static_assert(max_audited_classes >= max_replicas);

constexpr Millis audit_timeout = 500;
constexpr Millis audit_budget = 2'000;

} // namespace

Auditor::Auditor(ServedPort& port, Subscriptions& subscriptions)
    : port_(port), subscriptions_(subscriptions), checks_(port.sa()), timer_(port.loop(), [this] { interval_ended(); })
{
    schedule();
}

bool Auditor::must_audit_first(std::function<void()> then)
{
    was_asked_ = true;
    if (coarse_now() < audited_at_ + port_.config().audit_interval)
        return false;
    if (checks_.empty())
        start();
    if (checks_.empty())
        return false;
    waiting_.push_back(std::move(then));
    return true;
}

void Auditor::port_was_reset()
{
    checks_.cancel();
    started_at_ = coarse_now();
    finish();
}

void Auditor::reconfigured()
{
    schedule();
}

void Auditor::interval_ended()
{
    const bool in_use = was_asked_ || port_.lookups() != lookups_then_;
    if (in_use && checks_.empty())
        start();
}

void Auditor::start()
{
    Store& store = port_.store();
    started_at_ = coarse_now();
    lookups_then_ = port_.lookups();
    was_asked_ = false;

    AuditSample sample(audited_at_, random_word(), max_audited_classes);
    // An answer about the whole fabric is too costly to ask for again.
    if (const Cache* cache = store.cache()) {
        const auto offer = [&](const QueryKey& key, const Answer& answer) {
            if (key.names_destination())
                sample.offer(key, answer.asked_at);
        };
        cache->for_each_replicated(offer);
        if (store.table().size() > 0)
            cache->for_each_answer(offer);
    }
    store.drop_answers(
        [&](const QueryKey& key, const Subject&) { return !key.names_destination() || !sample.covers(key); });

    // Where no event announces an SM's restart, it shows in our subscriptions being gone.
    if (!port_.has_port_events() && subscriptions_.is_subscribed())
        check({make_subscriptions_query(port_.state().gid()), port_.state().default_route()},
              [this](const SaReply& reply) {
                  if (reply.succeeded() && reply.mad.record_count() == 0 && subscriptions_.is_subscribed())
                      port_.reset("the SM has restarted");
              });

    for (const QueryKey& key : sample.keys()) {
        subscriptions_.need(key.type().topic);
        check({key.request(), key.route()}, [this, key](const SaReply& reply) {
            if (port_.transport().is_cut(reply.mad) && reply.mad.status() == 0)
                return port_.store().drop_answers([&](const QueryKey& each, const Subject&) { return each == key; });
            if (port_.store().agrees_with(key, reply.mad))
                return;
            ++mismatches_;
            log("{}: the SA has changed an answer without notice; flushing", port_.name());
            port_.store().flush();
        });
    }
    if (checks_.empty())
        finish();
    else
        ++audits_;
}

// A silent SA proves nothing, so entries go on being served through a failover.
void Auditor::check(const SaRequest& request, const std::function<void(const SaReply&)>& judge)
{
    SaRequest timed = request;
    timed.timeout = audit_timeout;
    timed.budget = audit_budget;
    checks_.start(timed, [this, judge](const SaReply& reply) {
        if (reply.is_answered())
            judge(reply);
        if (checks_.empty())
            finish();
    });
}

void Auditor::finish()
{
    audited_at_ = started_at_;
    schedule();
    for (const auto& then : std::exchange(waiting_, {}))
        then();
}

void Auditor::schedule()
{
    const Millis interval = port_.config().audit_interval;
    port_.store().set_audit_due(audited_at_ + interval);
    // Early enough for a busy host's clients never to see the audit overdue.
    timer_.start_at(audited_at_ + port_.loop().jitter(interval * 8 / 10, interval * 19 / 20));
}

void Auditor::describe(nlohmann::json& port) const
{
    const bool is_current = coarse_now() < audited_at_ + port_.config().audit_interval;
    port["signals"]["audit"] = is_current || !checks_.empty() ? "live" : "idle";
    port["audits"] = audits_;
    port["audit_mismatches"] = mismatches_;
}

} // namespace sacache
