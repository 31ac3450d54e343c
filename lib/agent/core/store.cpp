#include "agent/core/store.hpp"

#include "agent/core/log.hpp"

#include <dirent.h>

namespace sacache {
namespace {

constexpr Millis notice_merging_time = 5;
// A beat takes a cache line from every reader.
constexpr Millis min_beat = 20;

Subject subject_of(const QueryKey& key, MadView response)
{
    if (!key.is_path())
        return {key.mgid()};
    if (!(key.mask & path_mask::destination))
        return {};
    const auto record = response.record<RecordWords>();
    return {PathView(record).dgid(), PathView(record).dlid()};
}

// What an agent before us left behind.
void remove_replica_files(int directory, Guid port)
{
    std::string prefix = replica_name(port, 0).text;
    prefix.erase(prefix.rfind('-') + 1);
    const std::unique_ptr<DIR, int (*)(DIR*)> listing(fdopendir(openat(directory, ".", O_RDONLY | O_CLOEXEC)),
                                                      closedir);
    while (const dirent* entry = listing ? readdir(listing.get()) : nullptr)
        if (std::string_view(entry->d_name).starts_with(prefix))
            unlinkat(directory, entry->d_name, 0);
}

} // namespace

Store::Store(EventLoop& loop, const char* directory, const Layout& layout, const PortState& port, const Policy& policy)
    : directory_(directory), layout_(layout), dropping_(loop, [this] { drop_doomed(); })
{
    build({.port = port, .policy = policy});
}

Store::~Store()
{
    for (ReplicaWriter& replica : replicas_)
        replica.keep_file();
}

void Store::build(const Settings& settings)
{
    cache_.close();
    replicas_.clear();
    table_.reset();
    invalidations_.invalidate_all();
    remove_replica_files(layout_.file_access.directory, settings.port.guid);
    table_ = std::make_unique<TableWriter>(layout_.file_access, layout_.capacity, settings);
    table_->set_audit_due(audit_due_);
}

void Store::publish(const PortState& port, const Policy& policy)
{
    Settings settings = table_->settings();
    settings.port = port;
    settings.policy = policy;
    table_->publish(settings);
}

void Store::beat()
{
    if (const Millis now = coarse_now(); now - last_beat_ >= min_beat) {
        last_beat_ = now;
        table_->beat(now);
    }
}

void Store::set_audit_due(Millis due)
{
    audit_due_ = due;
    table_->set_audit_due(due);
}

void Store::maintain(const Layout& layout)
{
    const bool intact = table_->is_intact();
    if (!intact || layout != layout_) {
        if (!intact)
            log("{} was removed or damaged; making a new one", table_file.name(table_->settings().port.guid).text);
        layout_ = layout;
        build({.port = table_->settings().port, .policy = policy()});
    }
    remove_replicas_if([](const ReplicaWriter& replica) { return !replica.is_intact(); });
    // Written again each time, in case the file has been scribbled on.
    table_->set_audit_due(audit_due_);
    beat();

    const Millis oldest = coarse_now() - policy().max_served_age();
    table_->erase_older_than(oldest);
    for (ReplicaWriter& replica : replicas_)
        if (replica.oldest() <= oldest)
            replica.erase_if([&](const Answer& answer) { return answer.asked_at <= oldest; });
    remove_replicas_if([](const ReplicaWriter& replica) { return replica.size() == 0; });
}

const Cache* Store::cache()
{
    const bool readable = (cache_.is_open() && (!cache_.is_outdated() || cache_.reload())) ||
                          cache_.open(directory_, table_->settings().port.guid);
    return readable ? &cache_ : nullptr;
}

std::vector<std::uint8_t> Store::render(const QueryKey& key, MadView request, Millis oldest, Answer& answer)
{
    if (!cache() || !cache_.find(key, oldest, answer))
        return {};
    std::vector<std::uint8_t> response(std::max<std::size_t>(answer.framing.length, mad_size));
    answer.framing.write_header(request, response.data());
    if (!cache_.copy_records(answer, response.data() + sa_header_size))
        return {};
    response.resize(answer.framing.length);
    return response;
}

bool Store::agrees_with(const QueryKey& key, MadView response)
{
    const SaPacket request = key.request();
    Answer answer;
    const auto cached = render(key, MadView(request), -forever, answer);
    if (cached.empty() || response.is_busy())
        return true;
    const std::size_t size = answer.framing.records_size;
    return response.record_count() * response.record_size() == size &&
           std::ranges::equal(MadView(cached).data().first(size), response.data().first(size));
}

void Store::learn(const QueryKey& key, MadView response, const ib_mad_addr_t& from, Millis asked_at, Epoch asked_in)
{
    const SaPacket request = key.request();
    Answer old;
    const bool was_cached = cache() && cache_.find(key, -forever, old);
    // Of two queries that crossed, the later one counts.
    if (was_cached && old.asked_at > asked_at)
        return;
    const auto framing = Framing::of(MadView(request), response, from);
    const Subject subject = framing ? subject_of(key, response) : Subject{};
    const bool is_current = !invalidations_.invalidated_since(asked_in, subject.gid);

    if (was_cached && !agrees_with(key, response)) {
        const auto cached = render(key, MadView(request), -forever, old);
        table_->erase(key);
        if (const Gid gid = cached.empty() ? Gid{} : subject_of(key, MadView(cached)).gid; !gid.is_zero())
            drop_now(gid);
    }
    if (!framing || !is_current)
        return;
    if (doomed_.contains(Invalidations::identity_of(subject.gid)))
        drop_doomed();
    table_->put(key, *framing, response.data().first(framing->records_size), asked_at, subject);
    if (is_unicast(subject.lid))
        highest_lid_ = std::max(highest_lid_, subject.lid);
}

bool Store::learn_from_shared(const QueryKey& key, Millis oldest, bool pads_plain_responses)
{
    Answer shared;
    if (!cache() || !asks_for_one_path(key, cache_.settings().port.lmc) ||
        !cache_.find(shared_path_key(key), oldest, shared) || shared.is_spilled())
        return false;
    const PathView path(shared.record);
    if (!is_answer_to(key, path))
        return false;
    table_->put(key, shared.framing.for_one_record(key.method(), pads_plain_responses), bytes_of(shared.record),
                shared.asked_at, {path.dgid(), path.dlid()});
    return true;
}

std::size_t Store::install(ReplicaContents contents, Epoch asked_in, bool merge, std::size_t most)
{
    drop_doomed();
    std::erase_if(contents.paths, [&](const ReplicaPath& path) {
        return invalidations_.invalidated_since(asked_in, PathView(path.record).dgid());
    });
    const ReplicaWriter* old = replica_of(contents.path_class);
    if (contents.paths.empty() || most == 0)
        return old ? old->size() : 0;
    if (old && merge) {
        const ReplicaContents before = old->contents();
        contents.paths.insert(contents.paths.begin(), before.paths.begin(), before.paths.end());
        contents.answers_slid = contents.answers_slid && before.answers_slid;
    }
    for (const ReplicaPath& path : contents.paths)
        highest_lid_ = std::max(highest_lid_, PathView(path.record).dlid());

    const ReplicaWriter& fresh = replicas_.emplace_back(layout_.file_access, table_->settings().port.guid, contents);
    // They keep their files until the table no longer names them.
    std::list<ReplicaWriter> leaving;
    for (auto next = replicas_.begin(); &*next != &fresh;)
        if (const auto replica = next++; &*replica == old)
            leaving.splice(leaving.end(), replicas_, replica);
    while (replicas_.size() > std::min(most, max_replicas))
        leaving.splice(leaving.end(), replicas_, replicas_.begin());
    publish_replicas();
    return fresh.size();
}

const ReplicaWriter* Store::replica_of(const PathClass& path_class) const
{
    const auto found = std::ranges::find_if(
        replicas_, [&](const ReplicaWriter& replica) { return replica.header().path_class == path_class; });
    return found == replicas_.end() ? nullptr : &*found;
}

void Store::drop(const Gid& gid)
{
    invalidations_.invalidate(gid);
    doomed_.insert(Invalidations::identity_of(gid));
    if (!dropping_.is_running())
        dropping_.start_in(notice_merging_time);
}

void Store::drop_now(const Gid& gid)
{
    drop(gid);
    drop_doomed();
}

void Store::drop_doomed()
{
    dropping_.cancel();
    const std::set<Gid> gids = std::exchange(doomed_, {});
    if (gids.empty())
        return;
    erase_all_about(gids);
    if (on_dropped_)
        on_dropped_(gids);
}

// A notice names a port's base GID alone, so whatever else leads to the same LIDs goes too.
void Store::erase_all_about(const std::set<Gid>& gids)
{
    const auto is_named = [&](const Gid& gid) { return gids.contains(Invalidations::identity_of(gid)); };
    if (gids.begin()->is_multicast()) {
        table_->erase_if(
            [&](const QueryKey& key, const Subject& subject) { return !key.is_path() && is_named(subject.gid); });
        return;
    }

    const unsigned lmc = table_->settings().port.lmc;
    std::set<Lid> lids;
    const auto note_lid = [&](const Gid& gid, Lid lid) {
        if (lid != Lid{} && is_named(gid))
            lids.insert(base_lid(lid, lmc));
    };
    table_->for_each([&](const QueryKey&, const Subject& subject) { note_lid(subject.gid, subject.lid); });
    for (const ReplicaWriter& replica : replicas_)
        replica.for_each(
            [&](const Answer& path) { note_lid(PathView(path.record).dgid(), PathView(path.record).dlid()); });

    table_->erase_if([&](const QueryKey&, const Subject& subject) {
        return subject.gid.is_zero() || is_named(subject.gid) || lids.contains(base_lid(subject.lid, lmc));
    });
    for (ReplicaWriter& replica : replicas_)
        replica.erase_if(
            [&](const Answer& path) { return lids.contains(base_lid(PathView(path.record).dlid(), lmc)); });
}

void Store::drop_answers(const std::function<bool(const QueryKey&, const Subject&)>& doomed)
{
    table_->erase_if(doomed);
}

void Store::flush()
{
    invalidations_.invalidate_all();
    doomed_.clear();
    remove_replicas_if([](const ReplicaWriter&) { return true; });
    table_->clear();
    if (on_dropped_)
        on_dropped_({});
}

std::size_t Store::entries() const
{
    std::size_t count = table_->size();
    for (const ReplicaWriter& replica : replicas_)
        count += replica.size();
    return count;
}

void Store::publish_replicas()
{
    Settings settings = table_->settings();
    settings.replicas = {};
    settings.replica_count = 0;
    for (const ReplicaWriter& replica : replicas_)
        settings.replicas[settings.replica_count++] = replica.header().id;
    table_->publish(settings);
}

void Store::remove_replicas_if(const std::function<bool(const ReplicaWriter&)>& doomed)
{
    if (replicas_.remove_if(doomed) > 0)
        publish_replicas();
}

} // namespace sacache
