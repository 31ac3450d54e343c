#include "agent/relay/listener.hpp"

#include <algorithm>

#include <utility>

namespace sacache::relay {

Listener::Listener(Endpoint endpoint, Effects& effects, Millis heartbeat, Millis fallback_jitter, Clocks now)
    : endpoint_(std::move(endpoint)), effects_(effects), fallback_jitter_(fallback_jitter),
      all_silent_at_(now.steady + max_missed_heartbeats * heartbeat)
{
    // So that a cluster that boots does not subscribe for the moment before it hears a relay.
    set_relayed(effects_.is_self_sufficient());
}

void Listener::Stream::begin(Millis since)
{
    complete_since = since;
    covers = false;
    next = latest + 1;
    ahead.clear();
    gap.reset();
}

std::optional<Guid> Listener::receive(Bytes bytes, Clocks now)
{
    const auto update = endpoint_.accept(bytes, Datagram::Kind::update, now);
    if (!update || (streams_.size() >= max_relays && !streams_.contains(update->sender)))
        return {};
    const auto [place, is_new] = streams_.try_emplace(update->sender);
    Stream& stream = place->second;

    // A datagram that arrives out of order may still fill a gap, but does not count as a heartbeat.
    if (!is_new && update->stamp <= stream.stamp) {
        if (update->epoch != stream.epoch || !apply(stream, *update))
            endpoint_.count(Drop::replayed);
        return {};
    }

    const bool sm_restarted = !is_new && update->sm_restarted > stream.sm_restarted;
    stream.stamp = update->stamp;
    stream.sm_restarted = update->sm_restarted;
    stream.heard_at = now.steady;
    stream.heartbeat = update->heartbeat;
    if (update->notices.empty()) {
        stream.generation = update->generation;
        stream.generation_at = now.steady;
    }
    if (std::exchange(stream.epoch, update->epoch) != update->epoch) {
        stream.latest = update->notices.empty() ? update->last : update->first - 1;
        stream.begin(now.steady - (update->notices.empty() ? update->quiet : 0));
    }
    if (sm_restarted)
        effects_.sm_restarted();
    if (stream.epoch != 0) {
        sequence_ = stream.latest = std::max(stream.latest, update->last);
        apply(stream, *update);
        all_silent_at_ = std::max(all_silent_at_, stream.silent_at());
    }
    return update->sender;
}

// False if it had nothing new.
bool Listener::apply(Stream& stream, const Datagram& update)
{
    const std::uint64_t before = counts_.notices;
    Sequence number = update.first;
    for (const Notice& notice : update.notices) {
        if (number >= stream.next && stream.ahead.insert(number).second) {
            ++counts_.notices;
            effects_.notice(notice);
        }
        ++number;
    }
    while (stream.ahead.erase(stream.next) > 0)
        ++stream.next;
    return counts_.notices != before;
}

Millis Listener::advance(Clocks now)
{
    // By then all that it had sent is outdated, and cannot be replayed.
    std::erase_if(streams_, [&](const auto& each) {
        return now.steady >= std::max(each.second.silent_at(), each.second.heard_at + 2 * clock_tolerance);
    });
    for (auto& [relay, stream] : streams_) {
        if (stream.epoch != 0 && now.steady >= stream.silent_at())
            stream.epoch = 0;
        if (stream.epoch != 0)
            recover_gap(relay, stream, now);
    }
    choose_source(now.steady);

    Millis due = relayed_ ? all_silent_at_ + fallback_delay_.value_or(0) : forever;
    for (const auto& [relay, stream] : streams_)
        if (stream.epoch != 0)
            due = std::min(due, stream.gap ? std::min(stream.gap->ask_at, stream.gap->give_up_at) : stream.silent_at());
    return due;
}

// A gap shows within one heartbeat of the loss, and is filled or given up well within the next.
void Listener::recover_gap(Guid relay, Stream& stream, Clocks now)
{
    if (stream.gap && stream.next > stream.gap->last) {
        ++counts_.recovered;
        stream.gap.reset();
    }
    if (stream.next > stream.latest)
        return;
    if (!stream.gap) {
        ++counts_.gaps;
        // The repeat goes to the whole group, so one request serves all listeners.
        stream.gap = {stream.latest, now.steady + effects_.jitter(stream.heartbeat / 8),
                      now.steady + stream.heartbeat * 3 / 4};
    }
    Gap& gap = *stream.gap;
    // What goes missing meanwhile gets no more time.
    gap.last = stream.latest;
    while (stream.ahead.contains(gap.last))
        --gap.last;

    if (now.steady >= gap.give_up_at || stream.latest - stream.next >= max_gap)
        return stream.begin(now.steady);
    if (now.steady < gap.ask_at)
        return;
    gap.ask_at = now.steady + stream.heartbeat / 12 + effects_.jitter(stream.heartbeat / 16);
    const Datagram request{
        .kind = Datagram::Kind::request, .epoch = stream.epoch, .first = stream.next, .last = gap.last};
    effects_.send_to(relay, endpoint_.encode_next(request, now));
}

void Listener::choose_source(Millis now)
{
    const bool is_self_sufficient = effects_.is_self_sufficient();
    if (is_self_sufficient)
        valid_until_ = now;

    bool is_heard = false;
    bool is_covered = false;
    for (auto& [relay, stream] : streams_) {
        if (stream.epoch == 0)
            continue;
        // A whole heartbeat of overlap allows for the time that notices and datagrams travel.
        stream.covers = stream.covers || stream.complete_since + stream.heartbeat <= valid_until_;
        if (stream.covers && !stream.gap)
            valid_until_ = std::max(valid_until_, stream.heard_at);
        is_heard = true;
        is_covered = is_covered || stream.covers;
    }

    // With a subscription of its own, it can afford to wait for the overlap.
    if (is_heard && !is_covered && (relayed_ || !is_self_sufficient)) {
        if (!is_self_sufficient) {
            ++counts_.flushes;
            effects_.flush();
        }
        valid_until_ = now;
        for (auto& [relay, stream] : streams_)
            stream.covers = true;
        is_covered = true;
    }

    if (is_covered || now < all_silent_at_)
        fallback_delay_.reset();
    if (is_covered)
        return set_relayed(true);
    if (!relayed_ || now < all_silent_at_)
        return;
    if (!fallback_delay_)
        fallback_delay_ = effects_.jitter(fallback_jitter_);
    if (now >= all_silent_at_ + *fallback_delay_) {
        ++counts_.fallbacks;
        set_relayed(false);
    }
}

void Listener::set_relayed(bool relayed)
{
    if (std::exchange(relayed_, relayed) != relayed)
        effects_.set_relayed(relayed);
}

// Batches of notices take the heartbeats' place, so during a long storm there is no news.
std::uint64_t Listener::generation() const
{
    std::uint64_t newest = 0;
    for (const auto& [relay, stream] : streams_)
        if (stream.epoch != 0 && stream.heard_at - stream.generation_at < max_missed_heartbeats * stream.heartbeat)
            newest = std::max(newest, stream.generation);
    return newest;
}

std::vector<Guid> Listener::relays_heard() const
{
    std::vector<Guid> relays;
    for (const auto& [relay, stream] : streams_)
        if (stream.epoch != 0)
            relays.push_back(relay);
    return relays;
}

} // namespace sacache::relay
