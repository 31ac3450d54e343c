#include "agent/activity/client_logs.hpp"

namespace sacache {
namespace {

// Past these a request is recorded without its end.
constexpr Millis max_wait_for_end = 10'000;
constexpr Millis max_wait_for_kernel = 1'000;
constexpr std::size_t max_waiting_of_client = 4'096;
constexpr std::size_t max_waiting_of_port = 32'768;

WireRequests::Sender sender_of(const Connection& connection)
{
    return {connection.caller(), connection.peer().pid, connection.id()};
}

// What librdmacm's route and the kernel's query for it have in common.
std::uint64_t route_id(PathView path)
{
    return hash_bytes(path.dgid().bytes, path.service_id());
}

bool leaves_to_kernel(const Connection& connection)
{
    return connection.caller().origin == Origin::rdmacm;
}

} // namespace

void ClientLogs::read_all()
{
    for (Connection* connection : port_.connections())
        read(*connection);
}

void ClientLogs::read(Connection& connection)
{
    Reading& reading = readings_[&connection];
    const Caller& caller = connection.caller();
    // Before the log, which then has an entry for each request that these count.
    const Counters counters = connection.own_counters();

    if (const RequestLog* log = connection.log()) {
        const std::uint64_t first = reading.next_entry;
        std::uint64_t count = 0;
        for (LogEntry entry; count < RequestLog::capacity && log->read(reading.next_entry, entry); ++count)
            take(connection, reading, entry);
        if (const std::uint64_t lost = reading.next_entry - first - count)
            recorder_.tracers().lose(caller, connection.peer().pid, lost);
    }

    const auto count_new = [&](Verdict verdict, std::uint64_t Counters::*counter) {
        const std::uint64_t added = std::max(counters.*counter, reading.counted.*counter) - reading.counted.*counter;
        reading.counted.*counter += added;
        if (added > 0)
            recorder_.counts().add(caller, RequestCounts::Counts::of(verdict, added));
        return added;
    };
    count_new(Verdict::hit, &Counters::hits);
    if (const std::uint64_t unrecorded = count_new(Verdict::passed, &Counters::passed))
        recorder_.counts().add_at_sa(caller.user, "unknown", Reason::unrecorded, "", unrecorded);
}

void ClientLogs::take(Connection& connection, Reading& reading, const LogEntry& entry)
{
    if (entry.kind == LogEntry::Kind::hit)
        return recorder_.trace_hit({.caller = connection.caller(),
                                    .pid = connection.peer().pid,
                                    .request = MadView(entry.mad),
                                    .route = entry.route,
                                    .sent_at = entry.time,
                                    .latency = std::clamp<Nanos>(entry.duration, 0, max_wait_for_end * 1'000'000)});

    if (entry.kind == LogEntry::Kind::ended) {
        if (const auto found = reading.waiting.find(entry.transaction); found != reading.waiting.end()) {
            wire_.record(sender_of(connection), found->second.sent, &entry);
            reading.waiting.erase(found);
            --waiting_count_;
        }
        return;
    }

    ++reading.counted.passed;
    const bool awaits_kernel = leaves_to_kernel(connection) && port_.config().netlink;
    if ((entry.transaction == 0 && !awaits_kernel) || reading.waiting.size() >= max_waiting_of_client ||
        waiting_count_ >= max_waiting_of_port)
        return wire_.record(sender_of(connection), entry);
    const auto record = MadView(entry.mad).record<RecordWords>();
    reading.waiting.emplace(awaits_kernel ? route_id(PathView(record)) : entry.transaction,
                            Waiting{entry, port_.loop().now()});
    ++waiting_count_;
}

void ClientLogs::record_waiting(Connection& connection, Reading& reading, Millis since_before)
{
    std::vector<LogEntry> overdue;
    waiting_count_ -= std::erase_if(reading.waiting, [&](const auto& each) {
        if (each.second.since < since_before)
            overdue.push_back(each.second.sent);
        return each.second.since < since_before;
    });
    std::ranges::sort(overdue, {}, &LogEntry::time);
    for (const LogEntry& sent : overdue)
        wire_.record(sender_of(connection), sent);
}

bool ClientLogs::is_observed_route(const QueryKey& asked)
{
    for (Connection* connection : port_.connections()) {
        if (!leaves_to_kernel(*connection))
            continue;
        read(*connection);
        auto& waiting = readings_[connection].waiting;
        const auto found = waiting.find(route_id(asked.path()));
        if (found == waiting.end())
            continue;
        const LogEntry sent = waiting.extract(found).mapped().sent;
        --waiting_count_;
        const bool is_observed = wire_.is_observed(connection->caller(), sent);
        if (is_observed)
            wire_.record(sender_of(*connection), sent);
        return is_observed;
    }
    return false;
}

void ClientLogs::kernel_passed(const PathQuery& query)
{
    const SaPacket mad = query.request(UMAD_METHOD_GET);
    LogEntry sent{.time = time_of_day(), .route = port_.state().default_route()};
    sent.set_mad(MadView(mad));
    wire_.record({Caller{.origin = Origin::kernel}}, sent);
}

bool ClientLogs::handle(Connection& connection, const Message& message)
{
    if (message.type == MessageType::read_log) {
        read(connection);
        return true;
    }

    // Such a client cannot read the policy either, so it submits what is observed, and sends it itself when declined.
    Submission submission;
    if (connection.log() || (message.type != MessageType::query && message.type != MessageType::membership) ||
        !decode(message.body, submission))
        return false;
    LogEntry sent{.time = time_of_day(),
                  .max_age = submission.max_age,
                  .route = port_.state().route_to_sa(submission.address).value_or(Route{}),
                  .flags = static_cast<std::uint8_t>(submission.flags & Submission::refresh ? LogEntry::refresh : 0)};
    sent.set_mad(MadView(submission.mad));
    // A leave of what was joined before the rule came stays with the agent.
    const bool is_counted_leave = MadView(submission.mad).method() == UMAD_SA_METHOD_DELETE && submission.token != 0;
    if (!is_counted_leave && wire_.is_observed(connection.caller(), sent)) {
        ++readings_[&connection].counted.passed;
        wire_.record(sender_of(connection), sent);
    }
    return false;
}

void ClientLogs::disconnected(Connection& connection)
{
    read(connection);
    record_waiting(connection, readings_[&connection], forever);
    readings_.erase(&connection);
    wire_.holder_ended(sender_of(connection).holder);
}

void ClientLogs::tick()
{
    for (Connection* connection : port_.connections()) {
        read(*connection);
        const Millis max_wait = leaves_to_kernel(*connection) ? max_wait_for_kernel : max_wait_for_end;
        record_waiting(*connection, readings_[connection], port_.loop().now() - max_wait);
    }
}

} // namespace sacache
