// The part of Client that writes its RequestLog.
#include "client/client.hpp"

#include "base/thread_guards.hpp"

namespace sacache {

void Client::log_sent(const WireRequest& request)
{
    const std::uint8_t of_mode = mode_ == Mode::observe   ? LogEntry::observing
                                 : mode_ == Mode::refresh ? LogEntry::refresh
                                                          : 0;
    LogEntry entry{.transaction = request.transaction,
                   .time = time_of_day(),
                   .max_age = request.max_age,
                   .route = request.route,
                   .flags = static_cast<std::uint8_t>(request.flags | of_mode)};
    entry.set_mad(request.mad);
    append(entry);
    // After the entry, so that the agent does not take this request for one whose entry was overwritten.
    store_relaxed(counters_->passed, counters_->passed + 1, __ATOMIC_RELEASE);
    remind_agent();
}

void Client::log_ended(std::uint64_t transaction, const SaReply& reply)
{
    LogEntry entry{.transaction = transaction,
                   .time = time_of_day(),
                   .error = static_cast<std::uint16_t>(-reply.error),
                   .times_sent = static_cast<std::uint16_t>(reply.times_sent),
                   .kind = LogEntry::Kind::ended};
    if (reply.is_answered())
        entry.set_mad(reply.mad);
    append(entry);
}

Client::Lookup Client::look_up_traced(const Plan& plan, const QueryKey& key, Millis now, Millis max_age,
                                      Answer& answer) const
{
    const Nanos began = time_of_day();
    if (!find(plan, key, now, max_age, answer))
        return Lookup::miss;
    LogEntry entry{.time = began, .duration = time_of_day() - began, .route = key.route(), .kind = LogEntry::Kind::hit};

    // The agent finds the response in its table.
    const QueryKey asked = key.is_path() ? plan.asked_qos.applied_to(key) : key;
    const SaPacket request = asked.request();
    entry.set_mad(MadView(request));
    append(entry);
    return Lookup::hit;
}

void Client::append(const LogEntry& entry) const
{
    if (log_)
        log_->write(++entries_logged_, entry);
}

// The agent looks at the log every second anyway, so this is only for a burst.
void Client::remind_agent()
{
    // With no table, the agent may be of a version that would hang up.
    if (entries_logged_ - reminded_at_ < RequestLog::capacity / 8 || !live_)
        return;
    const ErrnoCancelGuard errno_guard;
    reminded_at_ = entries_logged_;
    if (link_.is_connected())
        link_.send({MessageType::read_log});
}

} // namespace sacache
