#include "agent/warm/path_fetch.hpp"

#include <unordered_set>

namespace sacache {
namespace {

constexpr unsigned max_attempts = 3;
// After this long a table counts as lost.
constexpr Millis max_table_time = 20'000;

// Whether the response has a path to that GID. A zero one stands for any.
bool leads_to(MadView response, const Gid& gid)
{
    for (std::size_t i = 0; i < response.record_count(); ++i)
        if (const auto record = response.record<RecordWords>(i); gid.is_zero() || PathView(record).dgid() == gid)
            return true;
    return false;
}

std::vector<Target> missing_from(const ReplicaWriter* replica, std::vector<Target> targets, unsigned lmc,
                                 Millis oldest = -forever)
{
    std::unordered_set<Guid> guids;
    std::unordered_set<Lid> lids;
    if (replica && !targets.empty())
        replica->for_each([&](const Answer& path) {
            if (path.asked_at <= oldest)
                return;
            guids.insert(PathView(path.record).dgid().guid());
            lids.insert(base_lid(PathView(path.record).dlid(), lmc));
        });
    std::erase_if(targets, [&](const Target& target) {
        return target.gid.is_zero() ? lids.contains(target.lid) : guids.contains(target.gid.guid());
    });
    return targets;
}

} // namespace

PathFetch::PathFetch(ServedPort& port, Replicator& replicator, SaTrust& trust, Plan plan, Done done)
    : port_(port), replicator_(replicator), trust_(trust), plan_(std::move(plan)), done_(std::move(done)),
      probe_(trust, true, [this] { ask_singly(false); }), queries_(port, plan_.lane),
      next_(port.loop(), [this] { has_ended_ ? Done(done_)(Result(result_)) : attempt(); }),
      deadline_(port.loop(), [this] { time_out(); })
{
    next_.start_in(0);
    deadline_.start_at(plan_.deadline);
}

void PathFetch::attempt()
{
    if (!plan_.may_evict && port_.config().replicas > 0 && !replicator_.has_room_for(plan_.path_class))
        return end(EBUSY, "all replicas are in use, and only root and the agent's owner may replace one (raise "
                          "`replicas` in the config)");

    ++attempts_;
    result_ = {.queries = result_.queries};
    if (skip_fresh_paths())
        return end();
    if (!plan_.refusal_of_table.empty() && is_table_cheaper())
        return end(EIO, plan_.refusal_of_table);
    progress_ = {0, static_cast<std::uint32_t>(stale_.size())};
    epoch_ = replicator_.begin();
    if (!is_table_cheaper() || trust_.drops_queries(true))
        return ask_singly(false);
    ++result_.queries;
    awaits_table_ = true;
    probe_.start();
    replicator_.fetch(plan_.path_class, std::min(plan_.deadline - port_.loop().now(), max_table_time),
                      [weak = weak_from_this()](const Replicator::Result& table) {
                          if (const auto self = weak.lock(); self && std::exchange(self->awaits_table_, false))
                              self->on_table(table);
                      });
}

// True if nothing is left to fetch.
bool PathFetch::skip_fresh_paths()
{
    const ReplicaWriter* replica = plan_.fresh_for > 0 ? port_.store().replica_of(plan_.path_class) : nullptr;
    stale_ = plan_.targets;
    if (!replica || !replica->is_intact())
        return false;
    const Millis oldest = coarse_now() - plan_.fresh_for;
    stale_ = missing_from(replica, std::move(stale_), port_.state().lmc, oldest);
    result_.paths = plan_.targets.size() - stale_.size();

    std::uint32_t fresh = 0;
    replica->for_each([&](const Answer& path) { fresh += path.asked_at > oldest; });
    if (plan_.whole_fabric_paths == 0 || fresh < plan_.whole_fabric_paths)
        return !plan_.targets.empty() && stale_.empty();
    if (plan_.targets.empty())
        result_.paths = fresh;
    // The others had no path, and are not worth another table.
    else if (is_table_cheaper() && !replicator_.tables_fail() && !trust_.drops_queries(true))
        result_.unreachable = std::exchange(stale_, {});
    return stale_.empty();
}

bool PathFetch::is_table_cheaper() const
{
    Lid highest = std::max(port_.store().highest_lid(), port_.state().lid);
    for (const Target& target : plan_.targets)
        highest = std::max(highest, target.lid);
    return plan_.targets.empty() || stale_.size() >= queries_worth_a_table(highest, port_.state().lmc);
}

void PathFetch::on_table(const Replicator::Result& table)
{
    using enum Replicator::Result::Outcome;
    probe_.cancel();
    if (table.outcome == cut)
        return ask_singly(true);
    if (retry_if_flushed())
        return;
    if (table.outcome != installed && port_.loop().now() >= plan_.deadline)
        return time_out();
    if (table.outcome == unanswered)
        return attempts_ < max_attempts ? next_.start_in(0) : end(ETIMEDOUT, table.error);
    // An SA that has no resources for a table is not asked for every LID instead.
    if (table.outcome == failed)
        return replicator_.tables_fail() && !stale_.empty() ? ask_singly(false) : end(EIO, table.error);
    result_.paths = table.paths;
    result_.is_whole_fabric = true;
    result_.unreachable = missing_from(port_.store().replica_of(plan_.path_class), plan_.targets, port_.state().lmc);
    end();
}

void PathFetch::ask_singly(bool may_ask_switch)
{
    awaits_table_ = false;
    collector_.emplace(plan_.path_class, port_.state(), port_.transport().traits().pads_responses);
    const auto drained = [this] { on_singles_done(); };
    const auto ask_about = [this](Lid lid, std::size_t lids) {
        progress_.total = lids;
        ask_by_lid({.lid = lid}, true);
    };
    if (plan_.targets.empty())
        return queries_.walk_lids(ask_about, drained, may_ask_switch);

    queries_.run(
        [this, next = stale_.begin()]() mutable {
            if (next == stale_.end())
                return false;
            const Target& target = *next++;
            target.lid == Lid{} ? ask_by_gid(target) : ask_by_lid(target, target.gid.is_zero());
            return true;
        },
        drained);
}

// This only finds the LID: a replica is made of answers by LID, since they alone show alias GUIDs.
void PathFetch::ask_by_gid(const Target& target)
{
    const PathClass& path_class = plan_.path_class;
    ++result_.queries;
    queries_.ask(
        {path_class.query().from(port_.state().gid()).to(target.gid).request(UMAD_METHOD_GET), path_class.route()},
        [this, target](const SaReply& reply) {
            if (!is_usable(reply))
                return;
            if (reply.mad.record_count() == 0)
                return count_target(target, false);
            const auto record = reply.mad.record<RecordWords>();
            const Lid lid = base_lid(PathView(record).dlid(), port_.state().lmc);
            ask_by_lid({target.gid, lid, target.list_index}, true);
        });
}

void PathFetch::ask_by_lid(const Target& target, bool is_lid_confirmed)
{
    const PathClass& path_class = plan_.path_class;
    const QueryKey key = key_of(path_class.query().from(port_.state().lid).to(target.lid).path_count(1),
                                UMAD_SA_METHOD_GET_TABLE, path_class.route());
    ++result_.queries;
    queries_.ask({key.request(), key.route()}, [this, target, is_lid_confirmed, key](const SaReply& reply) {
        if (!is_usable(reply))
            return;
        if (!port_.transport().is_cut(reply.mad) && leads_to(reply.mad, target.gid))
            count_target(target, collector_->add(key, reply.mad, reply.from, reply.asked_at));
        else if (is_lid_confirmed)
            count_target(target, false);
        else
            ask_by_gid(target);
    });
}

// Ends the fetch unless the reply says whether there is a path.
bool PathFetch::is_usable(const SaReply& reply)
{
    const auto says = [&](unsigned code) { return reply.is_answered() && reply.mad.status() == sa_status(code); };
    if (reply.succeeded() || says(UMAD_SA_STATUS_NO_RECORDS) || says(UMAD_SA_STATUS_INVALID_GID))
        return true;
    install();
    end(reply.error == -ETIMEDOUT ? ETIMEDOUT : EIO, failure_of(reply));
    return false;
}

void PathFetch::count_target(const Target& target, bool is_reachable)
{
    ++progress_.done;
    if (is_reachable)
        queries_.found_port(target.lid);
    else if (!plan_.targets.empty())
        result_.unreachable.push_back(target);
}

void PathFetch::on_singles_done()
{
    if (retry_if_flushed())
        return;
    if (const Replicator::Result installed = install(); installed.outcome == Replicator::Result::Outcome::failed)
        return end(EIO, installed.error);
    result_.is_whole_fabric = plan_.targets.empty();
    result_.guessed_top = queries_.guessed_top();
    end();
}

Replicator::Result PathFetch::install()
{
    ReplicaContents contents = std::move(*collector_).take();
    collector_.reset();
    const std::size_t count = contents.paths.size();
    Replicator::Result installed = replicator_.install(std::move(contents), epoch_, true);
    result_.paths += std::min(count, installed.paths);
    return installed;
}

bool PathFetch::retry_if_flushed()
{
    if (attempts_ == max_attempts || !port_.store().invalidations().all_invalidated_since(epoch_))
        return false;
    collector_.reset();
    next_.start_in(0);
    return true;
}

void PathFetch::time_out()
{
    if (collector_)
        install();
    end(ETIMEDOUT, "the time ran out before the SA had answered");
}

void PathFetch::end(int error, std::string cause)
{
    has_ended_ = true;
    result_.error = error;
    result_.cause = std::move(cause);
    awaits_table_ = false;
    probe_.cancel();
    queries_.cancel();
    deadline_.cancel();
    next_.start_in(0);
}

} // namespace sacache
