#include "agent/snapshot/snapshots.hpp"

#include "agent/snapshot/file.hpp"

namespace sacache {
namespace {

constexpr Millis save_interval = 5 * 60'000;
constexpr Millis max_restore_delay = 60'000;
constexpr Millis port_check_interval = 1'000;

// Paths alone: a group's record is asked for again when it is joined. Each answer is saved under the query that
// the SA gave it to, so that it comes back only for those that are equal to it then.
PortSnapshot capture(ServedPort& port)
{
    Store& store = port.store();
    PortSnapshot snapshot{BootTimestamp::now(), port.state()};
    const Millis now = precise_now() + 1;
    for (const ReplicaWriter& replica : store.replicas()) {
        if (!replica.is_intact() || is_published(replica.header()))
            continue;
        for (ReplicaPath& path : snapshot.replicas.emplace_back(replica.contents()).paths)
            path.asked_at -= now;
    }
    if (const Cache* cache = store.table().is_intact() ? store.cache() : nullptr)
        cache->for_each_answer([&](const QueryKey& key, const Answer& answer) {
            if (key.is_path() && key.rmpp_version() == 0 && answer.framing.records_size == sizeof(RecordWords))
                snapshot.answers.push_back(
                    {store.query_behind(key), answer.framing, {answer.record, answer.asked_at - now}});
        });
    return snapshot;
}

bool names_qos_fields(const PortSnapshot& snapshot)
{
    const auto names = [](const auto& query) { return query.mask & QosFields::components; };
    return std::ranges::any_of(snapshot.answers, names, &SavedAnswer::key) ||
           std::ranges::any_of(snapshot.replicas, names, &ReplicaContents::path_class);
}

} // namespace

Snapshots::Snapshots(ServedPort& port, Replicator& replicator, SaTrust& trust, Sharing& sharing)
    : port_(port), replicator_(replicator), trust_(trust), sharing_(sharing),
      start_timer_(port.loop(), [this] { restore(); }), saved_at_(port.loop().now()), saved_in_(port.store().epoch())
{
    // A restoration begins by fetching a table, which is what published tables are there to save.
    if (!port.config().snapshot.empty() && !port.config().published)
        loaded_ = load_snapshot(port.config().snapshot, port.state().guid);
    schedule_restore(0);
}

void Snapshots::schedule_restore(Millis delay)
{
    if (!loaded_ || awaits_sharing_ || restoration_)
        return;
    // A cluster's hosts boot together. A millisecond for each peer spreads them to a thousand a second.
    auto peers = std::ssize(loaded_->answers);
    for (const ReplicaContents& replica : loaded_->replicas)
        peers = std::max(peers, std::ssize(replica.paths));
    start_timer_.start_in(delay + port_.loop().jitter(0, std::min<Millis>(peers, max_restore_delay)));
}

void Snapshots::restore()
{
    if (!port_.state().active || port_.only_observes())
        return start_timer_.start_in(port_check_interval);
    const auto begin = [this] {
        if (std::exchange(awaits_sharing_, false))
            restoration_.emplace(port_, replicator_, trust_, sharing_, *loaded_);
    };
    awaits_sharing_ = true;
    names_qos_fields(*loaded_) ? sharing_.confirm(begin) : begin();
}

void Snapshots::collect_restoration()
{
    if (!restoration_ || restoration_->state() == Restoration::State::running)
        return;
    if (restoration_->state() == Restoration::State::complete)
        loaded_.reset();
    restoration_.reset();
    schedule_restore(save_interval);
}

void Snapshots::tick()
{
    collect_restoration();
    const bool is_saving = saving_.valid() && saving_.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
    const bool is_due = port_.loop().now() - saved_at_ >= save_interval && port_.sa().mads_sent() != mads_sent_;
    // What has been flushed must not come back after a crash.
    if (!is_saving && (is_due || port_.store().invalidations().all_invalidated_since(saved_in_)))
        save();
}

void Snapshots::stopping()
{
    if (saving_.valid())
        saving_.wait();
    collect_restoration();
    start_timer_.cancel();
    awaits_sharing_ = false;
    save();
    restoration_.reset();
}

void Snapshots::save()
{
    if (port_.config().snapshot.empty() || loaded_)
        return;
    saved_at_ = port_.loop().now();
    saved_in_ = port_.store().epoch();
    mads_sent_ = port_.sa().mads_sent();
    saving_ = std::async(std::launch::async, save_snapshot, port_.config().snapshot, capture(port_));
}

} // namespace sacache
