// Nothing is served from a snapshot before these checks. A class is a set of queries that differ only in their ends.
//
// 1. The port has the same GUID, prefix, LID, LMC, SM LID, SM SL and P_Keys.
// 2. The largest class is fetched anew. Each of its warmed paths must come back byte for byte, and each of its other
//    destinations at the same LID.
// 3. For each further class, every destination must be among those just fetched, at the same LID; no path may be older
//    than max_age; and one path, chosen at random, must come back byte for byte.
//
// A class that passes is loaded. One that does not is fetched anew, and after any difference so are all that follow.
// A loaded path keeps its age, plus the time that the agent was away. Within one boot that is the longer of what the
// boot clock and the wall clock say. Across a reboot only the wall clock can tell, and if it shows less than the
// uptime, nothing is loaded.
#include "agent/snapshot/restoration.hpp"

#include "agent/core/log.hpp"
#include "base/random.hpp"

namespace sacache {
namespace {

// The audit keeps no more than that.
constexpr std::size_t max_restored_classes = 32;
// A replica keeps its times in whole seconds, rounded down.
constexpr Millis replica_time_step = 1'000;

} // namespace

Restoration::Restoration(ServedPort& port, Replicator& replicator, SaTrust& trust, Sharing& sharing,
                         PortSnapshot snapshot)
    : port_(port), replicator_(replicator), trust_(trust), sharing_(sharing), begun_at_(coarse_now()),
      epoch_(port.store().epoch()), queries_(port, 0)
{
    // Each clock is read in whole milliseconds.
    if (const auto downtime = BootTimestamp::now().since(snapshot.saved_at))
        saved_at_ = begun_at_ - *downtime - 2;
    else
        rejection_ = "the clock cannot tell its age";
    if (!has_same_addresses(snapshot.port, port.state()))
        rejection_ = "this port's addresses have changed";

    for (SavedClass& saved : SavedClass::all_in(std::move(snapshot), sharing.equivalence()))
        if (classes_.size() < max_restored_classes && !saved.targets(0).empty())
            classes_.push_back(std::move(saved));
    if (classes_.empty())
        state_ = State::complete;
    else
        refetch([this] { compare_with_sa(); });
}

void Restoration::refetch(const std::function<void()>& then)
{
    const SavedClass& saved = classes_.front();
    PathFetch::Plan plan{saved.replica.path_class, saved.targets(port_.state().lmc),
                         port_.loop().now() + WarmRequest::usual_timeout};
    const auto fetched = [this, then](const PathFetch::Result& result) {
        fetched_ += result.paths;
        if (result.error != ETIMEDOUT && port_.state().active)
            return then();
        state_ = State::interrupted;
        log("{}: the snapshot is kept, to be restored later: {}", port_.name(), result.cause);
    };
    fetch_ = std::make_shared<PathFetch>(port_, replicator_, trust_, std::move(plan), fetched);
}

void Restoration::compare_with_sa()
{
    SavedClass& largest = classes_.front();
    const ReplicaWriter* present = port_.store().replica_of(largest.replica.path_class);
    current_.emplace(present ? present->contents() : ReplicaContents{}, begun_at_ - replica_time_step,
                     port_.state().lmc);
    if (!rejection_ && !current_->confirms(largest))
        rejection_ = "the SA's paths are not as they were";

    largest.replica.paths.clear();
    if (largest.answers.empty() || !may_load(largest))
        return next_class();
    check_sample();
}

void Restoration::next_class()
{
    classes_.pop_front();
    if (classes_.empty())
        end();
    else if (may_load(classes_.front()))
        check_sample();
    else
        refetch([this] { next_class(); });
}

bool Restoration::may_load(const SavedClass& saved) const
{
    const Store& store = port_.store();
    const PathClass& path_class = saved.replica.path_class;
    const Millis oldest = coarse_now() - store.policy().max_served_age() - saved_at_;
    const auto is_good = [&](const ReplicaPath& path) {
        return path.asked_at > oldest && current_->confirms_address(path);
    };
    return !rejection_ && !saved.is_only_a_list && !store.invalidations().all_invalidated_since(epoch_) &&
           (saved.replica.paths.empty() || (!store.replica_of(path_class) && replicator_.has_room_for(path_class))) &&
           std::ranges::all_of(saved.paths(), is_good);
}

// For changes of QoS and partitions, as in an audit.
void Restoration::check_sample()
{
    const auto sample = classes_.front().sample(random_word());
    queries_.ask({sample.first.request(), sample.first.route()}, [this, saved = sample.second](const SaReply& reply) {
        if (!reply.succeeded() || reply.mad.record_count() != 1 || reply.mad.record<RecordWords>() != saved)
            rejection_ = "the SA's paths are not as they were";
        if (!may_load(classes_.front()))
            return refetch([this] { next_class(); });
        load_class();
        next_class();
    });
}

void Restoration::load_class()
{
    SavedClass& saved = classes_.front();
    for (const SavedAnswer& answer : saved.answers) {
        const SaPacket request = answer.key.request();
        SaPacket response{};
        answer.framing.write_header(MadView(request), reinterpret_cast<std::uint8_t*>(&response));
        store(response.data, answer.path.record);
        sharing_.learn(answer.key, MadView(bytes_of(response).first(answer.framing.length)),
                       {.sl = answer.framing.sl, .path_bits = answer.framing.path_bits},
                       saved_at_ + answer.path.asked_at, epoch_);
    }
    loaded_ += saved.answers.size();

    for (ReplicaPath& path : saved.replica.paths)
        path.asked_at += saved_at_;
    if (!saved.replica.paths.empty())
        loaded_ += replicator_.install(std::move(saved.replica), epoch_, false).paths;
}

void Restoration::end()
{
    state_ = State::complete;
    log("{}: {}; paths loaded from it: {}, fetched anew: {}", port_.name(),
        rejection_ ? fmt::format("the snapshot is only a list of what to warm, since {}", rejection_)
                   : "the SA has confirmed the snapshot",
        loaded_, fetched_);
}

} // namespace sacache
