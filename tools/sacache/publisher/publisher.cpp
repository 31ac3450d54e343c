#include "publisher/publisher.hpp"

#include "agent/core/log.hpp"
#include "agent/core/signals.hpp"
#include "publisher/status.hpp"

#include <sys/epoll.h>

namespace sacache {
namespace {

// A pass waits for a sweep to end, which shows in a quiet poll of ActCount, but not for ever.
constexpr Millis settling_time = 1'500;
constexpr Millis max_settling_time = 8'000;
constexpr Millis min_retry_pause = 2'000;
constexpr Millis max_retry_pause = 60'000;
constexpr Millis status_interval = 5'000;
constexpr int tries_for_once = 3;

double in_seconds(Millis span)
{
    return static_cast<double>(span) / 1000;
}

} // namespace

Publisher::Publisher(PublisherOptions options)
    : options_(std::move(options)), settings_(options_), output_(options_.output), signals_(block_signals()),
      signal_watch_(loop_, signals_.get(), EPOLLIN, [this](std::uint32_t) { read_signal(); }),
      port_(loop_, choose_port(options_.port), [this] { return is_stopping_; }),
      changes_(port_, {[this] { changed(); }, [this](publish::WallTime until) { confirm(until); }}),
      pass_timer_(loop_, [this] { is_pass_due_ = true; }), tick_timer_(loop_, [this] { tick(); })
{
    policy_.refresh(settings_.config.qos_policy);
}

nlohmann::json Publisher::run_once()
try {
    for (int tries = 1;; ++tries) {
        try {
            make_generation();
            state_ = "stopped";
            write_status();
            return last_pass_;
        } catch (const publish::Disturbed&) {
            if (tries == tries_for_once)
                throw;
        }
        port_.wait_until(precise_now() + settling_time);
    }
} catch (const publish::Refusal& refusal) {
    refuse(refusal.what());
    throw;
} catch (const SaPort::Interrupted&) {
    throw std::runtime_error("interrupted; nothing was published");
}

void Publisher::serve()
{
    log("publishing from port {} to {}", name_of(port_.state()), options_.output);
    tick();
    try {
        while (!is_stopping_) {
            try_to_publish();
            write_status();
            loop_.run_until([this] { return is_pass_due_ || is_stopping_ || port_.device().has_failed(); });
        }
    } catch (const SaPort::Interrupted&) {
    }
    changes_.stop();
    state_ = "stopped";
    write_status();
}

publish::PassOptions Publisher::pass_options()
{
    port_.reread_state(PKeys::all);
    policy_.refresh(settings_.config.qos_policy);
    has_policy_changed_ = false;
    const std::size_t max_further_kinds = std::max(settings_.config.replicas, 1U) - 1;
    return {.port = port_.state(),
            .sa_key = settings_.sa_key,
            .merges_leaves = options_.merges_leaves,
            .policy_problem = !policy_.is_configured()  ? "only its policy shows which hosts get the same paths (set "
                                                          "qos_policy to a copy of OpenSM's file)"
                              : policy_.error().empty() ? ""
                                                        : "qos_policy cannot be used: " + policy_.error(),
            .policy_equivalence = policy_.equivalence(),
            .port_groups = policy_.port_groups(),
            .further_kinds = [max_further_kinds](const publish::PKeySet& pkeys, const Equivalence& equivalence) {
                return further_kinds(pkeys, equivalence, max_further_kinds);
            }};
}

publish::PassResult Publisher::make_generation()
{
    const Millis started_at = precise_now();
    const Millis sa_time = port_.sa_time();
    publish::PassResult result =
        publish::run_pass([this](const SaPacket& request) { return port_.ask(request); }, pass_options());
    if (policy_.refresh(settings_.config.qos_policy) || has_policy_changed_)
        throw publish::Disturbed("the QoS policy changed during the pass");

    publish::Pass& pass = result.generation.pass;
    if (changed_at_)
        pass.confirmed_at = pass.generation;
    const std::size_t bytes = output_.write(result.generation, settings_.key);
    published_refusal_.clear();
    confirmed_at_ = precise_now();
    ++passes_["published"];
    last_pass_ = pass_json(result.summary);
    last_pass_.update(nlohmann::json{{"generation", pass.generation},
                                     {"confirmed_at", pass.confirmed_at},
                                     {"bytes", bytes},
                                     {"duration_s", in_seconds(precise_now() - started_at)},
                                     {"sa_s", in_seconds(port_.sa_time() - sa_time)}});
    return result;
}

void Publisher::publish_and_follow()
{
    const Millis started_at = precise_now();
    const publish::PassResult result = make_generation();
    // This brings the loop's clock up to date. Until the state is set, nothing may be confirmed.
    state_ = "outdated";
    port_.wait_until(0);
    changes_.follow(result, settings_.sa_key, settings_.config.notices);
    if (result.saw_sweep)
        changed();
    if (!changed_at_)
        state_ = "current";
    schedule(started_at + std::max(settings_.config.max_age / 3, min_retry_pause));
}

// Hosts then drop what they have from here. A publisher that never wrote anything leaves them to the others.
void Publisher::refuse(const std::string& reason)
{
    if (reason == published_refusal_ || access((options_.output + '/' + publish::manifest_name).c_str(), F_OK) != 0)
        return;
    const PortState& port = port_.state();
    output_.write({.pass = {.generation = publish::wall_now(),
                            .prefix = port.prefix,
                            .sm_lid = port.sm_lid,
                            .lmc = port.lmc,
                            .refusal = reason}},
                  settings_.key);
    published_refusal_ = reason;
    last_pass_ = nullptr;
}

void Publisher::try_to_publish()
{
    is_pass_due_ = false;
    changed_at_.reset();
    pass_timer_.cancel();
    const nlohmann::json previous = last_pass_;
    try {
        try {
            publish_and_follow();
        } catch (const publish::Refusal& refusal) {
            refuse(refusal.what());
            ++passes_["refused"];
            return retry_later("refusing", refusal.what());
        }
    } catch (const std::runtime_error& error) {
        if (port_.device().has_failed())
            throw;
        ++passes_["failed"];
        return retry_later("failing", error.what());
    }

    problem_.clear();
    retry_pause_ = 0;
    const auto is_new = [&](const char* field) { return previous.is_null() || previous[field] != last_pass_[field]; };
    if (is_new("classes") || is_new("warnings"))
        for (const std::string& line : split(pass_text(last_pass_), "\n"))
            log("{}", line);
    else
        log("Published {}.", pass_headline(last_pass_));
}

void Publisher::retry_later(const char* state, const std::string& problem)
{
    state_ = state;
    if (std::exchange(problem_, problem) != problem)
        state_ == "refusing" ? log_error("refusing to publish: {}", problem)
                             : log_warning("cannot publish: {}", problem);
    retry_pause_ = std::clamp(2 * retry_pause_, min_retry_pause, max_retry_pause);
    schedule(precise_now() + retry_pause_);
}

void Publisher::changed()
{
    if (state_ == "current")
        state_ = "outdated";
    const Millis now = precise_now();
    changed_at_ = changed_at_.value_or(now);
    pass_timer_.start_at(std::min(now + settling_time, *changed_at_ + max_settling_time));
}

// A change has already brought the next pass forward.
void Publisher::schedule(Millis moment)
{
    if (!changed_at_)
        pass_timer_.start_at(moment);
}

void Publisher::confirm(publish::WallTime quiet_until)
{
    if (state_ != "current" || loop_.now() - confirmed_at_ < publish::OutputDirectory::confirm_interval - 1'000)
        return;
    confirmed_at_ = loop_.now();
    try {
        output_.confirm(quiet_until, settings_.key);
        last_pass_["confirmed_at"] = quiet_until;
    } catch (const InputError& error) {
        retry_later("failing", error.what());
    }
}

void Publisher::tick()
{
    tick_timer_.start_in(status_interval);
    if (policy_.refresh(settings_.config.qos_policy)) {
        has_policy_changed_ = true;
        changed();
    }
    write_status();
}

void Publisher::read_signal()
{
    signalfd_siginfo signal{};
    if (read(signals_.get(), &signal, sizeof signal) != sizeof signal)
        return;
    if (signal.ssi_signo != SIGHUP) {
        is_stopping_ = true;
        return;
    }
    try {
        settings_ = PublisherSettings(options_);
        changed();
    } catch (const std::runtime_error& error) {
        log_error("{}; the old key and configuration stay in force", error.what());
    }
}

void Publisher::write_status()
{
    nlohmann::json status{{"state", state_},
                          {"port", name_of(port_.state())},
                          {"updated_at", publish::wall_now()},
                          {"passes", passes_},
                          {"sweeps", changes_.sweeps()},
                          {"notices", changes_.notices()},
                          {"has_notices", changes_.has_notices()},
                          {"sa_s", in_seconds(port_.sa_time())}};
    if (!problem_.empty())
        status["problem"] = problem_;
    if (!last_pass_.is_null())
        status["pass"] = last_pass_;
    try {
        write_publisher_status(options_.output, status);
        write_problem_.clear();
    } catch (const InputError& error) {
        if (std::exchange(write_problem_, error.what()) != error.what())
            log_warning("{}", error.what());
    }
}

} // namespace sacache
