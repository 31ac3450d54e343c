#include "agent/published/published_tables.hpp"

#include "agent/core/log.hpp"
#include "publish/output.hpp"

#include <nlohmann/json.hpp>

namespace sacache {
namespace {

// A relay polls for its listeners. They poll only to see that the publisher lives.
constexpr Millis relay_poll_interval = 1'000;
constexpr Millis listener_poll_interval = 30'000;
constexpr Millis other_subnet_poll_interval = 120'000;
// Spreads the downloads of the hosts that hear of a generation together.
constexpr Millis max_news_delay = 3'000;
// A publisher confirms every five seconds.
constexpr Millis confirmation_overdue = publish::OutputDirectory::confirm_interval + 2'000;
constexpr Millis publisher_silent_after = 60'000;
// After this long, another URL's generation is loaded beside a slow one.
constexpr Millis slow_load = 3'000;
// A refresh does not wait for a server that takes this long over a manifest.
constexpr Millis slow_poll = 2'000;
// For a refresh that has a generation to fall back on.
constexpr Millis short_refresh_time = 1'000;

double seconds_since(Millis then, Millis now)
{
    return static_cast<double>(std::max<Millis>(now - then, 0)) / 1000;
}

} // namespace

PublishedTables::PublishedTables(ServedPort& port, Subscriptions& subscriptions, GenerationNews& news, Sharing& sharing)
    : port_(port), subscriptions_(subscriptions), news_(news),
      sharing_(sharing), epochs_{{port.loop().now(), port.store().epoch()}}, remover_(port.loop()),
      timer_(port.loop(), [this] { advance(); })
{
    reconfigured();
}

void PublishedTables::reconfigured()
{
    if (settings_ != port_.config().published) {
        stopping();
        settings_ = port_.config().published;
        if (!settings_) {
            withdraw();
            origin_.reset();
            return;
        }
        for (const std::string& url : settings_->urls)
            sources_.emplace_back(port_.loop(), url, *settings_, files_, [this](bool failed) {
                failures_ += failed;
                advance();
            });
    }
    if (settings_) {
        poll_all_at_ = port_.loop().now() + port_.loop().jitter(0, settings_->poll_interval / 10);
        timer_.start_in(0);
    }
}

void PublishedTables::stopping()
{
    sources_.clear();
    has_started_ = false;
    news_.offered = 0;
    timer_.start_in(0);
}

void PublishedTables::refresh(std::function<void()> done)
{
    poll_all_at_ = port_.loop().now();
    refreshes_.push_back({port_.loop().now(), std::move(done)});
    timer_.start_in(0);
}

void PublishedTables::audit_failed(const QueryKey& /*asked*/, const QueryKey& key)
{
    const ReplicaWriter* replica = port_.store().replica_of(PathClass::of(key));
    if (replica && is_published(replica->header()))
        acceptance_.contradicted();
    // The flush follows.
    timer_.start_in(0);
}

void PublishedTables::port_was_reset()
{
    for (Source& source : sources_)
        source.forget_rejection();
    follow_store();
    timer_.start_in(0);
}

void PublishedTables::advance()
{
    follow_store();
    if (!sources_.empty() && port_.state().active) {
        if (!std::exchange(has_started_, true))
            subscriptions_.need(Topic::ports);
        follow_offers();
        follow_relay();
        try {
            start_load();
            start_polls();
        } catch (const std::system_error& error) {
            log_warning("{}: published tables: {}", port_.name(), error.what());
        }
    }
    end_refreshes();
    if (const std::string now = problem(); std::exchange(logged_problem_, now) != now && !now.empty())
        log_warning("{}: published tables: {}", port_.name(), now);
}

void PublishedTables::follow_store()
{
    const Millis now = precise_now();
    const Store& store = port_.store();
    const Invalidations& invalidations = store.invalidations();
    if (invalidations.all_invalidated_since(epochs_.back().second)) {
        acceptance_.flushed(invalidations.all_invalidated_at());
        epochs_ = {{invalidations.all_invalidated_at(), invalidations.all_invalidated_in()}};
        withdraw();
    }
    if (store.epoch() != epochs_.back().second)
        epochs_.emplace_back(now, store.epoch());
    while (epochs_.size() > 1 && now - epochs_[1].first > port_.config().max_age + published::Offer::clock_tolerance)
        epochs_.pop_front();

    const bool has_notices = has_started_ && (subscriptions_.is_live(Topic::ports) || subscriptions_.is_relayed());
    if (!std::exchange(has_notices_, has_notices) || !has_notices)
        acceptance_.doubt(now);
    if (installed_ && now - installed_->asked_at >= store.policy().max_served_age())
        withdraw();
}

// Whatever was invalidated after `time` has a later epoch.
Store::Epoch PublishedTables::epoch_at(Millis time) const
{
    const auto later = std::ranges::upper_bound(epochs_, time, {}, [](const auto& each) { return each.first; });
    return (later == epochs_.begin() ? later : later - 1)->second;
}

// Each publisher of our SM either confirms what is installed, or has made a generation that may differ from it.
void PublishedTables::follow_offers()
{
    for (const Source& source : sources_) {
        const std::optional<published::Offer>& offer = source.offer();
        if (!offer || offer->is_from_future || is_of_other_subnet(source))
            continue;
        acceptance_.saw(*offer);
        if (!installed_)
            continue;
        if (offer->pass().generation > installed_->generation) {
            acceptance_.doubt(offer->asked_at);
            if (source.url() == origin_->url && !mismatch_of(source).empty())
                withdraw();
        } else if (offer->pass().refusal.empty()) {
            installed_->confirmed_at = std::max(installed_->confirmed_at, offer->confirmed_at);
        }
    }
    if (installed_ && !acceptance_.may_serve(installed_->confirmed_at, port_.loop().now()))
        withdraw();
}

void PublishedTables::follow_relay()
{
    const Millis now = port_.loop().now();
    // A relay that has lost its publishers announces nothing, so that its listeners look for themselves.
    publish::WallTime newest = 0;
    for (const Source& source : sources_)
        if (const auto& offer = source.offer(); offer && !offer->is_from_future && !is_of_other_subnet(source) &&
                                                now - offer->confirmed_at < confirmation_overdue)
            newest = std::max(newest, offer->pass().generation);
    news_.offered = origin_ ? newest : 0;

    const auto announced = static_cast<publish::WallTime>(news_.announced);
    if (std::exchange(announced_, announced) != announced && announced > (installed_ ? installed_->generation : 0))
        poll_all_at_ = now + port_.loop().jitter(0, std::min(max_news_delay, settings_->poll_interval));
}

PublishedTables::Verdict PublishedTables::judge(const published::Offer& offer) const
{
    return acceptance_.judge(offer, port_.loop().now(), port_.store().policy().max_served_age());
}

// Why the source's generation has nothing for this port. Empty if it has, or may have.
std::string PublishedTables::mismatch_of(const Source& source) const
try {
    publish::view_for(port_.state(), source.offer()->manifest);
    const Source::Rejection* rejection = source.rejection();
    return rejection && rejection->is_not_for_host ? rejection->cause : "";
} catch (const publish::NotForHost& error) {
    return error.what();
}

// Rails often have the same prefix and SM LID, so this is known only while another URL serves the port.
bool PublishedTables::is_of_other_subnet(const Source& source) const
{
    return installed_ && source.offer() && source.offer()->pass().sm_guid != origin_->sm_guid &&
           source.url() != origin_->url;
}

bool PublishedTables::is_worth_loading(const Source& source) const
{
    const std::optional<published::Offer>& offer = source.offer();
    return offer && (!installed_ || offer->pass().generation > installed_->generation) && !is_of_other_subnet(source) &&
           judge(*offer) == Verdict::accepted && mismatch_of(source).empty() &&
           (!source.rejection() || port_.loop().now() >= source.rejection()->retry_at);
}

void PublishedTables::start_load()
{
    Source* best = nullptr;
    for (Source& source : sources_) {
        if (source.is_loading() && port_.loop().now() - source.started_at() < slow_load)
            return;
        if (!source.is_busy() && is_worth_loading(source) &&
            (!best || source.offer()->pass().generation > best->offer()->pass().generation))
            best = &source;
    }
    if (!best)
        return;

    const published::Offer& offer = *best->offer();
    const Store& store = port_.store();
    published::LoadRequest request{.manifest = offer.manifest,
                                   .asked_at = offer.asked_at,
                                   .port = port_.state(),
                                   .pads_plain_responses = port_.transport().traits().pads_responses,
                                   .file_access = store.file_access(),
                                   .max_replicas = port_.config().replicas,
                                   .previous = last_tables_};
    for (const Gid& gid : store.invalidations().since(epoch_at(offer.asked_at - published::Offer::clock_tolerance)))
        if (!gid.is_multicast())
            request.noticed.insert(gid.guid());
    best->load(std::move(request), [this, best, offer, begun_in = store.epoch()](published::LoadResult result) {
        install(*best, offer, begun_in, std::move(result));
        advance();
    });
}

void PublishedTables::install(const Source& source, const published::Offer& offer, Store::Epoch begun_in,
                              published::LoadResult result)
{
    follow_store();
    Store& store = port_.store();
    const publish::Pass& pass = offer.pass();
    if (store.invalidations().all_invalidated_since(begun_in) || judge(offer) != Verdict::accepted ||
        (installed_ && installed_->generation >= pass.generation))
        return discard(std::move(result.replicas));

    discard(store.replace_published(std::move(result.replicas), result.highest_lid, begun_in, port_.config().replicas));
    sharing_.use_published(pass.equivalence);
    // What the port has asked for itself follows the change too.
    result.changed ? store.drop_own_paths(*result.changed) : store.drop_own_answers_before(offer.asked_at);

    ++fetches_;
    if (!installed_)
        log("{}: serving the published tables of {}", port_.name(), source.url());
    installed_ = {pass.generation, offer.asked_at, offer.confirmed_at, result.tables->host_class.donor,
                  result.donor_lid};
    origin_ = {source.url(), publish::view_for(port_.state(), offer.manifest), pass.sm_guid};
    last_tables_ = std::move(result.tables);
    acceptance_.installed(pass.generation);
    port_.tell_services(&Service::store_updated);
}

void PublishedTables::withdraw()
{
    if (!std::exchange(installed_, {}))
        return;
    discard(port_.store().replace_published({}, {}, port_.store().epoch(), port_.config().replicas));
    sharing_.use_published({});
}

// Freeing megabytes of shared memory takes milliseconds, which lookups should not wait for.
void PublishedTables::discard(std::list<ReplicaWriter> replicas)
try {
    if (!replicas.empty() && !remover_.is_busy())
        remover_.start([old = std::move(replicas)](int /*cancel_fd*/) mutable { old.clear(); }, [](auto& /*end*/) {});
} catch (const std::system_error&) {
    // They have been freed on this thread instead.
}

// The publisher lives, and its next confirmation would make the generation acceptable.
bool PublishedTables::awaits_confirmation(const Source& source) const
{
    const std::optional<published::Offer>& offer = source.offer();
    return !installed_ && offer && judge(*offer) == Verdict::before_flush && source.fault().empty() &&
           port_.loop().now() - offer->confirmed_at < confirmation_overdue && mismatch_of(source).empty();
}

Millis PublishedTables::poll_due(const Source& source) const
{
    Millis interval = settings_->poll_interval;
    if (is_of_other_subnet(source))
        return source.polled_at() + other_subnet_poll_interval * poll_share_ / 1000;
    if (news_.is_relay || (!refreshes_.empty() && awaits_confirmation(source)))
        interval = std::min(interval, relay_poll_interval);
    else if (installed_ && announced_ != 0 && announced_ <= installed_->generation &&
             !acceptance_.has_gap(installed_->confirmed_at))
        interval = listener_poll_interval;
    if (source.polled_at() == -forever)
        return poll_all_at_;
    return std::min(source.polled_at() + interval * poll_share_ / 1000,
                    source.polled_at() < poll_all_at_ ? poll_all_at_ : forever);
}

void PublishedTables::start_polls()
{
    for (Source& source : sources_) {
        if (source.is_busy())
            continue;
        if (const Millis due = poll_due(source); due > port_.loop().now())
            timer_.start_by(due);
        else
            source.poll();
    }
}

void PublishedTables::end_refreshes()
{
    const Millis now = port_.loop().now();
    const auto is_over = [&](const Refresh& refresh) {
        const auto has_answered = [&](const Source& source) { return source.polled_at() >= refresh.asked_at; };
        const auto is_settled = [&](const Source& source) {
            const bool hangs = source.is_busy() && now - source.started_at() >= slow_poll;
            return hangs || is_of_other_subnet(source) || (has_answered(source) && !awaits_confirmation(source));
        };
        const auto has_ours = [&](const Source& source) {
            return has_answered(source) && source.fault().empty() && source.url() == origin_->url;
        };
        if (now - refresh.asked_at >= max_refresh_time || !port_.state().active)
            return true;
        if (std::ranges::any_of(sources_, &Source::is_loading))
            return false;
        return std::ranges::all_of(sources_, is_settled) ||
               (installed_ &&
                (now - refresh.asked_at >= short_refresh_time || std::ranges::any_of(sources_, has_ours)));
    };
    std::list<Refresh> over;
    for (auto next = refreshes_.begin(); next != refreshes_.end();)
        if (const auto refresh = next++; is_over(*refresh))
            over.splice(over.end(), refreshes_, refresh);
    if (!refreshes_.empty())
        timer_.start_by(now + short_refresh_time / 4);
    for (const Refresh& refresh : over)
        refresh.done();
}

bool PublishedTables::is_never_published(const Gid& gid, Lid lid) const
{
    return installed_ && (gid.is_zero() ? lid == port_.state().lid || lid == installed_->donor_lid
                                        : gid.guid() == port_.state().guid || gid.guid() == installed_->donor);
}

std::string PublishedTables::problem_of(const Source& source) const
{
    const std::optional<published::Offer>& offer = source.offer();
    if (is_of_other_subnet(source))
        return "";
    if (std::string fault = source.fault(); !fault.empty() || !offer)
        return fault;
    if (std::string mismatch = mismatch_of(source); !mismatch.empty())
        return "the generation is of no use, since " + mismatch;
    if (source.rejection())
        return source.rejection()->cause;

    const Verdict verdict = judge(*offer);
    if (!installed_ || offer->is_from_future || offer->pass().generation > installed_->generation)
        return published::Acceptance::text_of(verdict);
    if (source.has_gone_back() && verdict != Verdict::accepted)
        return published::Acceptance::text_of(Verdict::superseded);
    return port_.loop().now() - offer->confirmed_at < publisher_silent_after
               ? ""
               : "the publisher has not confirmed its generation for a minute: it has stopped, or its clock is behind";
}

std::string PublishedTables::problem() const
{
    std::string text;
    for (const Source& source : sources_)
        if (const std::string problem = problem_of(source); !problem.empty())
            text += fmt::format("{}{}: {}", text.empty() ? "" : "; ", source.url(), problem);
    return text;
}

bool PublishedTables::is_stale() const
{
    if (installed_)
        return port_.loop().now() - installed_->confirmed_at >= publisher_silent_after;
    const auto is_trying = [this](const Source& source) {
        return problem_of(source).empty() && (source.is_busy() || source.polled_at() == -forever);
    };
    return std::ranges::none_of(sources_, is_trying);
}

void PublishedTables::describe(nlohmann::json& port) const
{
    if (!settings_)
        return;
    std::size_t tables = 0;
    std::size_t paths = 0;
    for (const ReplicaWriter& replica : port_.store().replicas())
        if (is_published(replica.header())) {
            ++tables;
            paths += replica.size();
        }
    // A flush shows here before follow_store() has seen it.
    const bool serves = installed_ && !port_.store().invalidations().all_invalidated_since(epochs_.back().second);
    const bool stale = is_stale() || (installed_ && !serves);
    const char* state = stale ? "stale" : serves ? "current" : "waiting";
    nlohmann::json& fields = port["published"] = {{"state", state},
                                                  {"stale", stale},
                                                  {"tables", tables},
                                                  {"paths", paths},
                                                  {"fetches", fetches_},
                                                  {"failures", failures_},
                                                  {"downloaded_bytes", files_->downloaded_bytes.load()}};
    std::string line = state;
    if (serves) {
        const Millis now = port_.loop().now();
        fields.update(nlohmann::json{{"url", origin_->url},
                                     {"generation", installed_->generation},
                                     {"age_s", seconds_since(installed_->asked_at, now)},
                                     {"confirmed_s", seconds_since(installed_->confirmed_at, now)}});
        line += fmt::format(", {} paths from {}, {:.0f} s old", paths, origin_->url,
                            seconds_since(installed_->asked_at, now));
    }
    if (const std::string text = problem(); !text.empty())
        fields["problem"] = text;
    port["signals"]["published"] = line;
}

} // namespace sacache
