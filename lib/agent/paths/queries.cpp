#include "agent/paths/queries.hpp"

#include "base/random.hpp"

namespace sacache {
namespace {

// A caller who would wait longer is carried from flight to flight.
constexpr Millis longest_flight = 60'000;
constexpr Millis longest_budget = forever / 2;

} // namespace

Queries::Asker::Asker(Queries& queries, AskerId id, Connection& from, std::uint64_t message,
                      const Submission& submitted)
    : connection(from), message_id(message), submission(submitted),
      // One more, because the clock is read in whole milliseconds and a timeout must not come early.
      deadline(queries.port_.loop().now() + std::clamp<Millis>(submitted.budget, 0, longest_budget) + 1),
      timer(queries.port_.loop(), [&queries, id] { queries.timer_expired(id); })
{
    submission.timeout = std::clamp<Millis>(submission.timeout, 1, longest_flight);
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

    const AskerId id{connection.id(), next_asker_++};
    Asker& asker = askers_.try_emplace(id, *this, id, connection, message.id, submission).first->second;
    asker.key = key;
    if (decision.mode == Mode::cached && !(submission.flags & Submission::refresh))
        asker.max_age = std::clamp<Millis>(submission.max_age, 0, decision.max_age);
    advance(id, Asker::Stage::new_one);
    return true;
}

void Queries::disconnected(Connection& connection)
{
    for (auto next = askers_.lower_bound({connection.id(), 0});
         next != askers_.end() && next->first.first == connection.id();)
        give_up(next++->first);
}

// Does nothing if the asker has moved on from that stage, or has gone.
void Queries::advance(AskerId id, Asker::Stage from)
{
    using Stage = Asker::Stage;
    const auto found = askers_.find(id);
    if (found == askers_.end() || found->second.stage != from)
        return;
    Asker& asker = found->second;
    const bool may_use_store = asker.max_age > 0;

    if (from == Stage::new_one && auditor_.must_audit_first(wait_in(id, asker, Stage::awaiting_audit)) && may_use_store)
        return;
    if (may_use_store && answer_from_store(asker)) {
        ++(from == Stage::awaiting_replica ? asker.connection.tally().merged : asker.connection.tally().hits);
        askers_.erase(found);
        return;
    }
    if (may_use_store && from != Stage::awaiting_replica && !joinable_.contains(asker.key) &&
        replicator_.is_coming_for(asker.key, wait_in(id, asker, Stage::awaiting_replica)))
        return;
    ask_sa(id, asker);
}

// Returns what ends the wait. Half of the caller's timeout ends it too, which leaves time to ask the SA.
std::function<void()> Queries::wait_in(AskerId id, Asker& asker, Asker::Stage stage)
{
    asker.stage = stage;
    asker.timer.start_in(std::min(asker.submission.timeout, asker.deadline - port_.loop().now()) / 2);
    return [this, id, stage] { advance(id, stage); };
}

bool Queries::answer_from_store(Asker& asker)
{
    Answer answer;
    Store& store = port_.store();
    const Millis oldest = coarse_now() - asker.max_age;
    auto response = store.render(asker.key, MadView(asker.submission.mad), oldest, answer);
    if (response.empty() && store.learn_from_shared(asker.key, oldest, !port_.device().is_simulated()))
        response = store.render(asker.key, MadView(asker.submission.mad), oldest, answer);
    if (!response.empty())
        asker.connection.send_answer(asker.message_id, {answer.framing.sl, answer.framing.path_bits}, response);
    return !response.empty();
}

void Queries::ask_sa(AskerId id, Asker& asker)
{
    const Millis now = port_.loop().now();
    const Millis deadline = std::min(asker.deadline, now + longest_flight);
    const bool is_counted = asker.stage == Asker::Stage::awaiting_sa;
    asker.stage = Asker::Stage::awaiting_sa;
    asker.timer.start_at(asker.deadline);

    if (const auto found = joinable_.find(asker.key); found != joinable_.end()) {
        Flight& flight = flights_.at(found->second);
        // One that set off before an invalidation may bring back what was invalidated.
        const bool names_gid = !asker.key.is_path() || (asker.key.mask & path_mask::dgid);
        const Gid about = !names_gid ? Gid{} : asker.key.is_path() ? asker.key.path().dgid() : asker.key.mgid();
        if (now - flight.started_at < asker.max_age &&
            !port_.store().invalidations().invalidated_since(flight.epoch, about)) {
            flight.askers.insert(id);
            asker.ticket = found->second;
            port_.sa().extend(asker.ticket, std::min(deadline, flight.started_at + 2 * longest_flight));
            asker.connection.tally().merged += !is_counted;
            return;
        }
    }

    subscriptions_.need(asker.key.is_path() ? Topic::ports : Topic::groups);
    const SaRequest request{.mad = asker.key.request(),
                            .route = asker.key.route(),
                            .timeout = asker.submission.timeout,
                            .budget = deadline - now,
                            .lane = asker.connection.id(),
                            .retry_when_busy = false};
    asker.ticket = port_.sa().ask(request, [this](const SaReply& reply) { landed(reply); });
    flights_[asker.ticket] = {asker.key, port_.store().epoch(), now, {id}};
    joinable_[asker.key] = asker.ticket;
    asker.connection.tally().misses += !is_counted;
}

Queries::Flight Queries::end_flight(SaClient::Ticket ticket)
{
    Flight flight = std::move(flights_.extract(ticket).mapped());
    if (const auto found = joinable_.find(flight.key); found != joinable_.end() && found->second == ticket)
        joinable_.erase(found);
    return flight;
}

void Queries::landed(const SaReply& reply)
{
    const Flight flight = end_flight(reply.ticket);
    // Stored first, so that a client's next lookup is a hit.
    if (reply.is_answered() && !(port_.device().garbles(reply.mad) && reply.mad.status() == 0))
        port_.store().learn(flight.key, reply.mad, reply.from, reply.asked_at, flight.epoch);

    const SaPacket asked = flight.key.request();
    for (const AskerId& id : flight.askers) {
        Asker& asker = askers_.at(id);
        if (reply.is_answered()) {
            std::vector<std::uint8_t> response(reply.mad.bytes().begin(), reply.mad.bytes().end());
            readdress(response, asked, asker.submission.mad);
            asker.connection.send_answer(asker.message_id, {reply.from.sl, reply.from.path_bits}, response);
        } else if (reply.outcome == SaReply::Outcome::unsendable) {
            asker.connection.send(MessageType::declined, asker.message_id);
        } else if (port_.loop().now() < asker.deadline) {
            ask_sa(id, asker);
            continue;
        } else {
            asker.connection.send(MessageType::timed_out, asker.message_id);
        }
        askers_.erase(id);
    }
}

void Queries::timer_expired(AskerId id)
{
    const Asker& asker = askers_.at(id);
    if (asker.stage != Asker::Stage::awaiting_sa)
        return advance(id, asker.stage);
    asker.connection.send(MessageType::timed_out, asker.message_id);
    give_up(id);
}

// A flight that has been sent goes on with nobody aboard, since its answer is still worth storing.
void Queries::give_up(AskerId id)
{
    const SaClient::Ticket ticket = askers_.at(id).ticket;
    askers_.erase(id);
    const auto found = flights_.find(ticket);
    if (found == flights_.end())
        return;
    found->second.askers.erase(id);
    if (found->second.askers.empty() && !port_.sa().was_sent(ticket)) {
        end_flight(ticket);
        port_.sa().cancel(ticket);
    }
}

} // namespace sacache
