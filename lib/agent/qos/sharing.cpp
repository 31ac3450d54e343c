#include "agent/qos/sharing.hpp"

#include "agent/core/log.hpp"
#include "mad/text.hpp"
#include "qos/basis_text.hpp"

#include <nlohmann/json.hpp>

namespace sacache {
namespace {

using Basis = Equivalence::Basis;

// So many misses are worth a ClassPortInfo even if no two share a key, because they count towards a replica then.
constexpr std::size_t max_misses = 64;
constexpr Millis own_query_timeout = 1'000;
constexpr Millis pause_after_silence = 5'000;

SaRequest single_try(const SaPacket& mad, Route route)
{
    return {.mad = mad,
            .route = route,
            .timeout = own_query_timeout,
            .budget = own_query_timeout,
            .retry_when_busy = false,
            .send_only_once = true};
}

std::vector<RecordWords> paths_in(const SaReply& reply)
{
    std::vector<RecordWords> paths;
    for (std::size_t i = 0; reply.is_answered() && i < reply.mad.record_count(); ++i)
        paths.push_back(reply.mad.record<RecordWords>(i));
    return paths;
}

std::string qos_fields_text(const QueryKey& key)
{
    const QosFields fields = QosFields::of(key);
    return (key.mask & path_mask::service_id ? "ServiceID " + to_hex(fields.service_id, 1) : "no ServiceID") +
           (key.mask & path_mask::qos_class ? fmt::format(" with QoS class {}", fields.qos_class) : "") +
           (key.mask & path_mask::traffic_class ? fmt::format(" with traffic class {}", fields.traffic_class) : "");
}

} // namespace

Sharing::Sharing(ServedPort& port, Auditor& auditor)
    : port_(port), auditor_(auditor), class_port_info_(port.sa(), Reason::sharing),
      expiry_(port.loop(), [this] { expire(); }), confirmation_(port.loop(), [this] { advance_confirmation(); }),
      echo_probe_(port.sa(), Reason::sharing), recheck_(port.sa(), Reason::sharing)
{
    read_policy();
}

Basis Sharing::basis() const
{
    if (!policy_.error().empty())
        return Basis::bad_policy;
    if (echoes_ == Known::yes)
        return Basis::echoed;
    if (!has_policy() && has_qos_ == Known::yes)
        return Basis::qos_without_policy;
    if (!mismatch_.empty())
        return Basis::mismatch;
    return echoes_ == Known::unknown || needs_class_port_info() ? Basis::unconfirmed : candidate().basis;
}

const Equivalence& Sharing::candidate() const
{
    static constexpr Equivalence without_qos = Equivalence::without_qos();
    return policy_.is_configured() ? policy_.equivalence() : published_ ? *published_ : without_qos;
}

// A policy's classes hold whether QoS is on or off.
bool Sharing::needs_class_port_info() const
{
    return !has_policy() && has_qos_ == Known::unknown;
}

// Call after each change of what basis() or candidate() depend on.
void Sharing::update()
{
    const Basis now = basis();
    if (const Equivalence next = now == candidate().basis ? candidate() : Equivalence{now}; next != equivalence()) {
        // What was stored before the SA's last ClassPortInfo stays true when that merely expires.
        const bool has_expired = equivalence().basis == Basis::no_qos && now == Basis::unconfirmed && !has_borrowed_;
        if (!equivalence().is_exact() && !has_expired)
            port_.store().drop_answers(
                [](const QueryKey&, const Subject& subject) { return subject.borrowed_from.has_value(); });
        port_.store().publish(next);
        if (!next.is_exact())
            share_misses();
        if (now != Basis::unconfirmed)
            misses_.clear();
        has_borrowed_ = false;
    }
    port_.tell_services(&Service::store_updated);
    confirmation_.start_in(0);
}

bool Sharing::should_hold(const QueryKey& asked, Millis max_age)
{
    const QueryKey key = equivalence().basis == Basis::unconfirmed ? candidate().shared_key(asked) : asked;
    if (key == asked)
        return false;
    const Millis now = coarse_now();
    const auto earlier = misses_.find(key);
    const bool repeats_miss = earlier != misses_.end() && earlier->second.asked != asked;
    const bool would_hit = repeats_miss || is_stored(key, now - max_age);
    const bool awaits_echo = echoes_ == Known::unknown && now - last_miss_at_ < max_delay;

    if (needs_class_port_info() && !class_port_info_.is_pending() && (echoes_ == Known::no || awaits_echo)) {
        // Then ClassPortInfo takes the place of this lookup's own query.
        const bool is_free =
            repeats_miss && !is_silent_ && now - earlier->second.missed_at < port_.store().policy().audit_age;
        const bool may_ask = !is_silent_ || now - asked_at_ >= pause_after_silence;
        if (is_free || ((would_hit || misses_.size() >= max_misses) && may_ask && port_.pay(1, credit_at_)))
            ask_class_port_info();
    }
    const bool awaits_sa = class_port_info_.is_pending() && !is_silent_ && now - asked_at_ < max_delay;
    if (would_hit && (needs_class_port_info() ? awaits_sa : awaits_echo))
        return true;

    if (earlier == misses_.end())
        remember({asked, now});
    if (!QosFields::of(asked).are_zero())
        last_miss_at_ = now;
    return false;
}

bool Sharing::is_stored(const QueryKey& key, Millis oldest) const
{
    Answer answer;
    const Cache* cache = port_.store().cache();
    return cache && (cache->find(key, oldest, answer) ||
                     (asks_for_one_path(key, port_.state().lmc) && cache->find(shared_path_key(key), oldest, answer)));
}

void Sharing::remember(Miss miss)
{
    const QueryKey key = candidate().shared_key(miss.asked);
    if (misses_.size() >= max_misses && !misses_.contains(key))
        misses_.erase(std::ranges::min_element(misses_, {}, [](const auto& each) { return each.second.missed_at; }));
    misses_[key] = std::move(miss);
}

void Sharing::inspect(const QueryKey& asked, const SaReply& reply, Store::Epoch asked_in)
{
    if (!asked.is_path())
        return;
    note_contradiction(asked, reply);
    if (!QosFields::of(asked).mask)
        return;
    last_miss_at_ = -forever;
    const bool has_path = reply.succeeded() && reply.mad.record_count() > 0 && !port_.transport().is_cut(reply.mad);
    if (has_path)
        look_for_echo(asked, reply.mad);
    if (equivalence().basis != Basis::unconfirmed || !port_.store().policy().may_serve(asked))
        return;
    if (has_path && asked.names_destination())
        remember({asked, reply.asked_at, {reply.mad.bytes().begin(), reply.mad.bytes().end()}, reply.from, asked_in});
    else
        misses_.erase(candidate().shared_key(asked));
}

void Sharing::look_for_echo(const QueryKey& asked, MadView response)
{
    const auto record = response.record<RecordWords>();
    const bool is_echo = !QosFields::of(PathView(record), 0).are_zero();
    if (echoes_ == Known::yes || (!is_echo && (echoes_ == Known::no || QosFields::of(asked).are_zero())))
        return;
    echoes_ = is_echo ? Known::yes : Known::no;
    if (is_echo)
        log("{}: keys stay exact, since {}", port_.name(), qos::text_of(Basis::echoed).reason);
    update();
}

void Sharing::learn(const QueryKey& asked, MadView response, const ib_mad_addr_t& from, Millis asked_at,
                    Store::Epoch asked_in, bool keep)
{
    const QueryKey key = equivalence().shared_key(asked);
    if (key == asked)
        return port_.store().learn(key, response, from, asked_at, asked_in, keep);
    std::vector<std::uint8_t> bytes(response.bytes().begin(), response.bytes().end());
    readdress(bytes, asked.request(), key.request());
    port_.store().learn(key, MadView(bytes), from, asked_at, asked_in, keep, QosFields::of(asked));
    has_borrowed_ |= keep && response.record_count() > 0;
}

// Each also serves as the audit of its class.
void Sharing::share_misses()
{
    for (const auto& [old_key, miss] : std::exchange(misses_, {})) {
        if (miss.response.empty())
            continue;
        const SaReply reply{.mad = MadView(miss.response), .asked_at = miss.missed_at};
        auditor_.judge(miss.asked, equivalence().shared_key(miss.asked), reply, false);
        learn(miss.asked, reply.mad, miss.from, miss.missed_at, miss.asked_in);
    }
}

void Sharing::ask_class_port_info()
{
    asked_at_ = coarse_now();
    const SaPacket mad = make_sa_request(UMAD_METHOD_GET, UMAD_ATTR_CLASS_PORT_INFO, 0, {});
    class_port_info_.start(single_try(mad, port_.state().default_route()), [this](const SaReply& reply) {
        is_silent_ = !reply.is_answered() || reply.mad.is_busy();
        if (!is_silent_) {
            has_qos_ = sa_may_have_qos(reply.mad) ? Known::yes : Known::no;
            has_borrowed_ = false;
            expiry_.start_at(asked_at_ + port_.store().policy().audit_age);
        }
        update();
    });
}

// Had QoS been turned on meanwhile, a borrowed answer would be wrong for its key. So it is confirmed, or dropped.
void Sharing::expire()
{
    if (has_qos_ != Known::no)
        return;
    if (equivalence().basis == Basis::no_qos && has_borrowed_ && !is_silent_ && !class_port_info_.is_pending() &&
        port_.pay(1, credit_at_)) {
        expiry_.start_at(asked_at_ + port_.config().audit_interval);
        return ask_class_port_info();
    }
    has_qos_ = Known::unknown;
    update();
}

void Sharing::confirm(std::function<void()> done)
{
    confirming_.push_back(std::move(done));
    has_probed_ = false;
    if (basis() == Basis::unconfirmed && needs_class_port_info() && !class_port_info_.is_pending())
        ask_class_port_info();
    confirmation_.start_in(0);
}

void Sharing::advance_confirmation()
{
    if (confirming_.empty() || class_port_info_.is_pending() || echo_probe_.is_pending())
        return;
    if (basis() != Basis::unconfirmed || needs_class_port_info() || std::exchange(has_probed_, true)) {
        for (const auto& done : std::exchange(confirming_, {}))
            done();
        return;
    }
    // Even a limited member has a path to the SM.
    const PortState& port = port_.state();
    const QueryKey probe =
        key_of(PathQuery().from(port.lid).to(port.sm_lid).service_id(0x106'8000).qos_class(8).traffic_class(8),
               UMAD_METHOD_GET, port.default_route());
    echo_probe_.start(single_try(probe.request(), probe.route()), [this, probe](const SaReply& reply) {
        if (reply.succeeded())
            look_for_echo(probe, reply.mad);
        update();
    });
}

// The auditor may take some queries to decide, and by then the stored answer has been replaced.
void Sharing::note_contradiction(const QueryKey& asked, const SaReply& reply)
{
    using Result = Store::Comparison::Result;
    const QueryKey key = equivalence().shared_key(asked);
    const QueryKey stored = port_.store().query_behind(key);
    if (stored == asked || !reply.succeeded())
        return;
    if (const Result result = port_.store().compare(key, reply.mad).result;
        result == Result::other_sl || result == Result::different)
        contradiction_ = {asked, stored};
}

void Sharing::audit_failed(const QueryKey& /*asked*/, const QueryKey& /*key*/)
{
    const auto pair = std::exchange(contradiction_, {});
    if (!pair || !mismatch_.empty())
        return;
    mismatch_ = fmt::format("{} and {}", qos_fields_text((*pair)[0]), qos_fields_text((*pair)[1]));
    suspects_ = pair;
    has_qos_ = Known::unknown;
    update();
    ask_suspects_again();
}

// The path may have changed for all ServiceIDs alike, which is no reason to end the sharing.
void Sharing::ask_suspects_again()
{
    if (!suspects_ || !port_.pay(suspects_->size(), recheck_credit_at_))
        return;
    const std::array<QueryKey, 2> keys = *std::exchange(suspects_, {});
    recheck_.start(single_try(keys[0].request(), keys[0].route()), [this, other = keys[1]](const SaReply& first) {
        recheck_.start(single_try(other.request(), other.route()),
                       [this, paths = paths_in(first)](const SaReply& second) {
                           if (paths.empty() || paths != paths_in(second))
                               return log_warning("{}: {}", port_.name(), warning());
                           mismatch_.clear();
                           update();
                       });
    });
}

void Sharing::forget_mismatch()
{
    mismatch_.clear();
    contradiction_.reset();
    suspects_.reset();
    recheck_.cancel();
}

void Sharing::read_policy()
{
    const std::string old_error = policy_.error();
    if (!policy_.refresh(port_.config().qos_policy))
        return;
    forget_mismatch();
    update();
    if (!policy_.error().empty() && policy_.error() != old_error)
        log_warning("{}: {}", port_.name(), warning());
}

void Sharing::use_published(const Equivalence& equivalence)
{
    const auto next = equivalence.basis == Basis::policy ? std::optional(equivalence) : std::nullopt;
    if (std::exchange(published_, next) == next || policy_.is_configured())
        return;
    // The mismatch may have come from the ranges that these replace.
    if (next)
        forget_mismatch();
    update();
}

void Sharing::port_was_reset()
{
    class_port_info_.cancel();
    echo_probe_.cancel();
    has_qos_ = echoes_ = Known::unknown;
    is_silent_ = false;
    misses_.clear();
    forget_mismatch();
    update();
}

void Sharing::reconfigured()
{
    if (has_qos_ == Known::yes)
        has_qos_ = Known::unknown;
    else if (has_qos_ == Known::no && !is_silent_ && !class_port_info_.is_pending())
        expiry_.start_at(asked_at_ + port_.store().policy().audit_age);
    forget_mismatch();
    read_policy();
    update();
}

void Sharing::tick()
{
    read_policy();
    ask_suspects_again();
    const Millis oldest = coarse_now() - port_.store().policy().max_served_age();
    std::erase_if(misses_, [&](const auto& each) { return each.second.missed_at <= oldest; });
}

std::string Sharing::warning() const
{
    if (basis() == Basis::bad_policy)
        return "keys stay exact, since qos_policy cannot be used: " + policy_.error();
    if (basis() != Basis::mismatch)
        return "";
    return fmt::format("keys are exact until `sacache reload`, since the SA answers {} differently ({})", mismatch_,
                       has_policy() ? "is qos_policy the SM's own file?" : "has QoS been turned on?");
}

void Sharing::describe(nlohmann::json& port) const
{
    const Equivalence& now = equivalence();
    nlohmann::json& sharing = port["sharing"] = {{"state", qos::text_of(now.basis).name},
                                                 {"shared", !now.is_exact()},
                                                 {"reason", qos::text_of(now.basis).reason},
                                                 {"service_id_ranges", now.service_ids.count},
                                                 {"qos_class_ranges", now.qos_classes.count}};
    if (const std::string text = warning(); !text.empty())
        sharing["warning"] = text;
}

} // namespace sacache
