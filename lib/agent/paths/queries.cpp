#include "agent/paths/queries.hpp"

#include "base/random.hpp"

namespace sacache {
namespace {

// For a caller who would wait longer, the query is started again.
constexpr Millis max_query_time = 60'000;
constexpr Millis max_budget = forever / 2;
// An audit's answer is still compared after an impatient caller has gone.
constexpr Millis min_audit_time = 8'000;

} // namespace

Queries::Waiter::Waiter(Queries& queries, WaiterId id, const Query& asked_for, Stats& counts, Done when_done)
    : query(asked_for), stats(&counts), done(std::move(when_done)),
      // One more, because the clock is read in whole milliseconds and a timeout must not come early.
      deadline(queries.port_.loop().now() + std::clamp<Millis>(query.budget, 0, max_budget) + 1),
      timer(queries.port_.loop(), [&queries, id] { queries.timer_expired(id); })
{
    query.timeout = std::clamp<Millis>(query.timeout, 1, max_query_time);
}

Queries::Queries(ServedPort& port, Subscriptions& subscriptions, Auditor& auditor, Replicator& replicator,
                 Sharing& sharing, Recorder& recorder)
    : port_(port), subscriptions_(subscriptions), auditor_(auditor), replicator_(replicator), sharing_(sharing),
      recorder_(recorder), joinable_(0, KeyHash{random_word()}), release_(port.loop(), [this] { release_waiters(); })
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
    const auto route = port_.state().route_to_sa(submission.address);
    // A query's token, unless it is zero, is the time from which its client may have given up on us.
    const bool is_abandoned = submission.token != 0 && std::cmp_greater(precise_now(), submission.token);
    if (!route || is_abandoned || connection.account()->queries >= port_.config().max_queries) {
        connection.send(MessageType::declined, message.id);
        return true;
    }

    ++connection.account()->queries;
    const Query query{.mad = submission.mad,
                      .route = *route,
                      .caller = connection.caller(),
                      .refresh = (submission.flags & Submission::refresh) != 0,
                      .retry_when_busy = (submission.flags & Submission::retry_when_busy) != 0,
                      .timeout = submission.timeout,
                      .budget = submission.budget,
                      .max_age = submission.max_age,
                      .lane = connection.id()};
    ask(query, connection.stats(), [this, &connection, id = message.id](const Result& result) {
        --connection.account()->queries;
        if (result.outcome != Result::Outcome::declined)
            record(result, connection.peer().pid);
        if (result.outcome == Result::Outcome::answered)
            return connection.send_answer(id, result.arrival, result.mad);
        connection.send(result.outcome == Result::Outcome::declined ? MessageType::declined : MessageType::timed_out,
                        id);
    });
    return true;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): try_emplace moves it.
void Queries::ask(const Query& query, Stats& stats, Done done)
{
    // A client has checked all this too, but perhaps against an older state, and it is not trusted.
    QueryKey asked;
    const bool cacheable = keys_.make(MadView(query.mad), query.route, asked) && asked.is_cacheable(port_.state());
    const Decision decision = cacheable ? port_.decide(query.caller, asked) : Decision{Mode::off};
    if (decision.uses_wire())
        return done({Result::Outcome::declined});

    const WaiterId id{query.lane, next_waiter_++};
    Waiter& waiter = waiters_.try_emplace(id, *this, id, query, stats, std::move(done)).first->second;
    waiter.asked = asked;
    if (decision.mode == Mode::refresh)
        waiter.cause = {Reason::refresh_rule, decision.rule};
    else if (query.refresh)
        waiter.cause = {Reason::refresh_caller};
    if (decision.mode == Mode::cached && !query.refresh)
        waiter.max_age = std::clamp<Millis>(query.max_age, 0, decision.max_age);
    advance(id, true);
}

void Queries::record(const Result& result, pid_t pid)
{
    recorder_.answered({.caller = result.query->caller,
                        .pid = pid,
                        .request = MadView(result.query->mad),
                        .route = result.query->route,
                        .verdict = result.verdict,
                        .cause = result.verdict == Verdict::miss ? result.cause : Cause{},
                        .sent_at = result.asked_at,
                        .latency = time_of_day() - result.asked_at,
                        .response = result.mad,
                        .error = result.outcome == Result::Outcome::timed_out ? ETIMEDOUT : 0});
}

std::size_t Queries::cancel(std::uint64_t lane)
{
    std::size_t count = 0;
    for (auto next = waiters_.lower_bound({lane, 0}); next != waiters_.end() && next->first.first == lane; ++count) {
        detach(next->first, next->second);
        next = waiters_.erase(next);
    }
    return count;
}

// Answers the waiter from the store, holds it back, or sends it to the SA.
void Queries::advance(WaiterId id, bool may_hold)
{
    Waiter& waiter = waiters_.at(id);
    waiter.key = sharing_.equivalence().shared_key(waiter.asked);
    if (waiter.max_age == 0)
        return wait_for_sa(id, waiter, Purpose::refresh);
    may_hold = may_hold && waiter.query.may_ask_sa && !joinable_.contains(waiter.key);

    Answer answer;
    const auto response = render(waiter, answer);
    if (response.empty()) {
        if (may_hold && sharing_.should_hold(waiter.asked, waiter.max_age))
            return hold(id, waiter);
        waiter.awaits_table = may_hold && replicator_.should_hold(waiter.key, !held_.empty());
        return waiter.awaits_table ? hold(id, waiter) : wait_for_sa(id, waiter, Purpose::miss);
    }
    const Auditor::Status status = auditor_.status_of(waiter.key, answer.asked_at);
    if (status == Auditor::Status::lapsed)
        return may_hold && auditor_.should_hold(waiter.key) ? hold(id, waiter)
                                                            : wait_for_sa(id, waiter, Purpose::audit);
    const bool audits = status == Auditor::Status::due && waiter.query.may_ask_sa;
    if (audits)
        send(waiter, Purpose::audit, waiter.deadline);
    count(waiter, audits ? Verdict::miss : waiter.awaits_table ? Verdict::merged : Verdict::hit);
    finish(id, answer, response);
}

// The cached response, whatever its audit. Empty if there is none that is young enough.
std::vector<std::uint8_t> Queries::render(const Waiter& waiter, Answer& answer)
{
    Store& store = port_.store();
    const Millis oldest = coarse_now() - waiter.max_age;
    // The equivalence may have changed while it waited.
    const QueryKey key = sharing_.equivalence().shared_key(waiter.asked);
    auto response = store.render(key, MadView(waiter.query.mad), oldest, answer);
    if (response.empty() && store.learn_from_shared(key, oldest, port_.transport().traits().pads_responses))
        response = store.render(key, MadView(waiter.query.mad), oldest, answer);
    return response;
}

void Queries::hold(WaiterId id, Waiter& waiter)
{
    if (!held_.insert(id).second)
        return;
    waiter.held_at = port_.loop().now();
    waiter.timer.start_in(std::min(max_delay, waiter.query.timeout / 8));
}

void Queries::wait_for_sa(WaiterId id, Waiter& waiter, Purpose purpose)
{
    const Millis now = port_.loop().now();
    detach(id, waiter);
    // The SA gets all the time that it would have had on the wire.
    waiter.deadline += now - std::exchange(waiter.held_at, {}).value_or(now);
    const Millis left = waiter.deadline - now;
    waiter.timer.start_in(purpose == Purpose::audit ? std::min(Auditor::silence, left - left / 8) : left);

    const Millis deadline = std::min(waiter.deadline, now + max_query_time);
    PendingQuery* joined = joinable_for(waiter, purpose);
    if (!joined && !waiter.query.may_ask_sa)
        return finish(id, {Result::Outcome::declined});
    if (joined)
        joined->call.add_waiter(std::min(deadline, joined->started_at + 2 * max_query_time), waiter.query.timeout);
    waiter.pending = joined ? joined : &send(waiter, purpose, deadline);
    waiter.pending->waiters.insert(id);
    count(waiter, joined ? Verdict::merged : Verdict::miss);
}

Queries::PendingQuery* Queries::joinable_for(const Waiter& waiter, Purpose purpose) const
{
    const auto found = joinable_.find(waiter.key);
    if (found == joinable_.end())
        return nullptr;
    PendingQuery& pending = *found->second;
    // An audit is sent only once, which is enough only for those who have a cached answer to fall back on. And a query
    // that was sent before an invalidation may bring back what was invalidated.
    const bool serves = (pending.purpose == Purpose::audit) == (purpose == Purpose::audit) &&
                        port_.loop().now() - pending.started_at < waiter.max_age &&
                        !port_.store().invalidations().invalidated_since(pending.epoch, waiter.key.gid());
    return serves ? &pending : nullptr;
}

Cause Queries::cause_of(const Waiter& waiter, Purpose purpose) const
{
    const uid_t user = waiter.query.caller.user;
    if (waiter.cause.reason == Reason::refresh_rule || waiter.cause.reason == Reason::refresh_caller)
        return {waiter.cause.reason, waiter.cause.rule, user};
    // For a caller who accepts a cached answer, that purpose means that an earlier query has come to nothing.
    if (purpose == Purpose::refresh && waiter.max_age > 0)
        return {.reason = Reason::retry, .user = user};
    const Millis oldest = coarse_now() - waiter.max_age;
    return {.reason = purpose == Purpose::audit ? Reason::audit : history_.why_missing(waiter.key, oldest),
            .user = user};
}

Queries::PendingQuery& Queries::send(Waiter& waiter, Purpose purpose, Millis deadline)
{
    if (port_.store().policy().may_serve(waiter.asked))
        subscriptions_.need(waiter.key.type().topic);
    const bool is_audit = purpose == Purpose::audit;
    PendingQuery& pending = pending_.emplace_front(port_.sa());
    pending.place = pending_.begin();
    pending.call.set_cause(waiter.cause = cause_of(waiter, purpose));
    pending.asked = waiter.asked;
    pending.key = waiter.key;
    pending.purpose = purpose;
    pending.is_awaited = is_audit && auditor_.begin(waiter.key);
    pending.is_counted = purpose == Purpose::miss && replicator_.miss_sent(waiter.key);
    pending.epoch = port_.store().epoch();
    pending.started_at = port_.loop().now();

    const Millis budget = std::min(deadline - pending.started_at, max_query_time);
    const SaRequest request{.mad = waiter.asked.request(),
                            .route = waiter.asked.route(),
                            .timeout = waiter.query.timeout,
                            .budget = pending.is_awaited ? std::max(budget, min_audit_time) : budget,
                            .lane = waiter.query.lane,
                            .retry_when_busy = waiter.query.retry_when_busy,
                            .send_only_once = is_audit,
                            .for_caller = true};
    pending.call.start(request, [this, &pending](const SaReply& reply) { on_response(pending, reply); });
    return *(joinable_[waiter.key] = &pending);
}

void Queries::on_response(PendingQuery& pending, const SaReply& reply)
{
    // Stored first, so that a client's next lookup is a hit.
    learn(pending, reply);
    const SaPacket asked = pending.asked.request();
    const QueryKey answered = pending.asked;
    const bool was_audit = pending.purpose == Purpose::audit;
    const std::set<WaiterId> ids = std::move(pending.waiters);
    for (const WaiterId& id : ids)
        waiters_.at(id).pending = nullptr;
    retire(pending, &reply);

    const bool is_busy = reply.is_answered() && reply.mad.is_busy();
    for (const WaiterId& id : ids) {
        // A callback may have cancelled it.
        const auto found = waiters_.find(id);
        if (found == waiters_.end())
            continue;
        Waiter& waiter = found->second;
        const Equivalence& equivalence = sharing_.equivalence();
        if (reply.is_unsendable()) {
            finish(id, {Result::Outcome::declined});
        } else if (equivalence.shared_key(waiter.asked) != equivalence.shared_key(answered)) {
            // The sharing has ended since it joined this query.
            advance(id, false);
        } else if (was_audit && (is_busy || !reply.is_answered()) && answer_despite_silence(id)) {
            continue;
        } else if (reply.is_answered() && !(is_busy && waiter.query.retry_when_busy)) {
            std::vector<std::uint8_t> response(reply.mad.bytes().begin(), reply.mad.bytes().end());
            readdress(response, asked, waiter.query.mad);
            finish(id, {Result::Outcome::answered, response, {reply.from.sl, reply.from.path_bits}});
        } else if (port_.loop().now() < waiter.deadline) {
            wait_for_sa(id, waiter, Purpose::refresh);
        } else {
            finish(id, {Result::Outcome::timed_out});
        }
    }
}

void Queries::learn(const PendingQuery& pending, const SaReply& reply)
{
    Store& store = port_.store();
    const bool is_cut = reply.succeeded() && port_.transport().is_cut(reply.mad);
    if (reply.times_sent > 0)
        history_.note(pending.key, {reply.asked_at, reply.is_answered() && reply.mad.record_count() > 0 && !is_cut},
                      port_.config().capacity);
    if (is_cut && pending.purpose == Purpose::audit)
        store.drop_answers([&](const QueryKey& key, const Subject&) { return key == pending.key; });

    sharing_.inspect(pending.asked, reply, pending.epoch);
    auditor_.judge(pending.asked, pending.key, reply, pending.purpose == Purpose::audit);
    if (reply.is_answered() && !is_cut)
        sharing_.learn(pending.asked, reply.mad, reply.from, reply.asked_at, pending.epoch,
                       store.policy().may_serve(pending.asked));
}

void Queries::timer_expired(WaiterId id)
{
    Waiter& waiter = waiters_.at(id);
    if (held_.contains(id))
        return advance(id, false);
    if (port_.loop().now() >= waiter.deadline)
        return finish(id, {Result::Outcome::timed_out});
    // It is an audit. If its cached answer has gone meanwhile, it has only the SA's to wait for.
    if (!answer_despite_silence(id))
        wait_for_sa(id, waiter, Purpose::refresh);
}

bool Queries::answer_despite_silence(WaiterId id)
{
    Answer answer;
    const auto response = render(waiters_.at(id), answer);
    if (!response.empty())
        finish(id, answer, response);
    return !response.empty();
}

void Queries::store_updated()
{
    store_has_more_ = true;
    release_.start_in(0);
}

void Queries::release_waiters()
{
    for (const WaiterId& id : std::set(held_))
        if (held_.contains(id))
            advance(id, true);
    if (!std::exchange(store_has_more_, false))
        return;

    std::vector<WaiterId> queued;
    for (const PendingQuery& pending : pending_)
        if (!pending.call.was_sent() && pending.purpose != Purpose::refresh)
            queued.insert(queued.end(), pending.waiters.begin(), pending.waiters.end());
    for (const WaiterId& id : queued)
        if (const auto found = waiters_.find(id); found != waiters_.end()) {
            Answer answer;
            const auto response = render(found->second, answer);
            if (!response.empty() && auditor_.status_of(found->second.key, answer.asked_at) != Auditor::Status::lapsed)
                finish(id, answer, response);
        }
}

// Only the first time, since a query has one heading.
void Queries::count(Waiter& waiter, Verdict verdict)
{
    Stats* stats = std::exchange(waiter.stats, nullptr);
    if (!stats)
        return;
    waiter.verdict = verdict;
    ++(verdict == Verdict::hit ? stats->hits : verdict == Verdict::merged ? stats->merged : stats->misses);
}

void Queries::finish(WaiterId id, Result result)
{
    const auto node = waiters_.extract(id);
    Waiter& waiter = node.mapped();
    detach(id, waiter);
    result.query = &waiter.query;
    result.asked_at = waiter.asked_at;
    result.verdict = waiter.verdict;
    result.cause = waiter.cause;
    waiter.done(result);
}

void Queries::finish(WaiterId id, const Answer& answer, Bytes response)
{
    finish(id, {Result::Outcome::answered, response, {answer.framing.sl, answer.framing.path_bits}});
}

// A sent query stays pending after its last waiter has gone, since its answer is still worth storing.
void Queries::detach(WaiterId id, Waiter& waiter)
{
    held_.erase(id);
    PendingQuery* pending = std::exchange(waiter.pending, nullptr);
    if (pending && pending->waiters.erase(id) && pending->waiters.empty() && !pending->call.was_sent() &&
        !pending->is_awaited)
        retire(*pending, nullptr);
}

void Queries::retire(PendingQuery& pending, const SaReply* reply)
{
    if (const auto found = joinable_.find(pending.key); found != joinable_.end() && found->second == &pending)
        joinable_.erase(found);
    if (pending.is_counted)
        replicator_.miss_ended(pending.key, reply);
    pending_.erase(pending.place);
    if (!held_.empty())
        release_.start_in(0);
}

} // namespace sacache
