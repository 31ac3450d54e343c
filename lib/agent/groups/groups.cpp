#include "agent/groups/groups.hpp"

#include "agent/core/log.hpp"
#include "agent/groups/listing.hpp"
#include "client/membership_change.hpp"

#include <nlohmann/json.hpp>

namespace sacache {
namespace {

constexpr Millis holder_check_interval = 250;
// The kernel announces that a file is closed just before it releases the file's lock.
constexpr Millis check_after_close = 5;
// That can be much later on a busy host, so the checks go on for this long.
constexpr Millis polling_after_close = 2'000;
constexpr Millis membership_check_interval = 10'000;
constexpr Millis membership_check_budget = 3'000;
constexpr Millis max_request_budget = forever / 2;

JournalContents recover_journal(const ServedPort& port)
{
    JournalContents contents = read_journal(port.file_access().directory, port.state().guid);
    if (!contents.damage.empty())
        log("{}: {} is damaged: {}; using its valid entries and the hold files", port.name(),
            journal_file.name(port.state().guid).text, contents.damage);
    return contents;
}

GroupOutcome outcome_of(const MemberRequest& request, const SaReply& reply)
{
    // A leave that has missed its deadline goes out as a Get.
    const bool was_voided = reply.is_answered() && request.is_leave() && reply.mad.method() == UMAD_METHOD_GET_RESP;
    if (reply.is_answered() && !was_voided)
        return {GroupOutcome::Kind::answered, reply.mad.status(), reply.mad.record<Member>()};
    const bool had_no_effect = was_voided ? reply.times_sent == 1 : reply.times_sent == 0;
    return {had_no_effect ? GroupOutcome::Kind::declined : GroupOutcome::Kind::timed_out};
}

} // namespace

Groups::Groups(ServedPort& port, Recorder& recorder) : Groups(port, recorder, recover_journal(port)) {}

Groups::Groups(ServedPort& port, Recorder& recorder, const JournalContents& recorded)
    : port_(port), recorder_(recorder), journal_(port.file_access(), port.state().guid, recorded.state),
      ledger_(*this, recorded.state),
      holders_(port.loop(), port.file_access(), port.config(), port.state().guid, journal_, ledger_, recorded.has_gaps,
               [this](bool was_closed) { schedule_check(was_closed); }),
      ledger_timer_(port.loop(),
                    [this] {
                        holders_.read_notes();
                        run_ledger();
                    }),
      holders_timer_(port.loop(), [this] { check_holders(); }), unlock_timer_(port.loop(), [this] {
          holders_.unlock();
          run_ledger();
      })
{
    reconfigured();
    check_due_ = now() + check_pause();
    holders_timer_.start_in(0);
}

bool Groups::handle(Connection& connection, const Message& message)
{
    if (message.type != MessageType::membership)
        return false;
    Submission submission;
    if (!decode(message.body, submission)) {
        connection.refuse("a join or a leave of the wrong size");
        return true;
    }
    if (const auto refusal = submit(connection, message.id, submission))
        connection.send(*refusal, message.id);
    run_ledger();
    return true;
}

// Returns the reply to a request that the ledger is not given.
std::optional<MessageType> Groups::submit(Connection& connection, std::uint64_t message_id,
                                          const Submission& submission)
{
    const MadView mad(submission.mad);
    const auto asked = membership_change_in(mad, port_.state());
    const auto route = port_.state().route_to_sa(submission.address);
    if (!asked || !route || !mad.is_plain_sa_request() || connection.account()->queries >= port_.config().max_queries)
        return MessageType::declined;
    const Mode mode = port_.decide(connection.caller(), policy_key_of(*asked, *route)).mode;
    if (bypasses_cache(mode) && (asked->is_join() || submission.token == 0))
        return MessageType::uncounted;

    const HolderState* holder =
        holders_.identify(HolderId{submission.token}, connection.peer(), connection.caller().program, asked->is_join());
    if (!holder && asked->is_join())
        return MessageType::holder_unknown;
    if (holder && holders_.is_superseded(holder->id, asked->member.mgid(), submission.serial))
        return MessageType::declined;

    waiters_[++next_request_] = {
        connection.weak_from_this(), connection.id(), connection.account(), message_id, submission.mad, *route};
    ++connection.account()->queries;
    ledger_.submit({.id = next_request_,
                    .asked = *asked,
                    .route = *route,
                    .holder = holder ? holder->id : HolderId{},
                    .user = connection.peer().user,
                    .serial = submission.serial,
                    .timeout = std::clamp<Millis>(submission.timeout, 1, max_request_budget),
                    // One more, because the clock is read in whole milliseconds and a timeout must not come early.
                    .deadline = now() + std::clamp<Millis>(submission.budget, 0, max_request_budget) + 1,
                    .refresh = mode == Mode::refresh || (submission.flags & Submission::refresh),
                    .was_held = (submission.flags & MembershipTicket::was_held) != 0});
    schedule_check(false);
    return {};
}

void Groups::answer(std::uint64_t request, const GroupOutcome& outcome)
{
    const Waiter waiter = waiters_.extract(request).mapped();
    --waiter.account->queries;
    const auto connection = waiter.connection.lock();
    if (!connection)
        return;
    if (outcome.kind == GroupOutcome::Kind::declined)
        return connection->send(MessageType::declined, waiter.message_id);
    const bool is_answered = outcome.kind == GroupOutcome::Kind::answered;
    const auto response = MemberResponse::to(MadView(waiter.mad), port_.state(), outcome.status, outcome.record,
                                             port_.transport().traits().pads_responses);
    if (is_answered)
        connection->send_answer(waiter.message_id, {waiter.route.sl, waiter.route.path_bits}, response.bytes());
    else
        connection->send(MessageType::timed_out, waiter.message_id);
    recorder_.answered({.caller = connection->caller(),
                        .pid = connection->peer().pid,
                        .request = MadView(waiter.mad),
                        .route = waiter.route,
                        .verdict = waiter.reason != Reason::none ? Verdict::miss
                                   : is_answered                 ? Verdict::hit
                                                                 : Verdict::merged,
                        .cause = {waiter.reason},
                        .sent_at = waiter.asked_at,
                        .latency = time_of_day() - waiter.asked_at,
                        .response = is_answered ? response.bytes() : Bytes{},
                        .error = is_answered ? 0 : ETIMEDOUT});
}

void Groups::start(const GroupTransaction& transaction)
{
    const auto waiter = waiters_.find(transaction.on_behalf_of);
    std::optional<Cause> cause;
    if (const auto connection = waiter == waiters_.end() ? nullptr : waiter->second.connection.lock();
        connection && transaction.request.method != UMAD_METHOD_GET) {
        waiter->second.reason = transaction.request.is_join() ? Reason::join : Reason::leave;
        cause = Cause{.reason = waiter->second.reason, .user = connection->peer().user};
    }
    calls_.start(
        {.mad = transaction.request.packet(),
         .route = usable(transaction.route),
         .timeout = transaction.timeout,
         .budget = transaction.budget,
         .lane = waiter == waiters_.end() ? 0 : waiter->second.connection_id,
         .retry_when_busy = false,
         .send_only_once = transaction.send_only_once,
         .for_caller = transaction.on_behalf_of != 0},
        [this, transaction](const SaReply& reply) { on_response(transaction, reply); },
        [this, transaction] { return send_deadline(transaction); }, cause);
}

// Every try of every transaction passes here. A leave may be sent only soon after all notes have been read.
Millis Groups::send_deadline(const GroupTransaction& transaction)
{
    if (!transaction.request.is_leave())
        return ledger_.may_send(transaction) ? forever : 0;
    const Millis deadline = precise_now() + max_leave_delay;
    unlock_timer_.start_in(0);
    return holders_.lock_for_leave(transaction.key) && ledger_.may_send(transaction) ? deadline : 0;
}

void Groups::on_response(const GroupTransaction& transaction, const SaReply& reply)
{
    const GroupOutcome outcome = outcome_of(transaction.request, reply);
    // It may have made or deleted the group, and its sender's next query must see that.
    const Gid mgid = (outcome.succeeded() ? outcome.record : transaction.request.member).mgid();
    if (transaction.request.method != UMAD_METHOD_GET && mgid.is_multicast() && !outcome.is_refusal()) {
        Store& store = port_.store();
        store.entries(Topic::groups) > 0 ? store.drop_now(mgid) : store.drop(mgid);
    }
    // The membership that the response shows may come from a join on the wire, so import the notes first.
    holders_.read_notes();
    ledger_.on_response(transaction, outcome);
    run_ledger();
}

Route Groups::usable(Route route) const
{
    return route != Route{} && port_.state().address_of_sa(route) ? route : port_.state().default_route();
}

void Groups::check_holders()
{
    holders_.read_notes();
    holders_.reap_exited();
    run_ledger();
    if (holders_.needs_polling() || (!holders_.is_empty() && now() < polls_until_))
        schedule_check(false);
}

void Groups::schedule_check(bool after_close)
{
    if (after_close)
        polls_until_ = now() + polling_after_close;
    if (!stopping_)
        holders_timer_.start_by(now() + (after_close ? check_after_close : holder_check_interval));
}

void Groups::run_ledger()
{
    if (const Millis next = ledger_.run(); next < forever && !stopping_)
        ledger_timer_.start_at(next);
    else
        ledger_timer_.cancel();
    for (const GroupTransaction& transaction : std::exchange(to_start_, {}))
        start(transaction);
}

void Groups::disconnected(Connection& /*connection*/)
{
    if (holders_.needs_polling())
        schedule_check(true);
}

void Groups::noticed(const Notice& notice)
{
    if (notice.trap == UMAD_SM_MGID_CREATED_TRAP)
        ledger_.group_was_created(notice.gid);
    else if (notice.trap == UMAD_SM_MGID_DESTROYED_TRAP)
        ledger_.group_was_deleted(notice.gid);
    else
        return;
    ledger_timer_.start_in(0);
}

void Groups::port_was_reset()
{
    ledger_.unconfirm_all();
    ledger_timer_.start_in(0);
}

void Groups::reconfigured()
{
    ledger_.set_max_holds(port_.config().max_holds);
}

void Groups::tick()
{
    journal_.maintain();
    if (holders_.maintain())
        check_holders();
    if (!port_.has_port_events())
        check_membership();
}

// The memberships stay, for the next agent. Only what is due now is left.
void Groups::stopping()
{
    stopping_ = true;
    holders_timer_.cancel();
    check_holders();
}

bool Groups::wants_notices(Topic topic) const
{
    return topic == Topic::groups && !journal_.state().holds.empty();
}

// A second less than the interval, since the check also waits for a tick.
Millis Groups::check_pause()
{
    return jitter(membership_check_interval * 3 / 4, membership_check_interval - 1'000);
}

// Without port events, an SM that restarts at its old LID shows only by what it has forgotten.
void Groups::check_membership()
{
    const auto membership = ledger_.oldest_membership();
    if (!membership && check_due_ != forever)
        check_due_ = now() + check_pause();
    if (!membership || now() < check_due_)
        return;
    check_due_ = forever;
    const auto probe = MemberRequest::probe(membership->mgid, port_gid());
    calls_.start({.mad = probe.packet(), .route = usable(membership->route), .budget = membership_check_budget},
                 [this, membership](const SaReply& reply) {
                     const bool is_conclusive = reply.is_answered() && ledger_.oldest_membership() == membership;
                     check_due_ = now() + (is_conclusive ? check_pause() : jitter(0, membership_check_budget));
                     if (is_conclusive && reply.mad.status() == status_no_records)
                         port_.reset("the SA has forgotten a membership, so the SM may have restarted");
                 });
}

bool Groups::control(Connection& connection, std::uint64_t id, const nlohmann::json& request)
{
    if (request.at("command") != "groups")
        return false;
    check_holders();
    connection.send_json(id, {{"groups", list_groups(journal_.state(), now())}});
    return true;
}

void Groups::describe(nlohmann::json& port) const
{
    const McastState& state = journal_.state();
    const auto is_broken = [&](const auto& entry) {
        const auto group = state.groups.find(entry.second.mgid);
        return group != state.groups.end() && entry.second.is_broken_in(group->second);
    };
    const auto is_in_use = [](const auto& entry) { return entry.second.is_in_use(); };
    const Ledger::Counts& counts = ledger_.counts();
    port["multicast"] = {{"groups", std::ranges::count_if(state.groups, is_in_use)},
                         {"holds", state.holds.size()},
                         {"broken_holds", std::ranges::count_if(state.holds, is_broken)},
                         {"local_joins", counts.local_joins},
                         {"local_leaves", counts.local_leaves},
                         {"sa_joins", counts.sa_joins},
                         {"sa_leaves", counts.sa_leaves},
                         {"rejoins", counts.rejoins},
                         {"journal_written", journal_.is_written()}};
}

} // namespace sacache
