#include "agent/relay/publisher.hpp"

#include <algorithm>

namespace sacache::relay {
namespace {

// A switch that fails takes many ports with it, and their notices share datagrams.
constexpr Millis batching_time = 2;

} // namespace

void Publisher::begin_epoch(std::uint64_t epoch, Clocks now)
{
    if (sent_ < latest_)
        send_range(sent_ + 1, latest_, now);
    epoch_ = epoch;
    history_.clear();
    latest_ = sent_ = 0;
    quiet_since_ = due_ = now.steady;
}

void Publisher::announce_sm_restart(Clocks now)
{
    sm_restarted_ = std::max(sm_restarted_ + 1, now.wall);
    begin_epoch(0, now);
}

void Publisher::announce_generation(std::uint64_t generation, Clocks now)
{
    if (std::exchange(generation_, generation) != generation)
        due_ = now.steady;
}

void Publisher::publish(const Notice& notice, Clocks now)
{
    if (epoch_ == 0)
        return;
    history_.push_back({notice});
    ++latest_;
    if (history_.size() > history_size)
        history_.pop_front();
    quiet_since_ = now.steady;
    due_ = std::min(due_, now.steady + batching_time);
    if (latest_ - sent_ == Datagram::max_notices) {
        due_ = now.steady;
        advance(now);
    }
}

void Publisher::receive(Bytes bytes, Clocks now)
{
    const auto request = endpoint_.accept(bytes, Datagram::Kind::request, now);
    if (!request)
        return;
    if (is_replay(*request, now))
        return endpoint_.count(Drop::replayed);
    if (request->epoch != epoch_ || request->first + history_.size() <= latest_)
        return;

    // One repeat serves all who ask at about the same time.
    const auto is_due = [&](Sequence number) {
        return now.steady - sent_notice(number).repeated_at >= heartbeat_ / 16;
    };
    Sequence first = request->first;
    const Sequence last = std::min({request->last, sent_, first + max_repeated - 1});
    while (first <= last && !is_due(first))
        ++first;
    if (first > last)
        return;
    for (Sequence number = first; number <= last; ++number)
        sent_notice(number).repeated_at = now.steady;
    repeated_ += last - first + 1;
    send_range(first, last, now);
}

bool Publisher::is_replay(const Datagram& request, Clocks now)
{
    if (now.steady - requesters_pruned_at_ >= clock_tolerance) {
        requesters_pruned_at_ = now.steady;
        std::erase_if(requesters_, [&](const auto& each) { return each.second + clock_tolerance * 1000 < now.wall; });
    }
    Stamp& newest = requesters_[request.sender];
    return std::exchange(newest, std::max(newest, request.stamp)) >= request.stamp;
}

Millis Publisher::advance(Clocks now)
{
    if (now.steady >= due_) {
        const Sequence first = std::exchange(sent_, latest_) + 1;
        send_range(first, latest_, now);
        due_ = now.steady + heartbeat_;
    }
    return due_;
}

// An empty range makes a heartbeat.
void Publisher::send_range(Sequence first, Sequence last, Clocks now)
{
    const Millis quiet = sent_ < latest_ ? 0 : std::min<Millis>(now.steady - quiet_since_, UINT32_MAX);
    do {
        Datagram update{.epoch = epoch_,
                        .first = first,
                        .last = std::max(sent_, last),
                        .sm_restarted = sm_restarted_,
                        .heartbeat = static_cast<std::uint32_t>(heartbeat_),
                        .quiet = static_cast<std::uint32_t>(quiet),
                        .generation = generation_};
        while (first <= last && update.notices.size() < Datagram::max_notices)
            update.notices.push_back(sent_notice(first++).notice);
        send_(endpoint_.encode_next(std::move(update), now));
    } while (first <= last);
}

} // namespace sacache::relay
