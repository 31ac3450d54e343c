#include "agent/core/store.hpp"

#include "agent/core/log.hpp"

#include <filesystem>

namespace sacache {
namespace {

// Each heartbeat invalidates a cache line in every reader.
constexpr Millis min_beat = 20;

Subject subject_of(const QueryKey& key, MadView response)
{
    const auto record = response.record<RecordWords>();
    return key.names_destination() ? Subject{key.type().gid_in(record), key.type().lid_in(record)} : Subject{};
}

// Also those that an earlier agent left behind.
void remove_replica_files(const char* directory, Guid port)
{
    std::string prefix = replica_name(port, 0).text;
    prefix.erase(prefix.rfind('-') + 1);
    std::error_code ignored;
    for (const auto& file : std::filesystem::directory_iterator(directory, ignored))
        if (file.path().filename().string().starts_with(prefix))
            unlink(file.path().c_str());
}

} // namespace

Store::Store(EventLoop& loop, const char* directory, const FileAccess& file_access, std::uint32_t capacity,
             const Settings& settings)
    : directory_(directory), file_access_(file_access), dropping_(loop, [this] { apply_drops(); })
{
    replace_table(capacity, settings);
}

Store::~Store()
{
    for (ReplicaWriter& replica : replicas_)
        replica.keep_file();
}

void Store::replace_table(std::uint32_t capacity, Settings settings)
{
    // First, so that a failure changes nothing.
    table_ = std::make_unique<TableWriter>(file_access_, capacity,
                                           Settings{settings.port, settings.policy, settings.equivalence});
    cache_.close();
    replicas_.clear();
    invalidations_.invalidate_all();
    remove_replica_files(directory_, settings.port.guid);
}

void Store::resize(std::uint32_t capacity)
{
    if (capacity != table_->capacity())
        replace_table(capacity, table_->settings());
}

void Store::publish(const PortState& port, const Policy& policy)
{
    Settings settings = table_->settings();
    settings.port = port;
    settings.policy = policy;
    table_->publish(settings);
}

void Store::publish(const Equivalence& equivalence)
{
    Settings settings = table_->settings();
    settings.equivalence = equivalence;
    table_->publish(settings);
}

void Store::beat()
{
    if (const Millis now = coarse_now(); now - last_beat_ >= min_beat) {
        last_beat_ = now;
        table_->beat(now);
    }
}

void Store::maintain(const FileAccess& file_access)
{
    const bool intact = table_->is_intact();
    if (!intact)
        log_warning("{} was removed or damaged; making a new one", table_file.name(table_->settings().port.guid).text);
    if (std::exchange(file_access_, file_access) != file_access || !intact)
        replace_table(table_->capacity(), table_->settings());
    remove_replicas_if([](const ReplicaWriter& replica) { return !replica.is_intact(); });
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

Store::Comparison Store::compare(const QueryKey& key, MadView response)
{
    using Result = Comparison::Result;
    const SaPacket request = key.request();
    Answer answer;
    const auto bytes = render(key, MadView(request), -forever, answer);
    if (bytes.empty() || response.is_busy())
        return {};
    const MadView cached(bytes);
    const std::size_t size = answer.framing.records_size;
    const auto found = [&](Result result) { return Comparison{result, answer.asked_at, subject_of(key, cached).gid}; };
    if (response.record_count() == 0)
        return found(Result::refused);
    if (response.record_count() * response.record_size() != size)
        return found(Result::different);
    if (std::ranges::equal(cached.data().first(size), response.data().first(size)))
        return found(Result::same);

    const RecordWords sl_bits = *RecordType::of(UMAD_SA_ATTR_PATH_REC)->selected_bits(path_mask::sl);
    for (std::size_t at = 0; at < size; ++at)
        if (!key.is_path() || ((cached.data()[at] ^ response.data()[at]) & ~bytes_of(sl_bits)[at % sizeof sl_bits]))
            return found(Result::different);
    return found(coarse_now() < ignore_sl_until_ ? Result::same : Result::other_sl);
}

void Store::learn(const QueryKey& key, MadView response, const ib_mad_addr_t& from, Millis asked_at, Epoch asked_in,
                  bool keep, std::optional<QosFields> borrowed_from)
{
    const SaPacket request = key.request();
    const Comparison old = compare(key, response);
    // Of two queries that crossed, the later one counts.
    if (old.asked_at > asked_at)
        return;
    const auto framing = Framing::of(MadView(request), response, from);
    const Subject subject = framing ? subject_of(key, response) : Subject{};
    const bool is_current = !invalidations_.invalidated_since(asked_in, subject.gid);

    if (old.result != Comparison::Result::unknown && old.result != Comparison::Result::same) {
        table_->erase(key);
        if (!old.gid.is_zero())
            drop_now(old.gid);
    }
    if (!keep || !framing || !is_current || (keeps_only_paths_ && !key.is_path()))
        return;
    if (to_drop_.contains(Invalidations::identity_of(subject.gid)))
        apply_drops();
    table_->put(key, *framing, response.data().first(framing->records_size), asked_at,
                {subject.gid, subject.lid, borrowed_from});
    latest_asked_at_ = std::max(latest_asked_at_, asked_at);
    if (is_unicast(subject.lid))
        highest_lid_ = std::max(highest_lid_, subject.lid);
}

QueryKey Store::query_behind(const QueryKey& key)
{
    const Subject* subject = table_->subject_of(key);
    return subject && subject->borrowed_from ? subject->borrowed_from->applied_to(key) : key;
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
    const Subject* source = table_->subject_of(shared_path_key(key));
    table_->put(key, shared.framing.for_one_record(key.method(), pads_plain_responses), bytes_of(shared.record),
                shared.asked_at, {path.dgid(), path.dlid(), source ? source->borrowed_from : std::nullopt});
    return true;
}

std::size_t Store::install(ReplicaContents contents, Epoch asked_in, bool merge, std::size_t max_count)
{
    apply_drops();
    std::erase_if(contents.paths, [&](const ReplicaPath& path) {
        return invalidations_.invalidated_since(asked_in, PathView(path.record).dgid());
    });
    const ReplicaWriter* old = replica_of(contents.path_class);
    if (contents.paths.empty() || max_count == 0)
        return old ? old->size() : 0;
    if (old && merge && is_published(old->header())) {
        add_beside_published(contents);
        return old->size() + contents.paths.size();
    }
    if (old && merge) {
        const ReplicaContents before = old->contents();
        contents.paths.insert(contents.paths.begin(), before.paths.begin(), before.paths.end());
        contents.answers_slid = contents.answers_slid && before.answers_slid;
    }
    for (const ReplicaPath& path : contents.paths) {
        highest_lid_ = std::max(highest_lid_, PathView(path.record).dlid());
        latest_asked_at_ = std::max(latest_asked_at_, path.asked_at);
    }

    const ReplicaWriter& fresh = replicas_.emplace_back(file_access_, table_->settings().port.guid, contents);
    replicas_.remove_if([&](const ReplicaWriter& replica) { return &replica == old; });
    while (replicas_.size() > std::min(max_count, max_replicas))
        replicas_.pop_front();
    publish_replicas();
    return fresh.size();
}

// As exact answers, so that a replica has one origin.
void Store::add_beside_published(const ReplicaContents& contents)
{
    std::unordered_set<Guid> destinations;
    for (const ReplicaPath& each : contents.paths) {
        const PathView path(each.record);
        const auto put = [&](const PathQuery& query) {
            const QueryKey get = key_of(query, UMAD_METHOD_GET, contents.path_class.route());
            table_->put(shared_path_key(get), contents.table_framing, bytes_of(each.record), each.asked_at,
                        {path.dgid(), path.dlid()});
        };
        put(contents.path_class.query().from(path.sgid()).to(path.dgid()));
        if (contents.answers_slid && each.answers_dlid)
            put(contents.path_class.query().from(path.slid()).to(path.dlid()));
        destinations.insert(path.dgid().guid());
    }
    for (ReplicaWriter& replica : replicas_)
        if (replica.header().path_class == contents.path_class)
            replica.erase_if(
                [&](const Answer& old) { return destinations.contains(PathView(old.record).dgid().guid()); });
}

std::list<ReplicaWriter> Store::replace_published(std::list<ReplicaWriter> fresh, Lid highest_lid, Epoch begun_in,
                                                  std::size_t max_count)
{
    std::list<ReplicaWriter> unused;
    const auto retire_if = [&](std::list<ReplicaWriter>& from, const auto& matches) {
        for (auto next = from.begin(); next != from.end();)
            if (const auto replica = next++; matches(*replica))
                unused.splice(unused.end(), from, replica);
    };
    retire_if(replicas_, [](const ReplicaWriter& replica) { return is_published(replica.header()); });
    // A whole table that this port has fetched since is better.
    retire_if(fresh, [&](const ReplicaWriter& replica) {
        const ReplicaWriter* own = replica_of(replica.header().path_class);
        return own && own->oldest() >= replica.oldest() && own->size() >= replica.size();
    });
    for (const ReplicaWriter& replica : fresh) {
        retire_if(replicas_, [&](const auto& own) { return own.header().path_class == replica.header().path_class; });
        latest_asked_at_ = std::max(latest_asked_at_, replica.oldest());
    }
    replicas_.splice(replicas_.end(), fresh);
    retire_if(replicas_, [&](const ReplicaWriter&) { return replicas_.size() > std::min(max_count, max_replicas); });
    highest_lid_ = std::max(highest_lid_, highest_lid);

    for (const Gid& gid : invalidations_.since(begun_in))
        to_drop_.insert(gid);
    apply_drops();
    publish_replicas();
    // Our own view lets go of the old files now, so that the caller's thread is the one that frees them.
    cache();
    return unused;
}

void Store::drop_own_paths(const std::unordered_set<Guid>& destinations)
{
    table_->erase_if([&](const QueryKey& key, const Subject& subject) {
        return key.is_path() && (subject.gid.is_zero() || destinations.contains(subject.gid.guid()));
    });
    for (ReplicaWriter& replica : replicas_)
        if (!is_published(replica.header()))
            replica.erase_if(
                [&](const Answer& path) { return destinations.contains(PathView(path.record).dgid().guid()); });

    if (!on_dropped_ || destinations.empty())
        return;
    // For many, saying that all has changed is quicker than listing them.
    constexpr std::size_t max_listed = 1'024;
    std::set<Gid> gids;
    if (destinations.size() <= max_listed)
        for (const Guid guid : destinations)
            gids.insert(Gid::of(0, guid));
    on_dropped_(gids);
}

void Store::drop_own_answers_before(Millis oldest)
{
    table_->erase_older_than(oldest);
    for (ReplicaWriter& replica : replicas_)
        if (!is_published(replica.header()))
            replica.erase_if([&](const Answer& path) { return path.asked_at <= oldest; });
    if (on_dropped_)
        on_dropped_({});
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
    to_drop_.insert(Invalidations::identity_of(gid));
    dropping_.start_by(0);
}

void Store::drop_now(const Gid& gid)
{
    drop(gid);
    apply_drops();
}

void Store::apply_drops()
{
    dropping_.cancel();
    const std::set<Gid> gids = std::exchange(to_drop_, {});
    if (gids.empty())
        return;

    for (const Gid& gid : gids)
        if (gid.is_multicast())
            table_->erase_about(gid);
        else
            erase_port(gid);
    if (on_dropped_)
        on_dropped_(gids);
}

// A notice names a port's base GID alone, so whatever else leads to the same LIDs goes too.
void Store::erase_port(const Gid& gid)
{
    const unsigned lmc = table_->settings().port.lmc;
    std::set<Lid> base_lids;
    for (const Lid lid : table_->erase_about(gid))
        base_lids.insert(base_lid(lid, lmc));
    for (ReplicaWriter& replica : replicas_)
        if (const auto lid = replica.erase(gid.guid()))
            base_lids.insert(base_lid(*lid, lmc));
    base_lids.erase(Lid{});

    for (const Lid base : base_lids)
        for (unsigned path_bits = 0; path_bits < 1U << lmc; ++path_bits) {
            const Lid lid{static_cast<std::uint16_t>(raw(base) | path_bits)};
            table_->erase_at(lid);
            for (ReplicaWriter& replica : replicas_)
                replica.erase_at(lid);
        }
    // The answers about the whole fabric.
    table_->erase_about(Gid{});
}

void Store::flush()
{
    invalidations_.invalidate_all();
    to_drop_.clear();
    remove_replicas_if([](const ReplicaWriter&) { return true; });
    table_->clear();
    if (on_dropped_)
        on_dropped_({});
}

std::size_t Store::entries(Topic topic) const
{
    std::size_t count = table_->size(topic);
    for (const ReplicaWriter& replica : replicas_)
        count += topic == Topic::ports ? replica.size() : 0;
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

void Store::remove_replicas_if(const std::function<bool(const ReplicaWriter&)>& matches)
{
    if (replicas_.remove_if(matches) > 0)
        publish_replicas();
}

} // namespace sacache
