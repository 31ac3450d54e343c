#include "agent/paths/queries.hpp"

#include "base/random.hpp"

namespace sacache {
namespace {

// A caller who would wait longer is carried from flight to flight.
constexpr Millis max_query_time = 60'000;
constexpr Millis max_budget = forever / 2;

} // namespace

Queries::Waiter::Waiter(Queries& queries, WaiterId id, Connection& from, std::uint64_t message,
                        const Submission& submitted)
    : connection(from), message_id(message), submission(submitted),
      // One more, because the clock is read in whole milliseconds and a timeout must not come early.
      deadline(queries.port_.loop().now() + std::clamp<Millis>(submitted.budget, 0, max_budget) + 1),
      timer(queries.port_.loop(), [&queries, id] { queries.timer_expired(id); })
{
    submission.timeout = std::clamp<Millis>(submission.timeout, 1, max_query_time);
    ++connection.account()->queries;
}

Queries::Queries(ServedPort& port, Subscriptions& subscriptions, Auditor& auditor, Replicator& replicator)
    : port_(port), subscriptions_(subscriptions), auditor_(auditor), replicator_(replicator),
      joinable_(0, KeyHash{random_word()})
{
}

bool Queries::handle(Connection& connection, const Message& message)
{
    if (message.type != MessageType::query)
        return false;
    Submission submission;
    if (!decode(message.body, submission)) {
        connection.refuse("a query of the wrong size");
        return true;
    }

    // The client has checked all this too, but perhaps against an older state, and it is not trusted.
    const auto route = port_.state().route_to_sa(submission.address);
    QueryKey key;
    const bool cacheable = route && keys_.make(MadView(submission.mad), *route, key) && key.is_cacheable(port_.state());
    const Decision decision = cacheable ? port_.decide(connection.caller(), key) : Decision{Mode::off};
    if (decision.uses_wire() || connection.account()->queries >= port_.config().max_queries) {
        connection.send(MessageType::declined, message.id);
        return true;
    }

    const WaiterId id{connection.id(), next_waiter_++};
    Waiter& waiter = waiters_.try_emplace(id, *this, id, connection, message.id, submission).first->second;
    waiter.key = key;
    if (decision.mode == Mode::cached && !(submission.flags & Submission::refresh))
        waiter.max_age = std::clamp<Millis>(submission.max_age, 0, decision.max_age);
    advance(id, Waiter::Stage::new_one);
    return true;
}

void Queries::disconnected(Connection& connection)
{
    for (auto next = waiters_.lower_bound({connection.id(), 0});
         next != waiters_.end() && next->first.first == connection.id();)
        give_up(next++->first);
}

// Does nothing if the asker has moved on from that stage, or has gone.
void Queries::advance(WaiterId id, Waiter::Stage from)
{
    using Stage = Waiter::Stage;
    const auto found = waiters_.find(id);
    if (found == waiters_.end() || found->second.stage != from)
        return;
    Waiter& waiter = found->second;
    const bool may_use_store = waiter.max_age > 0;

    if (from == Stage::new_one && auditor_.must_audit_first(wait_in(id, waiter, Stage::awaiting_audit)) &&
        may_use_store)
        return;
    if (may_use_store && answer_from_store(waiter)) {
        ++(from == Stage::awaiting_replica ? waiter.connection.stats().merged : waiter.connection.stats().hits);
        waiters_.erase(found);
        return;
    }
    if (may_use_store && from != Stage::awaiting_replica && !joinable_.contains(waiter.key) &&
        replicator_.is_coming_for(waiter.key, wait_in(id, waiter, Stage::awaiting_replica)))
        return;
    ask_sa(id, waiter);
}

// Returns what ends the wait. Half of the caller's timeout ends it too, which leaves time to ask the SA.
std::function<void()> Queries::wait_in(WaiterId id, Waiter& waiter, Waiter::Stage stage)
{
    waiter.stage = stage;
    waiter.timer.start_in(std::min(waiter.submission.timeout, waiter.deadline - port_.loop().now()) / 2);
    return [this, id, stage] { advance(id, stage); };
}

bool Queries::answer_from_store(Waiter& waiter)
{
    Answer answer;
    Store& store = port_.store();
    const Millis oldest = coarse_now() - waiter.max_age;
    auto response = store.render(waiter.key, MadView(waiter.submission.mad), oldest, answer);
    if (response.empty() && store.learn_from_shared(waiter.key, oldest, port_.transport().traits().pads_responses))
        response = store.render(waiter.key, MadView(waiter.submission.mad), oldest, answer);
    if (!response.empty())
        waiter.connection.send_answer(waiter.message_id, {answer.framing.sl, answer.framing.path_bits}, response);
    return !response.empty();
}

void Queries::ask_sa(WaiterId id, Waiter& waiter)
{
    const Millis now = port_.loop().now();
    const Millis deadline = std::min(waiter.deadline, now + max_query_time);
    const bool is_counted = waiter.stage == Waiter::Stage::awaiting_sa;
    waiter.stage = Waiter::Stage::awaiting_sa;
    waiter.timer.start_at(waiter.deadline);

    if (const auto found = joinable_.find(waiter.key); found != joinable_.end()) {
        PendingQuery& pending = *found->second;
        // One that set off before an invalidation may bring back what was invalidated.
        if (now - pending.started_at < waiter.max_age &&
            !port_.store().invalidations().invalidated_since(pending.epoch, waiter.key.gid())) {
            pending.waiters.insert(id);
            waiter.query = &pending;
            pending.call.add_waiter(std::min(deadline, pending.started_at + 2 * max_query_time),
                                    waiter.submission.timeout);
            waiter.connection.stats().merged += !is_counted;
            return;
        }
    }

    subscriptions_.need(waiter.key.type().topic);
    const SaRequest request{.mad = waiter.key.request(),
                            .route = waiter.key.route(),
                            .timeout = waiter.submission.timeout,
                            .budget = deadline - now,
                            .lane = waiter.connection.id(),
                            .retry_when_busy = (waiter.submission.flags & Submission::retry_when_busy) != 0,
                            .for_caller = true};
    PendingQuery& pending = pending_.emplace_front(port_.sa());
    pending.place = pending_.begin();
    pending.key = waiter.key;
    pending.epoch = port_.store().epoch();
    pending.started_at = now;
    pending.waiters = {id};
    pending.call.start(request, [this, &pending](const SaReply& reply) { on_response(pending, reply); });
    joinable_[waiter.key] = waiter.query = &pending;
    waiter.connection.stats().misses += !is_counted;
}

void Queries::stop_merging(const PendingQuery& pending)
{
    if (const auto found = joinable_.find(pending.key); found != joinable_.end() && found->second == &pending)
        joinable_.erase(found);
}

void Queries::on_response(PendingQuery& pending, const SaReply& reply)
{
    stop_merging(pending);
    // Stored first, so that a client's next lookup is a hit.
    if (reply.is_answered() && !(port_.transport().is_cut(reply.mad) && reply.mad.status() == 0))
        port_.store().learn(pending.key, reply.mad, reply.from, reply.asked_at, pending.epoch);

    const SaPacket asked = pending.key.request();
    for (const WaiterId& id : pending.waiters) {
        Waiter& waiter = waiters_.at(id);
        if (reply.is_answered() && !(reply.mad.is_busy() && (waiter.submission.flags & Submission::retry_when_busy))) {
            std::vector<std::uint8_t> response(reply.mad.bytes().begin(), reply.mad.bytes().end());
            readdress(response, asked, waiter.submission.mad);
            waiter.connection.send_answer(waiter.message_id, {reply.from.sl, reply.from.path_bits}, response);
        } else if (reply.is_unsendable()) {
            waiter.connection.send(MessageType::declined, waiter.message_id);
        } else if (port_.loop().now() < waiter.deadline) {
            ask_sa(id, waiter);
            continue;
        } else {
            waiter.connection.send(MessageType::timed_out, waiter.message_id);
        }
        waiters_.erase(id);
    }
    pending_.erase(pending.place);
}

void Queries::timer_expired(WaiterId id)
{
    const Waiter& waiter = waiters_.at(id);
    if (waiter.stage != Waiter::Stage::awaiting_sa)
        return advance(id, waiter.stage);
    waiter.connection.send(MessageType::timed_out, waiter.message_id);
    give_up(id);
}

// A sent query stays pending after its last waiter has gone, since its answer is still worth storing.
void Queries::give_up(WaiterId id)
{
    PendingQuery* pending = waiters_.at(id).query;
    waiters_.erase(id);
    if (pending && pending->waiters.erase(id) && pending->waiters.empty() && !pending->call.was_sent()) {
        stop_merging(*pending);
        pending_.erase(pending->place);
    }
}

} // namespace sacache
